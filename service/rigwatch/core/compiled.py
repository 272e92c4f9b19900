"""The one way in which inner loops are compiled."""

import hashlib
import linecache
import marshal
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. Sums may be reordered; NaN keeps its meaning.

    Numba builds callees and constants into the machine code, but renews its cache only when the
    function's own file changes. It names the cache after the function, so a digest of what the
    module has imported goes into that name.
    """
    digest = hashlib.sha256(b"".join(_inlined(function.__globals__))).hexdigest()
    function.__qualname__ += f"_{digest[:8]}"
    compile_ = partial(
        numba.njit, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}
    )
    try:
        return cast(Function, compile_(cache=True)(function))
    except RuntimeError:  # Neither the package nor the home folder can be written to.
        return cast(Function, compile_()(function))


def _inlined(namespace: dict[str, Any]) -> Iterator[bytes]:
    """A module's numbers and compiled code, and those of the modules that this code comes from."""
    for name, value in namespace.items():
        if isinstance(value, int | float):
            yield f"{name}={value!r}".encode()
        elif callee := getattr(value, "py_func", None):
            code = callee.__code__
            yield code.co_code + marshal.dumps((code.co_consts, code.co_names), 2)
            if callee.__globals__ is not namespace:
                yield from _inlined(callee.__globals__)
        elif intrinsic := getattr(value, "_defn", None):
            # Any helper in an intrinsic's file may emit its code.
            yield "".join(linecache.getlines(intrinsic.__code__.co_filename)).encode()
