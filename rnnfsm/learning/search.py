"""Iterated local search for the machine with the shortest description of the rows.

Two candidates are kept. The *draft* is a labelling whose transitions may be uncertain, so that it
can gain from a state that is only half right. The *best* is a deterministic machine. Each move
relabels one of them, and the result is redrawn, merged and polished.
"""

from collections.abc import Callable, Sequence
from itertools import count, cycle, islice

import numpy as np

from rnnfsm.learning.doubt import transition_doubt
from rnnfsm.learning.fit import Fit, harden, lay_over
from rnnfsm.learning.latch import latches
from rnnfsm.learning.merge import merge
from rnnfsm.learning.patterns import Pattern, find_pattern
from rnnfsm.learning.polish import GAIN, polish
from rnnfsm.learning.relabel import relabel
from rnnfsm.learning.rows import Integers, renumber
from rnnfsm.learning.split import past_clues, split
from rnnfsm.learning.tally import tally_targets
from rnnlab.monitor import Monitor

MAX_FLIP = 0.2  # a machine that misses more often explains nothing
SHARP = 1.3  # the power that leans a draft's transitions towards certainty
NEARLY_CERTAIN = 0.05  # share of a draft's rows off its commonest edges, below which it is polished
TOLERANCE = 40.0  # nats by which the length of a draft varies between draws
PATIENCE = 40  # moves without a gain, on 20,000 rows
MAX_MOVES = 150


class Search:
    """The search on the rows of `fit`, which is its first best machine."""

    def __init__(self, fit: Fit, random: np.random.Generator, monitor: Monitor) -> None:
        self.rows, self.random, self.monitor = fit.rows, random, monitor
        self.best, self.pattern = fit, find_pattern(fit)
        self.draft, self.draft_length = renumber(fit.states), fit.length
        self.clues: list[Integers] = []
        self.tried: Pattern | None = None

    @property
    def explains(self) -> bool:
        """The best machine's misses look like noise."""
        lost = (self.best.jumps & self.rows.settled).any()
        return self.best.tables.flip < MAX_FLIP and self.pattern is None and not lost

    def start_from(self, labels: Integers) -> None:
        """Refine an outside proposal, such as the network's clusters."""
        self.clues = [labels]
        self.draft_length = np.inf
        self._redraft(labels)

    def improve(self, effort: float = 1.0) -> None:
        """Cycle through the moves, repeating one that gains, until patience runs out."""
        moves: Sequence[Callable[[], None]] = (
            self._remember, self._split_draft, self._coarsen_draft, self._latch_best,
            self._latch_draft, self._split_best, self._latch_redrawn, self._rebuild,
        )  # fmt: skip
        effort *= min(1.0, (20_000 / len(self.rows)) ** 0.5)
        order, idle, patience = cycle(moves), 0, self._patience()
        move, record = next(order), self.draft_length
        for step in self.monitor.progress(islice(count(), int(MAX_MOVES * effort)), "searching"):
            if idle >= patience * effort:
                break
            best = self.best
            move()
            self.monitor.scalar(f"search/nats on {len(self.rows)} rows", self.best.length, step)
            if self.best is not best:
                patience = self._patience()
            if self.best.length < best.length - 5 or self.draft_length < record * 0.99 - TOLERANCE:
                idle, record = 0, min(record, self.draft_length)
            else:
                idle, move = idle + 1, next(order)

    def _patience(self) -> int:
        if self.best.tables.flip > MAX_FLIP:
            return PATIENCE // 2
        if not self.explains:
            return PATIENCE
        if not self.best.misses.any():
            return 0
        # Where targets are in doubt, states may be as faint, and noise may hide a missing one.
        return PATIENCE if transition_doubt(self.best, self.random).sum() > 1e-3 else 6

    def _remember(self) -> None:
        if self.pattern is not None and self.pattern is not self.tried:
            self.tried = self.pattern
            if self.pattern.clue is not None:
                self._polish(self._product(self.best.states, self.pattern.clue))

    def _split_draft(self) -> None:
        self._redraft(self._split(self.draft))

    def _coarsen_draft(self) -> None:
        self._redraft(merge(self.rows, self.draft, 10 ** self.random.uniform(-2, -0.3)))

    def _latch_draft(self) -> None:
        self._redraft(self._latch(self.draft, 1))

    def _split_best(self) -> None:
        if self.best.tables.flip < MAX_FLIP:
            labels = self._split(renumber(self.best.states))
            self._polish(relabel(self.rows, labels, (1, 1, SHARP, SHARP), self.random)[0])

    def _latch_best(self) -> None:
        if self.best.tables.flip < MAX_FLIP:
            self._polish(self._latch(renumber(self.best.states), 1))

    def _latch_redrawn(self) -> None:
        """Redrawing turns a run of misses into one uncertain edge, which is easier to explain."""
        if self.best.tables.flip < MAX_FLIP:
            labels = relabel(self.rows, renumber(self.best.states), (1,) * 6, self.random)[0]
            self._polish(self._latch(labels, 1))

    def _rebuild(self) -> None:
        """Forget the finer distinctions, and find them again with the evidence of all states."""
        if self.best.tables.flip < MAX_FLIP:
            trust = 10 ** self.random.uniform(-1.7, -0.3)
            self._polish(self._latch(merge(self.rows, renumber(self.best.states), trust), 3))

    def _split(self, labels: Integers) -> Integers:
        clues = [*past_clues(self.rows, labels, self.random), *self.clues]
        return split(self.rows, labels, clues, self.random)

    def _latch(self, labels: Integers, most: int) -> Integers:
        found = filter(np.any, islice(latches(self.rows, labels, self.random), 5 + most))
        for values in islice(found, most):
            labels = self._product(labels, values)
        return labels

    def _product(self, labels: Integers, values: Integers) -> Integers:
        finer = renumber(labels * (values.max() + 1) + values)
        return finer if finer.max() < self.rows.max_states else renumber(labels)

    def _redraft(self, labels: Integers) -> None:
        rows, random = self.rows, self.random
        labels = relabel(rows, labels, (1,) * 4 + (SHARP,) * 3, random)[0]
        labels, length = relabel(rows, merge(rows, labels), (SHARP, SHARP, 1), random)
        usual = tally_targets(rows, labels).commonest()[labels, rows.inputs][rows.linked]
        if np.count_nonzero(usual != labels[rows.linked + 1]) <= NEARLY_CERTAIN * len(rows):
            fit = self._polish(labels)
            if fit.length < length:
                labels, length = renumber(fit.states), fit.length
        if length < self.draft_length + TOLERANCE:
            self.draft, self.draft_length = labels, length

    def _polish(self, labels: Integers) -> Fit:
        if np.array_equal(labels, self.best.states):
            return self.best
        fit = lay_over(self.rows, harden(self.rows, labels), self.random)
        if fit.tables.flip < MAX_FLIP:
            fit = polish(fit, self.random)
        if fit.length < self.best.length - GAIN:
            self.best, self.pattern = fit, find_pattern(fit)
        return fit
