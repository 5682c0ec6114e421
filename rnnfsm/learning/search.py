"""Iterated local search for the machine with the shortest description of the rows.

Two candidates are kept. The *draft* is a labelling whose transitions may be uncertain, so that it
can gain from a state that is only half right. The *best* is a deterministic machine. Each move
changes one of them, and the result is redrawn, merged or polished.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import islice

import numpy as np

from rnnfsm.learning.audit.misses import Pattern
from rnnfsm.learning.audit.patterns import find_pattern
from rnnfsm.learning.doubt import transition_doubt
from rnnfsm.learning.fit import MAX_FLIP, Fit, Tables, harden, lay_over
from rnnfsm.learning.latch import latches
from rnnfsm.learning.merge import merge
from rnnfsm.learning.polish import GAIN, polish
from rnnfsm.learning.relabel import relabel
from rnnfsm.learning.rows import Integers, renumber
from rnnfsm.learning.split import past_clues, split
from rnnfsm.learning.tally import tally_targets
from rnnfsm.learning.twins import twins
from rnnlab.monitor import Monitor

SHARP = 1.3  # the power that leans a draft's transitions towards certainty
NEARLY_CERTAIN = 0.05  # share of a draft's rows off its commonest edges, below which it is polished
TOLERANCE = 40.0  # nats by which the length of a draft varies between draws
REACH = 600.0  # nats behind the best, within which a rebuilt machine is given twins
FAR = 1.3  # the ratio of the best length to the draft's, above which fine moves are wasted
USUAL_ROWS = 20_000  # on more rows than this, the next two shrink
PATIENCE = 40  # moves without a gain
MAX_MOVES = 120
LOOPS = 5  # inputs whose loops are opened in one move
COUNTER_ROWS = 300_000  # counters are sought on no more rows; the verdict seeks them on all

Move = Callable[[], object]


class _Best:
    """A fit, and what has been worked out about it."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.labels, self.twins = fit, renumber(fit.states), twins(fit)
        self.hopeless = fit.flip > MAX_FLIP
        self.clue_tried = False
        loops = fit.rows.inputs[:-1][fit.states[1:] == fit.states[:-1]]
        # Inputs whose loops have not been opened yet, the commonest last.
        counts = np.bincount(loops)
        self.loops = [int(symbol) for symbol in np.argsort(counts) if counts[symbol]]

    @cached_property
    def pattern(self) -> Pattern | None:
        return find_pattern(self.fit, counters=len(self.fit.rows) <= COUNTER_ROWS)

    @cached_property
    def explains(self) -> bool:
        lost = (self.fit.jumps & self.fit.rows.settled).any()
        return not (self.hopeless or lost or self.pattern)

    @cached_property
    def faint(self) -> bool:
        """Targets are in doubt, so states may be as faint, and noise may hide a missing one."""
        return bool(transition_doubt(self.fit).sum() > 5e-3)


class Search:
    """The search on the rows of `fit`, which is its first best machine."""

    def __init__(self, fit: Fit, random: np.random.Generator, monitor: Monitor) -> None:
        self.rows, self.random, self.monitor = fit.rows, random, monitor
        self.best = _Best(fit)
        self.draft, self.draft_length = self.best.labels, fit.length
        self.clues: list[Integers] = []

    def start_from(self, labels: Integers) -> None:
        """Refine an outside proposal, such as the network's clusters."""
        self.clues, self.draft_length = [labels], np.inf
        self._polish(merge(self.rows, labels))
        self._redraft(labels)

    def improve(self, effort: float) -> None:
        """Take the moves in turn, repeating one that gains, until patience runs out."""
        scale = min(1.0, USUAL_ROWS / len(self.rows)) ** 0.5
        turn, idle, record = 0, 0, self.draft_length
        for step in self.monitor.progress(range(int(MAX_MOVES * effort * scale)), "searching"):
            moves, patience = self._plan(scale)
            if idle >= int(patience * effort):
                break
            before = self.best.fit.length
            moves[turn % len(moves)]()
            self.monitor.scalar(f"search/nats on {len(self.rows)} rows", self.best.fit.length, step)
            worth = max(5.0, 0.02 * (before - self.draft_length * (not self.best.hopeless)))
            if (
                self.best.fit.length < before - worth
                or self.draft_length < 0.98 * record - TOLERANCE
            ):
                idle, record = 0, min(record, self.draft_length)
            else:
                idle, turn = idle + 1, turn + 1

    def _plan(self, scale: float) -> tuple[list[Move], float]:
        """The moves that suit the best machine, and how many may fail in a row."""
        drafting: list[Move] = [self._split_draft, self._coarsen_draft, self._latch_draft]
        finishing: list[Move] = [self._add_twin, self._rebuild, self._split_best, self._latch_best]
        finishing.append(self._open_loop)
        if self.best.hopeless:
            return [*drafting, self._remember], PATIENCE * scale / 3
        if self.best.fit.length > FAR * self.draft_length and not self.best.explains:
            return [*drafting, self._remember, self._add_twin], PATIENCE * scale / 2
        if not self.best.explains:
            return [drafting[0], self._remember, *finishing, *drafting[1:]], PATIENCE * scale
        return finishing, max(PATIENCE * scale**2 * (1.0 if self.best.faint else 0.1), 1)

    def _split_draft(self) -> None:
        self._redraft(self._split(self.draft))

    def _coarsen_draft(self) -> None:
        self._redraft(self._coarsen(self.draft))

    def _latch_draft(self) -> None:
        self._redraft(self._latch(self.draft, 1))

    def _remember(self) -> None:
        """Give the machine the counter or the path that its misses point to."""
        best = self.best
        if best.pattern and best.pattern.clue is not None and not best.clue_tried:
            best.clue_tried = True
            self._polish(self._product(best.labels, best.pattern.clue))

    def _add_twin(self) -> None:
        for tables in islice(self.best.twins, 3):
            if self._offer(tables) is self.best.fit:
                break

    def _open_loop(self) -> None:
        """Let a loop lead to a twin. That often pays only once further twins have followed."""
        best = self.best
        for _ in range(min(LOOPS, len(best.loops))):
            for tables in islice(twins(best.fit, best.loops.pop()), 2):
                self._grow(polish(lay_over(self.rows, tables, self.random), self.random))
            if self.best is not best:
                break

    def _rebuild(self) -> None:
        """Forget the finer distinctions, and find them again with the evidence of all states."""
        labels = self._latch(self._coarsen(self.best.labels), int(self.random.integers(1, 4)))
        self._grow(polish(lay_over(self.rows, harden(self.rows, labels), self.random), self.random))

    def _grow(self, fit: Fit) -> None:
        """Give another machine twins for as long as they pay, and keep it if it ends up best."""
        other, last = Search(fit, self.random, self.monitor), None
        while other.best is not last and other.best.fit.length < self.best.fit.length + REACH:
            last = other.best
            other._add_twin()
        self._keep(other.best.fit)

    def _split_best(self) -> None:
        labels = self._split(self.best.labels)
        self._polish(relabel(self.rows, labels, (1, 1, SHARP, SHARP), self.random)[0])

    def _latch_best(self) -> None:
        """Redrawing turns a run of misses into one uncertain edge, which is easier to explain."""
        self._polish(self._latch(relabel(self.rows, self.best.labels, (1,) * 6, self.random)[0], 1))

    def _split(self, labels: Integers) -> Integers:
        clues = [*past_clues(self.rows, labels, self.random), *self.clues]
        return split(self.rows, labels, clues, self.random)

    def _coarsen(self, labels: Integers) -> Integers:
        return merge(self.rows, labels, trust=10 ** self.random.uniform(-1.8, -0.3))

    def _latch(self, labels: Integers, most: int) -> Integers:
        found = filter(np.any, islice(latches(self.rows, labels, self.random), 5 + most))
        for values in islice(found, most):
            labels = self._product(labels, values)
        return labels

    def _product(self, labels: Integers, values: Integers) -> Integers:
        finer = renumber(labels * (values.max() + 1) + values)
        return finer if finer.max() < self.rows.max_states else labels

    def _redraft(self, labels: Integers) -> None:
        rows, random = self.rows, self.random
        labels = relabel(rows, labels, (1,) * 4 + (SHARP,) * 3, random)[0]
        labels, length = relabel(rows, merge(rows, labels), (SHARP, SHARP, 1), random)
        usual = tally_targets(rows, labels).commonest()[labels, rows.inputs][rows.linked]
        uncertain = np.count_nonzero(usual != labels[rows.linked + 1]) / len(rows)
        if uncertain <= NEARLY_CERTAIN or self.best.hopeless:
            fit = self._polish(labels)
            if fit.length < length:
                labels, length = renumber(fit.states), fit.length
        if length < self.draft_length + TOLERANCE:
            self.draft, self.draft_length = labels, length

    def _polish(self, labels: Integers) -> Fit:
        if np.array_equal(labels, self.best.labels):
            return self.best.fit
        return self._offer(harden(self.rows, labels))

    def _offer(self, tables: Tables) -> Fit:
        """Polish the tables, and keep them if they beat the best."""
        fit = polish(lay_over(self.rows, tables, self.random), self.random, self.best.fit.length)
        self._keep(fit)
        return fit

    def _keep(self, fit: Fit) -> None:
        if fit.length < self.best.fit.length - GAIN:
            self.best = _Best(fit)
