"""The order of work for a machine with counts: candidates from most rows, refitted on all."""

from dataclasses import replace

import numpy as np

from rnnfsm.inference.damage import Account, Event, account_for
from rnnfsm.inference.fit import lay_over
from rnnfsm.inference.rows import GAP, Integers, Rows, renumber
from rnnfsm.learning.propose.tally import likeliest_tables
from rnnfsm.learning.search.prior import settle
from rnnfsm.learning.search.stages import refit
from rnnfsm.learning.stochastic.merging import merged_labels
from rnnfsm.learning.stochastic.repair import Counted, repaired, undamaged
from rnnlab.monitor import SILENT

MAX_ARCS = 20_000  # that damage is sought among


def candidates(rows: Rows, draft: Integers | None, random: np.random.Generator) -> list[Counted]:
    """The best account with damage, from state merging or the search's `draft`; and one without."""
    merged = undamaged(rows, merged_labels(rows))
    starts = [] if draft is None else [merged.account.states, draft]
    starts = [s for s in starts if renumber(s * len(rows) + rows.pairs[2]).max() < MAX_ARCS]
    found = sorted((repaired(rows, labels, random) for labels in starts), key=lambda c: c.length)
    return [*found[:1], merged]


def extend(rows: Rows, early: Counted, random: np.random.Generator) -> tuple[Account, Counted]:
    """How all the rows fit a machine that was learned from the first ones, and its refit."""
    account = account_for(rows, early.machine, early.noise)
    if early.noise.drop:
        return account, _refined(rows, repaired(rows, account.sources, random), random)
    return account, undamaged(rows, account.sources)


def intact_rows(rows: Rows, account: Account) -> tuple[Rows, Integers]:
    """The rows that are left when the damaged ones are cut out, and their positions."""
    kept = np.flatnonzero(np.isin(account.events, (Event.none, Event.flip, Event.drop)))
    links = np.where(account.events == Event.drop, np.int8(GAP), rows.links)
    return replace(rows, links=links)[kept], kept


def _refined(rows: Rows, counted: Counted, random: np.random.Generator) -> Counted:
    """A machine without data, after the search has worked on the intact rows, if that helps."""
    if len(counted.machine.branches):
        return counted
    (intact, kept), labels = intact_rows(rows, counted.account), np.full(len(rows), -1)
    tables = likeliest_tables(intact, renumber(counted.account.states[kept]))
    fit = settle(refit(intact, lay_over(intact, tables, random), random, SILENT), random)
    labels[kept] = np.where(fit.sure, fit.states, -1)
    other = repaired(rows, labels, random)
    other = repaired(rows, other.account.sources, random)
    return other if other.length < counted.length else counted
