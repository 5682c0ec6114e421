"""Weigh the evidence that one transition has changed, and find the row where it did.

The filter runs on the changed machine, and the log likelihood ratio `g` against the unchanged one
is summed from each visit of the transition to the next. If the fault shows on a share `p` of the
visits, the evidence of a stretch of visits is

    Σ log(1 − p + p·exp(g)),

whose exponential keeps a mean of about 1 under noise alone. The best stretch must therefore beat
the log of the number of stretches and changes that could have been chosen, by a margin.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rnnfsm.faults.filtering import Problem, missed_rows, run_filter
from rnnfsm.faults.screening import Suspect
from rnnfsm.machine.mealy import UNDEFINED

MIN_OCCURRENCES = 3
MAX_RETARGETED = 256  # states
EXCERPT = 2000  # rows
MARGIN = np.log(1000)
MIN_SHARE = 0.3  # of visits that go astray; a rarer wrong turn cannot be told from dropped rows


@dataclass(frozen=True, eq=False)
class Change:
    """One transition changed, in the codes of a `Problem`, and what speaks for that."""

    state: int
    letter: int
    target: int = UNDEFINED  # where it leads instead
    outputs: tuple[int, ...] = ()  # what it gives instead
    score: float = 0.0  # ranks the changes whose evidence suffices; 0 for the others
    # The rows that take it, from the first sign of the fault to the last, and `g` for each.
    visits: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    gains: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))


def surprise(hits: ArrayLike, trials: ArrayLike, rate: float) -> NDArray[np.float64]:
    """Chernoff's exponent: P(at least `hits` in `trials`, each at `rate`) ≤ exp(−surprise)."""
    share = np.clip(np.divide(hits, np.maximum(trials, 1)), rate, 1 - 1e-12)
    divergence = share * np.log(share / rate) + (1 - share) * np.log((1 - share) / (1 - rate))
    return np.multiply(trials, divergence)


class Trials:
    """Changes tried on one recording, of whose outputs a share `miss` is taken to be noise."""

    def __init__(self, problem: Problem, miss: float) -> None:
        # A miss costs log ε whatever its symbol, since real noise favours some symbols.
        self.problem, self.miss, self.slip = problem, miss, miss / 30
        self.nominal = run_filter(problem, miss=self.miss, slip=self.slip)
        self.missed = missed_rows(problem, self.nominal)
        choices = len(problem.inputs) * (problem.next_state.shape[1] + len(problem.allows))
        self.threshold = np.log(choices) + MARGIN

    def best_changes(self, suspects: list[Suspect]) -> list[Change]:
        """The best change and those of other transitions that tie with it; none if none holds."""
        tried = [change for suspect in suspects for change in self._examine(suspect)]
        if any(change.score for change in tried):
            tried += self._retarget(max(tried, key=lambda change: change.score))
        tried.sort(key=lambda change: -change.score)
        ties: dict[tuple[int, int], Change] = {}
        for change in tried:
            if change.score > max(0.99 * tried[0].score - 2 * MARGIN, 0):
                ties.setdefault((change.state, change.letter), change)
        return list(ties.values())

    def build_in(self, change: Change) -> Problem:
        """Make the change on all its visits or, if that pays for naming them, where it fits."""
        fitting = change.gains >= 0
        always, sometimes = (_apply(self.problem, change, change.visits[k]) for k in (..., fitting))
        if fitting.all():
            return always
        naming = sum(k * np.log(len(fitting) / k) for k in np.bincount(fitting) if k)
        return sometimes if self._fit(sometimes) - naming > self._fit(always) + MARGIN else always

    def _fit(self, problem: Problem) -> float:
        return float(run_filter(problem, miss=self.miss, slip=self.slip).gain.sum(dtype=float))

    def _examine(self, suspect: Suspect) -> list[Change]:
        """Try a wrong output (one symbol, if one prevails), a wrong target, and both."""
        problem, changes = self.problem, [Change(suspect.state, suspect.letter)]
        if suspect.wrong_output:
            others = self._other_outputs(changes[0])
            change = self.weigh(replace(changes[0], outputs=others))
            seen = problem.outputs[change.visits]
            tally = np.bincount(seen[np.isin(seen, others)], minlength=1)
            if len(others) > 1 and tally.max() > tally.sum() / 2:
                change = self.weigh(replace(change, outputs=(int(tally.argmax()),)))
            changes.append(change)
        if suspect.target != UNDEFINED:
            changes += [self.weigh(replace(change, target=suspect.target)) for change in changes]
        return changes

    def _retarget(self, change: Change) -> list[Change]:
        """Try every target on a short excerpt: a frequent fault blurs the screen's view ahead."""
        problem, size = self.problem, self.problem.next_state.shape[1]
        if size > MAX_RETARGETED:
            return []
        excerpt = problem.excerpt(change.visits[len(change.visits) // 4], EXCERPT)
        inputs = excerpt.inputs
        answers = (), self._other_outputs(change)
        variants = [replace(change, target=q, outputs=o) for q in range(size) for o in answers]
        best = max(
            [change, *variants], key=lambda v: self._fit(_apply(excerpt, v, inputs == v.letter))
        )
        if best.target == change.target and bool(best.outputs) == bool(change.outputs):
            return []
        return self._examine(Suspect(change.state, change.letter, best.target, bool(best.outputs)))

    def _other_outputs(self, change: Change) -> tuple[int, ...]:
        expected = self.problem.output[change.letter, change.state]
        return tuple(np.flatnonzero(~self.problem.allows[:, expected]).tolist())

    def weigh(self, change: Change) -> Change:
        """The change with its best stretch of visits, and its score there."""
        rows = self.problem.inputs == change.letter
        filtered = run_filter(_apply(self.problem, change, rows), miss=self.miss, slip=self.slip)
        here = (filtered.guess == change.state) | (self.nominal.guess == change.state)
        visits = np.flatnonzero(here & rows)
        if not len(visits):
            return Change(change.state, change.letter, change.target, change.outputs)
        gains = np.add.reduceat(filtered.gain - self.nominal.gain, visits, dtype=float).round(3)
        turns = change.target != UNDEFINED
        shares = (0.999, 0.5) if turns else (0.999, 0.5, 0.2)
        evidence, inside = max(
            (_best_stretch(np.logaddexp(np.log1p(-p), np.log(p) + gains)) for p in shares),
            key=lambda stretch: stretch[0],
        )
        change = replace(change, score=0.0, visits=visits[inside], gains=gains[inside])
        hits, telling = np.count_nonzero(change.gains > 0), np.count_nonzero(change.gains)
        if hits < max(MIN_OCCURRENCES, turns * MIN_SHARE * telling):
            return change
        # The stretch must stand out from the visits outside it.
        usual = (np.count_nonzero(gains > 0) - hits) / (np.count_nonzero(gains) - telling + 1)
        if usual and surprise(hits, telling, float(usual)) < self.threshold:
            return change
        # Where everything goes wrong at once, as in a burst, each miss says that much less.
        rate = self.missed[change.visits[0] : change.visits[-1] + 1].mean()
        evidence *= np.log(np.clip(rate, self.miss, 0.9)) / np.log(self.miss)
        if evidence < self.threshold:
            return change
        # A change that helps on every visit beats one that helps on some, and a simple one wins
        # among equals: an output, then a target, then both.
        score = evidence + max(change.gains.sum(), 0) - turns * (1 + bool(change.outputs)) * 4
        real = filtered.guess[change.visits] == change.state
        real[0] = True
        return replace(change, score=score, visits=change.visits[real], gains=change.gains[real])


def _apply(
    problem: Problem, change: Change, rows: NDArray[np.int64] | NDArray[np.bool_]
) -> Problem:
    """Make the change on `rows` alone, by giving them a new input with tables of its own."""
    next_state, output = (
        np.insert(table, -1, table[change.letter], axis=0)
        for table in (problem.next_state, problem.output)
    )
    allows, inputs = problem.allows, problem.inputs.copy()
    inputs[rows] = len(output) - 2
    if change.target != UNDEFINED:
        next_state[-2, change.state] = change.target
    if change.outputs:
        allows = np.ascontiguousarray(np.insert(allows, -1, False, axis=1))
        allows[[*change.outputs, UNDEFINED], -2] = True
        output[-2, change.state] = allows.shape[1] - 2
    return problem._replace(next_state=next_state, output=output, allows=allows, inputs=inputs)


def _best_stretch(scores: NDArray[np.float64]) -> tuple[float, slice]:
    """The shortest run of `scores` with the greatest sum."""
    totals = np.append(0, np.cumsum(scores.round(6))).round(5)
    stop = int(np.argmax(totals - np.minimum.accumulate(totals)))
    start = stop - int(np.argmin(totals[stop::-1]))
    return totals[stop] - totals[start], slice(start, stop)
