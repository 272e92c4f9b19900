# `make demo` and `make test` need only make and Python 3, and write nothing outside this folder
# but uv's cache.
PYTHON ?= python3
WORKERS ?= 2
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/uv/bin/uv)
OWN_UV := $(filter .tools/%,$(UV))
# The matrices are small, and on a busy machine BLAS's threads only wait for each other.
export OMP_NUM_THREADS ?= 1

.PHONY: demo test lint setup

## Simulated rigs, a broker and the daemon. Example: make demo ARGS="--duration 60"
# Compiling every dependency's bytecode first would take longer than the wait for an alert.
demo: $(OWN_UV)
	@$(UV) run --frozen --no-dev --no-compile-bytecode rigwatch demo $(ARGS)

## The tests, with the servers and other programs that they need. ARGS go to pytest.
test: setup
	$(UV) run --frozen python -m tests.servers
	PATH="$$PATH:$(CURDIR)/.tools/uv/bin" $(UV) run --frozen pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder $(ARGS)

lint: setup
	$(UV) run --frozen ruff check .
	$(UV) run --frozen ruff format --check .
	$(UV) run --frozen mypy
	$(UV) run --frozen lint-imports

setup: $(OWN_UV)
	$(UV) sync --frozen

# Debian ships pip and venv apart, and a machine may have only one of them.
.tools/uv/bin/uv:
	$(PYTHON) -m pip install --quiet --upgrade --target .tools/uv uv \
	|| { $(PYTHON) -m venv --clear .tools/uv && .tools/uv/bin/pip install --quiet uv; }
