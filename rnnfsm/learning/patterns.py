"""Look for structure in the misses. Independent noise has none.

Every test sorts the rows into groups by some fact, and asks whether any group holds more misses
than chance allows: an exact binomial tail, multiplied by the number of groups that could have
been picked. A fact that is a count, or a position on a path, also tells the search which states
to add.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.special import bdtrc

from rnnfsm.learning.fit import Fit
from rnnfsm.learning.rows import FOLLOWS, Floats, Integers, Mask, renumber

FALSE_ALARM = 3e-4  # for each of about a dozen families of tests
DEPTH = 24  # transitions in the longest path
EVENTS = 8  # of each kind, at most


@dataclass(frozen=True, eq=False)
class Pattern:
    """A way in which the misses are not noise."""

    description: str  # completes "the misses ..."
    surprise: float  # −log of the chance of finding one so strong in noise
    clue: Integers | None = None  # (rows,): what a machine would have to remember


def find_pattern(fit: Fit) -> Pattern | None:
    """The most surprising pattern, if any is significant."""
    if np.count_nonzero(fit.misses & fit.rows.settled) < 2:
        return None
    audit = _Audit(fit)
    found = [*audit.groups(), *audit.paths(), *audit.counts(), *audit.periods()]
    best = max(found, key=lambda pattern: pattern.surprise)
    return best if best.surprise > -np.log(FALSE_ALARM) else None


def excess(misses: Integers, rows: Integers, rate: Floats | float) -> Floats:
    """−log P(at least so many misses in so many rows); Chernoff's bound where that underflows."""
    share = np.clip(misses / np.maximum(rows, 1), 1e-12, 1 - 1e-12)
    bound = rows * (share * np.log(share / rate) + (1 - share) * np.log((1 - share) / (1 - rate)))
    result = np.where(share > rate, bound, 0.0)
    near = np.flatnonzero((result > 2) & (result < 500))
    rates = np.broadcast_to(rate, result.shape)[near]
    result[near] = -np.log(bdtrc(misses[near] - 1, rows[near], rates))
    return result


class _Audit:
    def __init__(self, fit: Fit) -> None:
        self.fit, self.rows = fit, fit.rows
        self.at = np.flatnonzero(fit.scored & fit.rows.settled)
        self.missed = self.at[fit.misses[self.at]]
        self.flip = len(self.missed) / (len(self.at) + 1)
        self.index = np.arange(len(fit.rows))
        self.moved = np.roll(fit.states, -1) != fit.states
        self.events = _events(fit)

    def worst(self, group: Integers, tests: float | None = None) -> tuple[int, float]:
        """The group with the most surprising number of misses, and that surprise."""
        rows = np.bincount(group[self.at])
        surprise = excess(np.bincount(group[self.missed], None, len(rows)), rows, self.flip)
        worst = int(surprise.argmax())
        return worst, surprise[worst] - np.log(tests or np.count_nonzero(rows))

    def groups(self) -> Iterator[Pattern]:
        fit, rows = self.fit, self.rows
        worst, surprise = self.worst(np.maximum(fit.predicted, 0))
        yield Pattern(f"gather where the output should be {rows.output_names[worst]}", surprise)
        worst, surprise = self.worst(rows.inputs)
        yield Pattern(f"gather on input {rows.input_names[worst]}", surprise)
        for parts in 4, 32, 256:
            size = len(rows) // parts + 1
            worst, surprise = self.worst(self.index // size, 3 * parts)
            yield Pattern(
                f"gather in the {size:,} rows from {rows.source[worst * size]:,}", surprise
            )
        gap = self.since(np.ones(len(rows), bool), fit.misses)
        for scale in range(1, 6):
            surprise = self.worst(np.minimum(gap >> scale, 1), 5)[1]
            yield Pattern("come in bursts, or at regular intervals", surprise)

    def paths(self) -> Iterator[Pattern]:
        """Misses after one sequence of transitions, with or without those that stay in place."""
        for steps in np.ones(len(self.rows), bool), self.moved:
            last = np.maximum.accumulate(np.where(steps, self.index, -1))
            previous = np.append(-1, last[:-1])
            first = np.maximum.accumulate(np.where(self.rows.links != FOLLOWS, self.index, 0))
            previous = np.append(np.where(previous < first, -1, previous), -1)
            for ending in self.fit.states, self.fit.cells:
                yield self._path(previous, ending)

    def _path(self, previous: Integers, ending: Integers) -> Pattern:
        """Grow paths backward from `ending`, dropping those with too few misses to matter."""
        fit, cells = self.fit, np.append(self.fit.cells + 1, 0)
        at = back = self.at
        group, tests, best = renumber(ending[at]), 1.0, (-np.inf, 0, 0)
        kept = 1
        for depth in range(DEPTH):
            rows, missed = np.bincount(group), fit.misses[at]
            misses = np.bincount(group[missed], None, len(rows))
            tests = min(tests * len(rows) / kept, len(self.at))
            surprise = excess(misses, rows, self.flip)
            if ending is fit.cells:
                surprise = np.maximum(surprise, self._alike(at[missed], group[missed], rows))
            surprise -= np.log(tests * (depth + 2))
            best = max(best, (surprise.max(), depth, at[np.argmax(group == surprise.argmax())]))
            keep, kept = misses[group] > 1, np.count_nonzero(misses > 1)
            if not kept or len(self.at) / tests * self.flip < 0.002:
                break
            at, back = at[keep], previous[back[keep]]
            group = renumber(group[keep] * (cells.max() + 1) + cells[back])
        strength, depth, row = best
        where = f"after one sequence of {depth} transitions" if depth else "in one state"
        if ending is fit.cells:
            where += f", on input {self.rows.input_names[self.rows.inputs[row]]}"
        clue = _progress(cells, previous, row, depth) if depth else None
        return Pattern(f"gather {where} (as on row {self.rows.source[row]:,})", strength, clue)

    def _alike(self, at: Integers, group: Integers, rows: Integers) -> Floats:
        """(groups,): the surprise of one wrong output recurring, given the usual confusions."""
        kinds, fit = len(self.rows.output_names), self.fit
        usual = np.sort(fit.predicted[self.missed] * kinds + self.rows.outputs[self.missed])
        _, first, count = np.unique(
            group * kinds + self.rows.outputs[at], return_index=True, return_counts=True
        )
        predicted, seen = fit.predicted[at[first]] * kinds, self.rows.outputs[at[first]]
        low, high, start, stop = np.searchsorted(
            usual, [predicted + seen, predicted + seen + 1, predicted, predicted + kinds]
        )
        share = np.maximum((high - low) / (stop - start), 1 / max(kinds - 1, 1))
        surprise = np.zeros(len(rows))
        alike = excess(count, rows[group[first]], self.flip * share) + np.log(share)
        np.maximum.at(surprise, group[first], alike)
        return surprise

    def since(self, counted: Mask, clearing: Mask) -> Integers:
        """(rows,): how many `counted` rows there have been since the last `clearing` one."""
        total = np.cumsum(counted) - counted
        cleared = np.roll(clearing, 1) | (self.rows.links != FOLLOWS)
        return total - np.maximum.accumulate(total * cleared)

    def counts(self) -> Iterator[Pattern]:
        """Misses when a counter that is cleared, such as a timeout, reaches one value."""
        events = list(self.events.items())[: EVENTS + 1]
        clearings = [("the start", np.zeros(len(self.rows), bool)), *events[1:]]
        clearings += [("a change of state", self.moved), ("the last miss", self.fit.misses)]
        best = Pattern("", -np.inf)
        for name, counted in events:
            for clearing_name, clearing in clearings:
                count = self.since(counted, clearing)
                worst, surprise = self.worst(count)
                surprise -= np.log(len(events) * len(clearings))
                if surprise > best.surprise:
                    text = f"gather {worst} {name} after {clearing_name}, as from a counter"
                    best = Pattern(text, surprise, np.minimum(count, worst + 1))
        yield best

    def periods(self) -> Iterator[Pattern]:
        """Misses at one phase of a counter that wraps. Autocorrelation proposes the periods."""
        best = Pattern("", -np.inf)
        for name, counted in self.events.items():
            count = self.since(counted, np.zeros(len(counted), bool))
            if not self.rows.reset:
                count = np.cumsum(counted) - counted
            residual = np.bincount(count[self.at], self.fit.misses[self.at] - self.flip)
            for period in _likely_periods(residual):
                surprise = self.worst(count % period, len(self.events) * period**3)[1]
                if surprise > best.surprise:
                    text = f"repeat every {period} {name}, as from a counter"
                    best = Pattern(text, surprise, count % period)
        yield best


def _events(fit: Fit) -> dict[str, Mask]:
    """What a hidden counter might count: rows, input bits, inputs, states and transitions."""
    rows, names = fit.rows, fit.rows.input_names
    events = {"rows": np.ones(len(rows), bool)}
    for bit, column in enumerate(rows.bits.T[:EVENTS] if rows.width > 2 else []):
        for level in 1, 0:
            events[f"rows with input bit {bit} at {level}"] = (column == level)[rows.inputs]

    def commonest(values: Integers) -> Integers:
        counts = np.bincount(values)
        return np.argsort(-counts, kind="stable")[: min(EVENTS, np.count_nonzero(counts))]

    inputs = {f"rows with input {names[i]}": rows.inputs == i for i in commonest(rows.inputs)}
    events = events | inputs if rows.width > EVENTS else {"rows": events["rows"]} | inputs | events
    if len(fit.tables) > 1:
        for rank, state in enumerate(commonest(fit.states), 1):
            events[f"rows in one state (of rank {rank})"] = fit.states == state
        for rank, cell in enumerate(commonest(fit.cells), 1):
            events[f"uses of one transition (of rank {rank})"] = fit.cells == cell
    return events


def _likely_periods(residual: Floats) -> list[int]:
    """The lags at whose multiples the autocorrelation is highest."""
    longest = len(residual) // 3
    if longest < 3:
        return []
    size = fft.next_fast_len(2 * len(residual), real=True)
    power = np.abs(fft.rfft(residual.astype(np.float32), size)) ** 2
    correlation = fft.irfft(power, size)[: len(residual)]
    comb, teeth = np.zeros(longest), np.zeros(longest)
    for multiple in range(1, 257):
        lags = correlation[::multiple][:longest]
        comb[: len(lags)] += lags
        teeth[: len(lags)] += 1
    best = int((comb / np.sqrt(teeth))[2:].argmax()) + 2
    divisors = np.flatnonzero(best % np.arange(1, best + 1) == 0)[1:] + 1
    return [
        int(period)
        for period in divisors
        if comb[period] / teeth[period] > comb[best] / teeth[best] / 3
    ][:3] or [best]


def _progress(cells: Integers, previous: Integers, row: int, depth: int) -> Integers:
    """(rows,): how far each row has come along the path of `depth` steps that ends at `row`."""
    path = []
    for _ in range(depth):
        row = previous[row]
        path.append(cells[row])
    along, progress = np.ones(len(cells), bool), np.zeros(len(cells), np.int64)
    for step, cell in enumerate(reversed(path), 1):
        along = along[previous] & (cells[previous] == cell)
        progress[along] = step
    return progress[:-1]
