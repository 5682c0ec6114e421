"""The first rows of a log whose earlier inputs may have been outside the proved range.

A proof holds once the plant is in its box. Until that is certain, the plant's state is enclosed
by interval arithmetic on the logged inputs, from |h| ≤ 1 and |c| ≤ `WILDEST`.
"""

from dataclasses import replace

import numpy as np

from estimator.proof.box import Box, gates_of
from estimator.proof.gru import product
from estimator.proof.system import CELL_ROUNDING, Array, System, sigmoid

WILDEST = 1e9  # c grows by less than 1 a row, and in float32 it stops at 2²⁴
MOST_ROWS = 5000


def run_in(system: System, box: Box, inputs: Array, input_error: Array, cells: Array) -> Array:
    """Bounds on ‖c − ĉ‖₂ for the rows up to the first that leaves the plant surely in `box`.

    If none of the first `MOST_ROWS` does, there is a bound for each of those.
    """
    cell = np.array([box.cell_low - WILDEST, box.cell_high + WILDEST])
    hidden = np.ones_like(cell) * [[-1], [1]]
    bounds = []
    for row, estimate in zip(inputs[:MOST_ROWS], cells, strict=False):
        now = replace(system, input_low=row - input_error, input_high=row + input_error)
        gates = gates_of(now, *hidden)
        i, f, g, o = np.stack([gates.low, gates.high], axis=1)
        cell = product(sigmoid(f), cell) + product(sigmoid(i), np.tanh(g))
        cell += CELL_ROUNDING * (1 + abs(cell)) * [[-1], [1]]
        hidden = product(sigmoid(o), np.tanh(cell))
        corners = np.array([*cell, box.cell_low, box.cell_high])
        bounds.append(np.linalg.norm(abs(corners - estimate).max(axis=0)))
        if _within(cell, box.cell_low, box.cell_high) and _within(
            hidden, box.hidden_low, box.hidden_high
        ):
            break
    return np.array(bounds)


def _within(interval: Array, low: Array, high: Array) -> bool:
    return bool(((low <= interval[0]) & (interval[1] <= high)).all())
