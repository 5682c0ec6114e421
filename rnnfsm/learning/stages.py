"""The order of work: learn on a few rows, and bring in more only as the machine needs them."""

import numpy as np

from rnnfsm.learning.clusters import cluster
from rnnfsm.learning.dense import MAX_PAIRS, crystallise
from rnnfsm.learning.fit import Fit, harden, lay_over
from rnnfsm.learning.network import STEP_WORK, Trainer
from rnnfsm.learning.polish import polish
from rnnfsm.learning.rows import Integers, Rows, renumber
from rnnfsm.learning.search import MAX_FLIP, Search
from rnnlab.devices import resolve_device
from rnnlab.monitor import Monitor

FIRST_ROWS = 20_000
ROWS_AN_INPUT = 500
GROWTH = 10
NETWORK_ROWS = 400_000  # the network starts no stage longer than this
CLUSTERS = 64


class Stages:
    """Searches on ever longer beginnings of the rows, each starting from the last one's machine."""

    def __init__(
        self, rows: Rows, random: np.random.Generator, device: str, monitor: Monitor
    ) -> None:
        self.rows, self.random, self.monitor = rows, random, monitor
        self.trainer = Trainer(rows, random, resolve_device(device, work=STEP_WORK))
        self.fit: Fit | None = None

    def grow(self, limit: int) -> Fit:
        """The best machine for the first `limit` rows."""
        size = max(FIRST_ROWS, ROWS_AN_INPUT * self.rows.width)
        while 2 * size < limit:
            self._stage(size, effort=0.3)
            size *= GROWTH
        return self._stage(limit, effort=1.0)

    def refit(self) -> Fit:
        """The best machine for all the rows."""
        search = Search(self._extend(self.rows), self.random, self.monitor)
        if search.best.tables.flip < MAX_FLIP:
            search.improve(0.5)
        return search.best

    def propose(self, rows: Rows, count: int) -> Integers:
        """Train the network further, and cluster its states."""
        steps = int(200 * (len(rows) / FIRST_ROWS) ** 0.5) + 1
        self.trainer.train(rows, steps, self.monitor)
        return cluster(self.trainer.hidden_states(rows), min(count, rows.max_states), self.random)

    def _stage(self, size: int, effort: float) -> Fit:
        rows = self.rows.head(size)
        search = Search(self._extend(rows), self.random, self.monitor)
        fresh = self.fit is None or (not search.explains and size <= NETWORK_ROWS)
        sharpen = fresh and len(rows.pairs[0]) <= MAX_PAIRS and _has_memory(rows)
        if fresh:
            search.start_from(self.propose(rows, CLUSTERS))
        if sharpen and search.best.tables.flip > MAX_FLIP:
            search.start_from(self._sharpened(rows))
            sharpen = False
        search.improve(effort)
        if sharpen and not search.explains and self.fit is None:
            search.start_from(self._sharpened(rows))
            search.improve(effort / 2)
        self.fit = search.best
        return self.fit

    def _sharpened(self, rows: Rows) -> Integers:
        count = int(np.clip(len(rows) // (150 * rows.width), 96, 320))
        labels = cluster(self.trainer.hidden_states(rows), min(count, len(rows)), self.random)
        return crystallise(rows, labels, 160, self.random, self.monitor)

    def _extend(self, rows: Rows) -> Fit:
        """The last machine over more rows; at first, a machine of one state."""
        labels = np.zeros(len(rows), np.int64)
        if self.fit is not None:
            labels = renumber(lay_over(rows, self.fit.tables, self.random).states)
        fit = lay_over(rows, harden(rows, labels), self.random)
        return polish(fit, self.random) if fit.tables.flip < MAX_FLIP else fit


def _has_memory(rows: Rows) -> bool:
    """Whether the two rows before tell anything about an output: a χ² test at 4σ."""
    pair_input, _, pairs = rows.pairs
    context = renumber(
        (np.roll(pairs, 2) * len(pair_input) + np.roll(pairs, 1)) * rows.width + rows.inputs
    )
    event = renumber(context * len(pair_input) + pairs)
    expected = np.bincount(context)[context] * (
        np.bincount(pairs)[pairs] / np.bincount(rows.inputs)[rows.inputs]
    )
    statistic = (np.bincount(event)[event] / expected).sum() - len(rows)
    freedom = (context.max() + 1) * (len(pair_input) / rows.width - 1)
    return bool(statistic > freedom + 4 * np.sqrt(2 * freedom))
