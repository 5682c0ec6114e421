"""A recording of a machine: one input and one output on each row, in one or more episodes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rnnlab.symbols import Symbols


@dataclass(frozen=True, eq=False)
class Trace:
    """Row `t` holds an input and the output made on consuming it."""

    inputs: Symbols
    outputs: Symbols
    starts: NDArray[np.int64]  # (episodes,): the first row of each, beginning with 0

    def __len__(self) -> int:
        return len(self.outputs.codes)
