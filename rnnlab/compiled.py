"""The one way in which loops are compiled."""

import re
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit(**options)`, with the machine code kept on disk if there is anywhere to keep it.

    numba tries `NUMBA_CACHE_DIR`, the source's folder and the user's cache. Where none can be
    written, as in a read-only container, each process compiles for itself.
    """

    def compile_lazily(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{_checksum(function.__module__):08x}"  # it names the cache
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # "cannot cache function: no locator available"
            return njit(**options)(function)

    return compile_lazily


@cache
def _checksum(module: str) -> int:
    """Of a module's source and, if it has compiled code, of the modules that it imports from.

    numba itself watches only a kernel's own file, and only after it has unpickled the old cache.
    After an upgrade it would run stale code, or fail on a type that has moved.
    """
    source = Path(sys.modules[module].__file__ or "").read_bytes()
    parts = []
    if re.search(rb"^from (numba|rnnlab\.compiled)\b", source, re.MULTILINE):
        ours = rf"^from ((?:rnnlab|{module.partition('.')[0]})\.[\w.]+) import"
        parts = [_checksum(name) for name in re.findall(ours, source.decode(), re.MULTILINE)]
    return zlib.crc32(source + repr(parts).encode())
