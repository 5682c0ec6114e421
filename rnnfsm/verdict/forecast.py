"""One machine's forecast of each output from those before it: what the verdict rests on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rnnfsm.inference.rows import Rows
from rnnfsm.machine.mealy import Machine
from rnnlab.compiled import kernel

FOLDS, FOLD_ROWS = 5, 128  # every fifth stretch of 128 rows is held out


def held_out(rows: Rows) -> NDArray[np.bool_]:
    """(rows,): the outputs that the search never sees."""
    return rows.source // FOLD_ROWS % FOLDS == FOLDS - 1


@dataclass(frozen=True, eq=False)
class Forecast:
    """A filter's pass over a recording."""

    chances: NDArray[np.float64]  # (rows, symbols): of each output, given the earlier ones
    counts: NDArray[np.float64]  # (states, 2): the expected uses of each arrow on known rows


def forecast(machine: Machine, flip: float, recording: Rows) -> Forecast:
    """Filter the state through the recording. On purpose, it shares no code with the search."""
    symbols = len(machine.outputs)
    noise = np.where(np.eye(symbols), 1 - flip, flip / max(symbols - 1, 1))
    result = Forecast(np.zeros((len(recording.outputs), symbols)), np.zeros(machine.output.shape))
    rows = recording.outputs, recording.probability, recording.begins
    _filter(machine.next_state, noise[machine.output], *rows, result.chances, result.counts)
    return result


@kernel()
def _filter(
    next_state: NDArray[np.int32],
    emission: NDArray[np.float64],  # (states, 2, symbols)
    seen: NDArray[np.int64],
    probability: NDArray[np.float64],
    restart: NDArray[np.bool_],
    chances: NDArray[np.float64],
    counts: NDArray[np.float64],
) -> None:
    states, _, symbols = emission.shape
    belief, arrows = np.empty(states), np.empty((states, 2))
    for row in range(len(seen)):
        for s in range(states):
            share = 1 / states if restart[row] else belief[s]
            arrows[s, 0], arrows[s, 1] = share * (1 - probability[row]), share * probability[row]
            belief[s] = 0.0
            for o in range(symbols):
                chances[row, o] += (
                    arrows[s, 0] * emission[s, 0, o] + arrows[s, 1] * emission[s, 1, o]
                )
        for s in range(states):
            for i in range(2):
                if seen[row] >= 0:
                    arrows[s, i] *= emission[s, i, seen[row]] / chances[row, seen[row]]
                    counts[s, i] += arrows[s, i]
                belief[next_state[s, i]] += arrows[s, i]
