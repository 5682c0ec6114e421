"""Name the transitions that misbehave, and the row where each began to.

A backward pass scores every change of one transition and yields a few suspects. Each is then
tried: the filter runs on the changed machine, and the log likelihood ratio `g` against the
unchanged one is summed from each visit of the transition to the next. If the fault shows on a
share `p` of the visits, the evidence of a stretch of visits is

    Σ log(1 − p + p·exp(g)),

whose exponential has mean at most 1 under noise alone. The best stretch must therefore beat the
log of the number of stretches and changes that could have been chosen, by a margin.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from rnnfsm.machine import UNDEFINED
from rnnfsm.tracking.filtering import Problem, run_filter

MAX_FAULTS = 5
MAX_SUSPECTS = 4  # of each kind, for each fault
MIN_OCCURRENCES = 3
MARGIN = np.log(1000)
MIN_SHARE = 0.3  # of visits that go astray; a rarer wrong turn cannot be told from dropped rows


@dataclass(frozen=True, eq=False)
class Change:
    """One transition changed, in the codes of a `Problem`, and what speaks for that."""

    state: int
    letter: int
    target: int  # where it leads instead, or UNDEFINED if that is unchanged
    outputs: tuple[int, ...]  # what it gives instead; empty if that is unchanged
    evidence: float
    visits: NDArray[np.int64]  # the rows that take it, from the first sign of the fault to the last
    occurrences: int


def find_faults(problem: Problem) -> tuple[list[list[Change]], Problem]:
    """For each fault, the changes that explain it equally well; and the rest of the recording.

    In that rest, the inputs of the faulty visits are unknown, so that they no longer count.
    """
    faults: list[list[Change]] = []
    for _ in range(MAX_FAULTS):
        if not (changes := _Search(problem).best_changes()):
            break
        faults.append(changes)
        inputs = problem.inputs.copy()
        inputs[changes[0].visits] = UNDEFINED
        problem = problem._replace(inputs=inputs)
    return faults, problem


def misses(problem: Problem, states: NDArray[np.int32]) -> NDArray[np.bool_]:
    """The rows whose output the given states specify, and do not allow."""
    expected = problem.output[problem.inputs, states]
    return ~problem.allows[problem.outputs, expected] & (expected != UNDEFINED)


class _Search:
    """The search for the one change that explains most."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        size, rows = problem.next_state.shape[1], len(problem.inputs)
        # A miss costs log ε whatever its symbol, since real noise favours some symbols.
        self.miss = float(np.clip(misses(problem, run_filter(problem).guess).mean(), 1e-3, 0.3))
        self.slip = self.miss / 30
        self.nominal = run_filter(problem, miss=self.miss, slip=self.slip)
        self.missed = misses(problem, self.nominal.guess)
        self.threshold = np.log(rows * (size + len(problem.allows))) + MARGIN

    def best_changes(self) -> list[Change]:
        """The best change and those of other transitions that tie with it; none if none holds."""
        if self.missed.sum() < MIN_OCCURRENCES:
            return []
        tried = [change for suspect in self._suspects() for change in self._examine(*suspect)]
        held = sorted((c for c in tried if c.evidence > self.threshold), key=lambda c: -c.evidence)
        ties: dict[tuple[int, int], Change] = {}
        for change in held:
            if change.evidence > 0.99 * held[0].evidence - MARGIN:
                ties.setdefault((change.state, change.letter), change)
        return list(ties.values())

    def _suspects(self) -> list[tuple[int, int, int, bool]]:
        """State, input, likely other target (or UNDEFINED), and whether the output looks wrong."""
        problem, size = self.problem, self.problem.next_state.shape[1]
        taken = problem.inputs % len(problem.output) * size + self.nominal.guess
        often = np.bincount(taken, minlength=problem.output.size) >= MIN_OCCURRENCES
        often &= problem.output.ravel() != UNDEFINED
        cells = np.flatnonzero(often)
        slots = np.where(often, np.cumsum(often) - 1, UNDEFINED)[taken]
        peaks, targets = np.zeros((2, len(cells))), np.zeros(len(cells), np.int64)
        slip_cost = np.ceil(np.log(self.slip / size) / np.log(self.miss))
        weights = np.float32(-np.log(self.miss)), np.float32(slip_cost)
        _screen(*problem[:-1], self.nominal.guess, slots, *weights, peaks, targets)
        strong = peaks > max(self.threshold, peaks.max(initial=0)) / 2
        leaders = np.unique(np.argsort(-peaks, kind="stable")[:, :MAX_SUSPECTS])
        turn, answer = peaks > self.threshold / 2
        return [
            (cells[k] % size, cells[k] // size, targets[k] if turn[k] else UNDEFINED, answer[k])
            for k in leaders[strong.any(axis=0)[leaders]]
        ]

    def _examine(self, state: int, letter: int, target: int, wrong_output: bool) -> list[Change]:
        """Try a wrong output, a wrong target, and both."""
        problem, outputs, changes = self.problem, (), []
        if wrong_output:
            others = np.flatnonzero(~problem.allows[:, problem.output[letter, state]])
            change = self._try(state, letter, UNDEFINED, tuple(others.tolist()))
            seen = problem.outputs[change.visits]
            tally = np.bincount(seen[np.isin(seen, others)], minlength=1)
            if len(others) > 1 and tally.max() > tally.sum() / 2:
                change = self._try(state, letter, UNDEFINED, (int(tally.argmax()),))
            outputs, changes = change.outputs, [change]
        if target != UNDEFINED:
            changes += [
                self._try(state, letter, target, kept) for kept in dict.fromkeys([(), outputs])
            ]
        return changes

    def _try(self, state: int, letter: int, target: int, outputs: tuple[int, ...]) -> Change:
        problem = self.problem
        changed = _alter(problem, state, letter, target, outputs)
        filtered = run_filter(changed, miss=self.miss, slip=self.slip)
        here = (filtered.guess == state) | (self.nominal.guess == state)
        visits = np.flatnonzero(here & (problem.inputs == letter))
        gains = np.add.reduceat(filtered.gain - self.nominal.gain, visits, dtype=float).round(3)
        shares = (0.999, 0.5) if target != UNDEFINED else (0.999, 0.5, 0.2)
        evidence, inside = max(
            (_best_stretch(np.logaddexp(np.log1p(-p), np.log(p) + gains)) for p in shares),
            key=lambda stretch: stretch[0],
        )
        hits, telling = np.count_nonzero(gains[inside] > 0), np.count_nonzero(gains[inside])
        if hits < MIN_OCCURRENCES or (target != UNDEFINED and hits < MIN_SHARE * telling):
            return Change(state, letter, target, outputs, 0.0, visits[inside], hits)

        # Where everything goes wrong at once, as in a burst, each miss says that much less.
        rate = self.missed[visits[inside][0] : visits[inside][-1] + 1].mean()
        evidence *= np.log(np.clip(rate, self.miss, 0.9)) / np.log(self.miss)
        # And the stretch must stand out from the visits outside it.
        if elsewhere := np.count_nonzero(gains > 0) - hits:
            usual = elsewhere / (np.count_nonzero(gains) - telling + 1)
            if surprise(hits, telling, usual) < self.threshold:
                evidence = 0.0
        evidence -= MARGIN * (target != UNDEFINED) * (1 + bool(outputs)) / 2  # simplest first
        return Change(state, letter, target, outputs, evidence, visits[inside], hits)


def surprise(hits: NDArray[np.integer] | int, trials: NDArray[np.integer] | int, rate: float):
    """Chernoff's exponent: P(at least `hits` in `trials`, each at `rate`) ≤ exp(−surprise)."""
    share = np.clip(hits / np.maximum(trials, 1), rate, 1 - 1e-12)
    return trials * (share * np.log(share / rate) + (1 - share) * np.log((1 - share) / (1 - rate)))


def _alter(
    problem: Problem, state: int, letter: int, target: int, outputs: tuple[int, ...]
) -> Problem:
    next_state, output, allows = problem.next_state.copy(), problem.output.copy(), problem.allows
    if target != UNDEFINED:
        next_state[letter, state] = target
    if outputs:
        output[letter, state] = allows.shape[1] - 1
        allows = np.insert(allows, -1, False, axis=1)
        allows[[*outputs, UNDEFINED], -2] = True
    return problem._replace(
        next_state=next_state, output=output, allows=np.ascontiguousarray(allows)
    )


def _best_stretch(scores: NDArray[np.float64]) -> tuple[float, slice]:
    """The shortest run of `scores` with the greatest sum."""
    totals = np.append(0, np.cumsum(scores.round(6))).round(5)
    stop = int(np.argmax(totals - np.minimum.accumulate(totals)))
    start = stop - int(np.argmin(totals[stop::-1]))
    return totals[stop] - totals[start], slice(start, stop)


@njit(cache=True)
def _screen(  # type: ignore[no-untyped-def]
    next_state, output, allows, inputs, outputs, begins, guess, slots, miss_cost, slip_cost,
    peaks, targets,
):  # fmt: skip
    """For each transition, the CUSUM peak of its best other target, and of a wrong output.

    `ahead[q]` is the number of misses that later rows force on a run from state `q`, above the
    least. A visit credits each target with the misses that it would save.
    """
    size, zero, half = next_state.shape[1], np.float32(0), np.float32(np.log(2))
    turns, answers = np.zeros((len(targets), size), np.float32), np.zeros(len(targets))
    ahead, behind = np.zeros(size + 1, np.float32), np.zeros(size + 1, np.float32)
    for row in range(len(inputs) - 1, -1, -1):
        leads, gives, fits = next_state[inputs[row]], output[inputs[row]], allows[outputs[row]]
        slot = slots[row]
        if slot != UNDEFINED:
            nominal, sums = ahead[leads[guess[row]]], turns[slot]
            for q in range(size):
                saved = nominal - ahead[q]
                credit = max(saved, zero) * miss_cost - (half if saved != 0 else zero)
                sums[q] = max(sums[q] + credit, zero)
            for q in range(size if nominal > 0 else 0):
                if sums[q] > peaks[0, slot]:
                    peaks[0, slot], targets[slot] = sums[q], q
            credit = np.log(0.8) if fits[gives[guess[row]]] else np.log(0.2) + miss_cost
            answers[slot] = max(answers[slot] + credit, 0.0)
            peaks[1, slot] = max(peaks[1, slot], answers[slot])
        least = np.float32(np.inf)
        for q in range(size):
            behind[q] = ahead[leads[q]] + np.float32(not fits[gives[q]])
            least = min(least, behind[q])
        cap = zero if begins[row] else slip_cost
        for q in range(size):
            ahead[q] = min(behind[q] - least, cap)
