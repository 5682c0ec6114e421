"""A deterministic Mealy machine, possibly partial, as two tables."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

UNDEFINED = -1


@dataclass(frozen=True, eq=False)
class Machine:
    """In state `s`, input `i` gives the output `output[s, i]` and leads to `next_state[s, i]`.

    The tables hold positions in `states` and `outputs`, or `UNDEFINED` for a transition
    that is not specified or was never seen.
    """

    states: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    next_state: NDArray[np.int32]  # (states, inputs)
    output: NDArray[np.int32]  # (states, inputs)
    counts: NDArray[np.int64] | None = None  # (states, inputs): how often a recording took each
    initial: int | None = None
    input_columns: tuple[str, ...] = ()
    output_columns: tuple[str, ...] = ()
