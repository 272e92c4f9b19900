"""Telling the user that a wait is for the compiler, which runs once for each installation."""

from collections.abc import Callable
from typing import Any

from numba.core import event

COMPILING = "Compiling the numerical code. This is done once, and later runs start sooner."


class NumbaCompilationListener(event.Listener):
    """A context in which `on_first` is called when numba first compiles what it has not cached."""

    def __init__(self, on_first: Callable[[], object]) -> None:
        self._on_first = on_first
        self._started = self._ended = 0

    @property
    def is_compiling(self) -> bool:
        return self._started > self._ended

    def __enter__(self) -> "NumbaCompilationListener":
        event.register("numba:compile", self)  # type: ignore[no-untyped-call]
        return self

    def __exit__(self, *_: object) -> None:
        event.unregister("numba:compile", self)  # type: ignore[no-untyped-call]

    def on_start(self, _: Any) -> None:
        self._started += 1
        if self._started == 1:
            self._on_first()

    def on_end(self, _: Any) -> None:
        self._ended += 1
