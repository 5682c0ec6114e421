"""Decide whether the departures that no faulty transition explains are scattered noise."""

import numpy as np
from numpy.typing import NDArray

from rnnfsm.machine import UNDEFINED, Machine
from rnnfsm.tracking.faults import MARGIN, MIN_OCCURRENCES, misses, surprise
from rnnfsm.tracking.filtering import Filtered, Problem

MAX_NOISE = 0.25  # share of wrong outputs
MAX_SLIPS = 0.01  # share of rows on which the state slips
UNEVEN = 3  # noise may be this many times its mean rate in places, and still count as scattered
BURST = 64  # rows


def find_slips(filtered: Filtered) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """With hindsight: the rows where the state slipped, and the rows where the filter was astray."""
    origins, stop = [], len(filtered.origin)
    while stop:
        origins.append(filtered.origin.item(stop - 1))
        stop = origins[-1] // 2
    rows, slipped = np.divmod(origins[::-1], 2)
    final = np.repeat(origins[::-1], np.diff(rows, append=len(filtered.origin)))
    astray = filtered.origin != final
    astray[1:] |= astray[:-1]  # the guess on a row comes from the row before
    astray[rows] = True
    return rows[slipped == 1], astray


def misfit(problem: Problem, filtered: Filtered) -> str | None:
    """Why the recording as a whole is not of this machine, if it is not."""
    specified = problem.output[problem.inputs, filtered.guess] != UNDEFINED
    rows = np.count_nonzero(specified & (problem.outputs != UNDEFINED))
    wrong, slips = int(misses(problem, filtered.guess).sum()), len(find_slips(filtered)[0])
    if wrong > MAX_NOISE * rows and wrong >= MIN_OCCURRENCES:
        return f"{wrong / rows:.0%} of the outputs differ from the machine's"
    if surprise(slips, rows, MAX_SLIPS) > MARGIN:
        return f"the device leaves the machine's path {slips:,} times"
    return None


def unevenness(machine: Machine, problem: Problem, filtered: Filtered) -> tuple[str, int] | None:
    """How the departures crowd in time or on one transition, and from which row, if they do."""
    missed = misses(problem, filtered.guess)
    rows = len(missed)
    totals = np.append(0, np.cumsum(missed))
    ceiling = min(max(UNEVEN * missed.mean(), 0.02), 0.9)
    for width in BURST * 4 ** np.arange(12):
        crowded = np.flatnonzero(totals[width:] - totals[:-width] > ceiling * width)
        hits = totals[crowded + width] - totals[crowded]
        crowded = crowded[surprise(hits, width, ceiling) > np.log(rows) + MARGIN]
        if len(crowded):
            first = int(crowded[0] + missed[crowded[0] :].argmax())
            return "the departures come in a burst", first

    steady = np.flatnonzero((filtered.mismatch != UNDEFINED) & ~find_slips(filtered)[1])
    wrong = filtered.mismatch[steady] == 1
    if wrong.sum() < MIN_OCCURRENCES:
        return None
    taken = problem.inputs[steady].astype(int) * len(machine.states) + filtered.guess[steady]
    visits = np.bincount(taken)
    hits = np.bincount(taken[wrong], minlength=len(visits))
    scores = surprise(hits, visits, min(UNEVEN * wrong.mean(), 0.9)) * (hits >= MIN_OCCURRENCES)
    if scores.max() < np.log(np.count_nonzero(visits)) + 2 * MARGIN:
        return None
    worst = int(scores.argmax())
    letter, state = divmod(worst, len(machine.states))
    return (
        f"the departures crowd on input {machine.inputs[letter]} in state {machine.states[state]} "
        f"({hits[worst]:,} of {visits[worst]:,} visits)"
    ), int(steady[wrong & (taken == worst)][0])
