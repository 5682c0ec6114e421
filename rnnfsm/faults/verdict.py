"""Decide whether the departures that no faulty transition explains are scattered noise."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rnnfsm.faults.faults import MAX_FAULTS
from rnnfsm.faults.filtering import Filtered, Problem, located_rows, missed_rows
from rnnfsm.faults.trials import MARGIN, MIN_OCCURRENCES, surprise
from rnnfsm.machine.mealy import UNDEFINED, Machine

MAX_NOISE = 0.25  # share of wrong outputs
MAX_SLIPS = 0.01  # share of rows on which the state slips
MIN_CHECKED = 0.5  # share of the rows that a clean bill must rest on
UNEVEN = 3  # noise may be this many times its mean rate in places, and still count as scattered
BURSTS = 64 * 4 ** np.arange(10)  # lengths in rows

Verdict = Literal["conforms", "noise", "fault", "unexplained", "insufficient"]


class Remainder:
    """The departures that are left once the faults are built into the machine."""

    def __init__(self, problem: Problem, filtered: Filtered) -> None:
        self.problem, self.filtered = problem, filtered
        self.missed = missed_rows(problem, filtered)
        self.slips, self.astray = _find_slips(filtered.origin)
        self.checked = int(np.count_nonzero(filtered.mismatch != UNDEFINED))
        self.flip = np.count_nonzero(filtered.mismatch == 1) / max(self.checked, 1)

    def judge(
        self, machine: Machine, letters: NDArray[np.int32], spans: list[tuple[int, int]]
    ) -> tuple[Verdict, str, int | None]:
        """The verdict, its reason, and the row where that begins, if it has one.

        `letters` are the recorded inputs, and `spans` the first and last row of each fault.
        """
        shift = self._shift()
        if reason := self._misfit():
            if shift:
                return "unexplained", *shift
            return "unexplained", f"{reason}; check the machine, the columns and the clock", None
        uneven = shift or self._burst() or self._crowding(machine, letters)
        if spans:
            reason = f"{len(spans)} faulty transition{'s' * (len(spans) > 1)}"
            if uneven or len(spans) == MAX_FAULTS or self._grows_within(spans):
                reason += "; they do not explain all, so the cause may be wider or lie elsewhere"
            return "fault", reason, min(spans)[0]
        if uneven:
            return "unexplained", *uneven
        rows = f"{self.checked:,} of {len(letters):,} rows"
        if self.checked < MIN_CHECKED * len(letters):
            return "insufficient", f"the expected output is known on only {rows}", None
        if self.flip or len(self.slips):
            return "noise", "the departures are scattered, and no transition stands out", None
        return "conforms", f"no departure on the {rows} that could be checked", None

    def _misfit(self) -> str | None:
        """Why the recording as a whole is not of this machine, if it is not."""
        specified = self.problem.output[self.problem.inputs, self.filtered.guess] != UNDEFINED
        rows = np.count_nonzero(specified & (self.problem.outputs != UNDEFINED))
        if (wrong := self.missed.sum()) > MAX_NOISE * rows and wrong >= MIN_OCCURRENCES:
            return f"{wrong / rows:.0%} of the outputs differ from the machine's"
        if surprise(len(self.slips), rows, MAX_SLIPS) > MARGIN:
            return f"the device leaves the machine's path {len(self.slips):,} times"
        return None

    def _shift(self) -> tuple[str, int] | None:
        """Whether the rate of departures changes for good, where their sum bends most."""
        bend = np.cumsum(self.missed - self.missed.mean())
        split = int(np.abs(bend).argmax()) + 1
        before, after = np.split(self.missed, [split])
        if not len(after):
            return None
        calm, stormy = sorted([before, after], key=np.mean)
        ceiling = min(UNEVEN * (calm.sum() + MIN_OCCURRENCES) / len(calm), 0.999)
        least = min(half.sum() for half in np.array_split(stormy, 2))  # a burst fills only one
        if surprise(least, len(stormy) // 2, ceiling) < np.log(len(bend)) + MARGIN:
            return None
        rates = f"from {before.mean():.1%} to {after.mean():.1%}"
        return f"the departures go {rates} of the rows", split

    def _burst(self) -> tuple[str, int] | None:
        totals = np.append(0, np.cumsum(self.missed))
        ceiling = float(np.clip(UNEVEN * self.missed.mean(), 0.02, 0.9))
        for width in BURSTS:
            hits = totals[width:] - totals[:-width]
            dense = np.flatnonzero(hits > ceiling * width)
            dense = dense[surprise(hits[dense], width, ceiling) > np.log(len(totals)) + 2 * MARGIN]
            if len(dense):
                first = dense[0] + self.missed[dense[0] :].argmax()
                return "the departures come in a burst", int(first)
        return None

    def _crowding(self, machine: Machine, letters: NDArray[np.int32]) -> tuple[str, int] | None:
        """Whether one transition has far more than its share of the misses that no slip caused."""
        located = located_rows(self.problem, self.filtered) & ~self.astray
        steady = np.flatnonzero(located & (self.filtered.mismatch != UNDEFINED))
        wrong = self.filtered.mismatch[steady] == 1
        if wrong.sum() < MIN_OCCURRENCES:
            return None
        taken = letters[steady] * len(machine.states) + self.filtered.guess[steady]
        visits = np.bincount(taken)
        hits = np.bincount(taken[wrong], minlength=len(visits))
        scores = surprise(hits, visits, min(UNEVEN * wrong.mean(), 0.9)) * (hits >= MIN_OCCURRENCES)
        worst = int(scores.argmax())
        if scores[worst] < np.log(np.count_nonzero(visits)) + MARGIN:
            return None
        letter, state = divmod(worst, len(machine.states))
        place = f"input {machine.inputs[letter]} in state {machine.states[state]}"
        reason = f"the departures crowd on {place} ({hits[worst]:,} of {visits[worst]:,} visits)"
        return reason, int(steady[wrong & (taken == worst)][0])

    def _grows_within(self, spans: list[tuple[int, int]]) -> bool:
        """Whether more rows are still missed while the faults last than outside."""
        inside = self.missed[min(spans)[0] : max(last for _, last in spans) + 1]
        rate, outside = self.missed.mean(), len(self.missed) - len(inside)
        if not 0 < rate < 1:
            return False
        spared = outside - (self.missed.sum() - inside.sum())
        excess = surprise(inside.sum(), len(inside), rate) + surprise(spared, outside, 1 - rate)
        return bool(excess > MARGIN)


def _find_slips(origin: NDArray[np.int32]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """With hindsight: the rows where the state slipped, and those where the filter was astray."""
    origins, stop = [], len(origin)
    while stop:
        origins.append(origin.item(stop - 1))
        stop = origins[-1] // 2
    rows, slipped = np.divmod(origins[::-1], 2)
    astray = origin != np.repeat(origins[::-1], np.diff(rows, append=len(origin)))
    astray[1:] |= astray[:-1]  # the guess on a row comes from the row before
    astray[rows] = True
    return rows[slipped == 1], astray
