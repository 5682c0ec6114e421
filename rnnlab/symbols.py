"""A sequence of text values, held as small integers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

UNKNOWN = -1
MAX_SYMBOLS = 4096  # distinct ones among the inputs, or among the outputs


@dataclass(frozen=True)
class Symbols:
    """Row `t` holds `alphabet[codes[t]]`, or nothing known where `codes[t]` is `UNKNOWN`."""

    codes: NDArray[np.int32]  # (rows,)
    alphabet: tuple[str, ...]
    columns: tuple[str, ...] = ()  # the names of the recorded columns that make up a symbol
