"""The state on each row of a recording of a known machine, from no later row."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rnnfsm.inference.fit import Fit, Tables, lay_over
from rnnfsm.inference.noise import Noise
from rnnfsm.inference.rows import Rows, latest
from rnnfsm.machine.mealy import UNDEFINED
from rnnlab.symbols import UNKNOWN

DOUBT_TO_FIND = 1e-3  # the other states' share of the belief, below which a state becomes known
DOUBT_TO_LOSE = 1e-2  # and above which it ceases to be
DATA = -2  # in place of a mismatch: one of several outputs that the machine allows
FIRST_ROWS, GROWTH = 64, 4  # the noise is estimated anew each time the rows have grown so much


def follow(rows: Rows, tables: Tables) -> tuple[NDArray[np.int32], NDArray[np.int8], Fit]:
    """(rows,): the state and whether the output departs, or −1; and the path, with hindsight."""
    states, mismatch = np.empty(len(rows), np.int32), np.empty(len(rows), np.int8)
    first, stop = 0, FIRST_ROWS
    while first < len(rows):
        fit = lay_over(rows[:stop], tables)
        states[first:stop], mismatch[first:stop] = (found[first:] for found in _known(fit))
        tables, first, stop = replace(tables, noise=_noise(fit)), stop, stop * GROWTH
    return states, mismatch, fit


def _noise(fit: Fit) -> Noise:
    flip = min((fit.misses.sum() + 1) / (fit.scored.sum() + 20), 0.4)
    slip = min((fit.slips.sum() + 0.01) / (len(fit.rows) + 1000), 0.02)
    return replace(fit.tables.noise, flip=flip, slip=slip)


def _known(fit: Fit) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """An output may be known to depart while the state is not: most states may agree on it."""
    rows, tables, found, noise = fit.rows, fit.tables, fit.filtered, fit.tables.noise
    lost, unclear = (found.posterior_share < 1 - d for d in (DOUBT_TO_LOSE, DOUBT_TO_FIND))
    known = ~unclear[latest(lost | ~unclear | rows.begins)]
    expected = tables.output[found.posterior, rows.inputs]
    wrong, right = noise.emission(np.array([0, 1]))
    agreeing, doubt = (found.likelihood - wrong) / (right - wrong), DOUBT_TO_LOSE + noise.slip
    complete = (tables.output != UNDEFINED).all(axis=0)[rows.inputs]
    specified = complete | (fit.sure & (tables.output[found.prior, rows.inputs] != UNDEFINED))
    cases = {
        UNKNOWN: rows.outputs == UNKNOWN,
        0: agreeing > 1 - doubt,
        1: specified & (agreeing < doubt),
    }
    by_state = np.where(known & (expected != UNDEFINED), ~tables.agree(rows.outputs, expected), -1)
    mismatch = np.select(list(cases.values()), list(cases), by_state)
    if tables.data is not None:  # unless the state is sure, any that has data might be the one
        data = np.where(
            fit.sure, tables.data[found.prior, rows.inputs], tables.data.max(axis=0)[rows.inputs]
        )
        mismatch[data & (mismatch == 0)] = DATA
    return np.where(known, found.posterior, UNDEFINED), mismatch
