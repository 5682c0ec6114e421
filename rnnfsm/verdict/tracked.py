"""The verdict on a tracked device: are the departures that no fault explains scattered noise?"""

from typing import Literal

import numpy as np

from rnnfsm.inference.fit import Fit
from rnnfsm.machine.mealy import Machine
from rnnfsm.verdict.misses import Misses, Pattern, excess
from rnnfsm.verdict.patterns import stretch_patterns

MAX_NOISE = 0.25  # share of wrong outputs
MAX_SLIPS = 0.01  # share of rows on which the state slips
MIN_CHECKED = 0.5  # share of the rows that a clean bill must rest on
UNEVEN = 3  # noise may be this many times as frequent in places, and still count as scattered
SIGNIFICANT = np.log(1e5)

Verdict = Literal["conforms", "noise", "fault", "unexplained", "insufficient"]


def judge(
    fit: Fit, machine: Machine, checked: int, onsets: list[int], more: bool
) -> tuple[Verdict, str, int | None]:
    """The verdict, its reason, and the row where that begins, if it has one.

    Args:
        fit: The machine with its faults built in, laid over the rows.
        machine: The machine, for its names.
        checked: The number of rows whose expected output was known.
        onsets: The first row of each fault.
        more: Whether the search for faults stopped at its limit.
    """
    misses, total = Misses.of(fit, UNEVEN), len(fit.rows)
    patterns = [*stretch_patterns(misses), _crowding(misses, machine)] if fit.misses.any() else []
    pattern = max(patterns, key=lambda p: p.surprise, default=Pattern("", 0.0))
    uneven = pattern.surprise > SIGNIFICANT
    if reason := _misfit(fit):
        reason += "; check the machine, the columns and the clock"
        return "unexplained", reason, patterns[0].row if uneven else None
    if onsets:
        reason = f"{len(onsets)} faulty transition{'s' * (len(onsets) > 1)}"
        if uneven or more:
            reason += "; they do not explain all, so the cause may be wider or lie elsewhere"
        return "fault", reason, min(onsets)
    if uneven:
        return "unexplained", f"the departures {pattern.description}", pattern.row
    if not len(fit.rows.known):
        return "insufficient", "no output was recorded, so the states follow from the inputs", None
    rows = f"{checked:,} of {total:,} rows"
    if checked < MIN_CHECKED * total:
        return "insufficient", f"the expected output is known on only {rows}", None
    if len(misses.missed) > 1 and not fit.slips.any() and np.ptp(fit.cells[misses.missed]) == 0:
        reason = f"the departures {patterns[-1].description}, too few to tell a fault from noise"
        return "insufficient", reason, patterns[-1].row
    if fit.misses.any() or fit.slips.any():
        return "noise", "the departures are scattered, and no transition stands out", None
    return "conforms", f"no departure on the {rows} that could be checked", None


def _misfit(fit: Fit) -> str | None:
    """Why the recording as a whole is not of this machine, if it is not."""
    rows, slips = int(fit.scored.sum()), int(fit.slips.sum())
    if fit.flip > MAX_NOISE and fit.misses.sum() > 2:
        return f"{fit.flip:.0%} of the outputs differ from the machine's"
    if excess(slips, max(rows, slips), MAX_SLIPS)[0] > SIGNIFICANT:
        return f"the device leaves the machine's path {slips:,} times"
    return None


def _crowding(misses: Misses, machine: Machine) -> Pattern:
    cell, surprise = misses.worst(misses.cells)
    if not (missed := misses.missed[misses.cells[misses.missed] == cell]).size:
        cell, missed = int(misses.cells[misses.missed[0]]), misses.missed[:1]
    state, letter = divmod(cell, misses.rows.width)
    place = f"input {misses.rows.input_names[letter]} in state {machine.states[state]}"
    visits = misses.wrong[misses.cells == cell]
    return Pattern(
        f"crowd on {place} ({visits.sum():,} of {len(visits):,} visits)", surprise, int(missed[0])
    )
