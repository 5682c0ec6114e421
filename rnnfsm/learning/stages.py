"""The order of work: learn on a few rows, and bring in more only as the machine needs them."""

import numpy as np

from rnnfsm.learning.clusters import cluster
from rnnfsm.learning.dense import crystallise, may_crystallise
from rnnfsm.learning.fit import Fit, harden, lay_over
from rnnfsm.learning.network import STEP_WORK, Trainer
from rnnfsm.learning.polish import polish
from rnnfsm.learning.rows import Integers, Rows, renumber
from rnnfsm.learning.search import USUAL_ROWS, Search
from rnnlab.devices import resolve_device
from rnnlab.monitor import Monitor

ROWS_AN_INPUT = 500  # in the first stage, if that is more than USUAL_ROWS
GROWTH = 10
NETWORK_ROWS = 500_000  # a longer stage only refines the machine that it was given
NETWORK_STEPS = 200  # on USUAL_ROWS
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
        size = max(USUAL_ROWS, ROWS_AN_INPUT * self.rows.width)
        while 2 * size < limit:
            self._stage(self.rows.head(size), effort=0.3)
            size *= GROWTH
        return self._stage(self.rows.head(limit), effort=1.0)

    def refit(self) -> Fit:
        """The best machine for all the rows."""
        search = self._resume(self.rows)
        search.improve(0.0 if search.best.hopeless else 0.5)
        return search.best.fit

    def _stage(self, rows: Rows, effort: float) -> Fit:
        search, first = self._resume(rows), self.fit is None
        dense = False
        if first or (len(rows) <= NETWORK_ROWS and not search.best.explains):
            steps = int(NETWORK_STEPS * (len(rows) / USUAL_ROWS) ** 0.5) + 1
            self.trainer.train(rows, steps, self.monitor)
            search.start_from(self._clusters(rows, CLUSTERS))
            dense = may_crystallise(rows)
        if not (dense and search.best.hopeless):
            search.improve(effort)
        if dense and (search.best.hopeless or (first and effort == 1 and not search.best.explains)):
            labels = self._clusters(rows, int(np.clip(len(rows) ** 0.5 * 0.55, CLUSTERS, 256)))
            search.start_from(crystallise(rows, labels, effort, self.random, self.monitor))
            search.improve(effort)
        self.fit = search.best.fit
        return self.fit

    def _clusters(self, rows: Rows, count: int) -> Integers:
        return cluster(self.trainer.hidden_states(rows), min(count, rows.max_states), self.random)

    def _resume(self, rows: Rows) -> Search:
        """A search from the last machine, laid over more rows; at first, from one state."""
        labels = np.zeros(len(rows), np.int64)
        if self.fit is not None:
            labels = renumber(lay_over(rows, self.fit.tables, self.random).states)
        fit = polish(lay_over(rows, harden(rows, labels), self.random), self.random)
        return Search(fit, self.random, self.monitor)
