"""The one way in which loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit(**options)`, with the machine code kept on disk if there is anywhere to keep it.

    numba tries `NUMBA_CACHE_DIR`, the source's folder and the user's cache. Where none can be
    written, as in a read-only container, each process compiles for itself.
    """

    def compile_lazily(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # "cannot cache function: no locator available"
            return njit(**options)(function)

    return compile_lazily
