"""The machine as it is written, run as its Verilog runs. It shares no code with the filter."""

from typing import Any

import numpy as np

from rnnfsm.inference.fit import Fit
from rnnfsm.inference.rows import START, Integers, Mask
from rnnlab.compiled import kernel
from rnnlab.symbols import UNKNOWN


def run_freely(fit: Fit) -> tuple[Integers, Mask]:
    """(rows,): the state, and whether the output is missed, with no return to the path.

    The machine is told its state where an episode starts, where start-up ends, and after an
    unknown input. An undefined transition is a miss, and holds the state.
    """
    rows, tables, states = fit.rows, fit.tables, fit.states.copy()
    if tables.initial is not None:
        states[rows.links == START] = tables.initial
    told = rows.begins | ~np.roll(rows.settled, 1)
    _run(tables.target, rows.inputs, told, states)
    wrong = ~tables.agree(rows.outputs, tables.output[states, rows.inputs])
    return states, wrong & (rows.outputs != UNKNOWN)


@kernel()
def _run(target: Integers, inputs: Integers, told: Any, states: Integers) -> None:
    for t in range(1, len(inputs)):
        if not told[t]:
            after = target[states[t - 1], inputs[t - 1]]
            states[t] = states[t - 1] if after < 0 else after
