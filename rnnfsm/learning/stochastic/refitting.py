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

MAX_BITS = 6  # of the inputs, up to which each is left out in turn
MISS_PRICE = 10  # predicted rows that a miss, or a state, must be worth
MAX_IDLE = 0.6  # share of rows like the one before; past it, lost rows could excuse any timer
ROUNDS, CLEAR_GAIN = 4, 50.0  # and the nats that one must gain for another to follow
MAX_ARCS = 20_000  # that damage is sought among


def candidates(rows: Rows, draft: Integers | None, random: np.random.Generator) -> list[Counted]:
    """The best account with damage, from state merging or the search's `draft`; and one without."""
    if draft is None:
        return [undamaged(rows, merged_labels(rows, steered=True))]
    if np.mean(rows.pairs[2][1:] == rows.pairs[2][:-1]) > MAX_IDLE:
        return [_most_predictive(rows)]
    starts = undamaged(rows, merged_labels(rows, steered=True)).account.states, draft
    small = [s for s in starts if renumber(s * len(rows) + rows.pairs[2]).max() < MAX_ARCS]
    found = sorted((repaired(rows, labels, random) for labels in small), key=lambda c: c.length)
    return [*found[:1], _most_predictive(rows)]


def _most_predictive(rows: Rows) -> Counted:
    """Data that comes in often goes with data that goes out, and then passes for control.

    So states are also merged by the inputs alone, and by those without each of their bits.
    """
    found = [undamaged(rows, merged_labels(rows, steered)) for steered in (True, False)]
    for bit in range(rows.bits.shape[1] if 1 < rows.bits.shape[1] <= MAX_BITS else 0):
        others = np.unique(np.delete(rows.bits, bit, axis=1), axis=0, return_inverse=True)[1]
        labels = merged_labels(replace(rows, inputs=others[rows.inputs]), steered=False)
        found.append(undamaged(rows, labels))

    def worth(counted: Counted) -> int:
        machine, account = counted.machine, counted.account
        predicted = np.count_nonzero(~machine.data[account.states, rows.inputs])
        misses = np.count_nonzero(account.events)
        return int(predicted - MISS_PRICE * (misses + len(machine.states)))

    return max(found, key=worth)


def extend(rows: Rows, early: Counted, random: np.random.Generator) -> tuple[Account, Counted]:
    """How all the rows fit a machine that was learned from the first ones, and its refit."""
    account = account_for(rows, early.machine, early.noise)
    if early.noise.drop:
        return account, _refined(rows, repaired(rows, account.sources, random), random)
    return account, _most_predictive(rows) if rows.width > 1 else undamaged(rows, account.sources)


def intact_rows(rows: Rows, account: Account) -> tuple[Rows, Integers]:
    """The rows that are left when the damaged ones are cut out, and their positions."""
    kept = np.flatnonzero(np.isin(account.events, (Event.none, Event.flip, Event.drop)))
    links = np.where(account.events == Event.drop, np.int8(GAP), rows.links)
    return replace(rows, links=links)[kept], kept


def _refined(rows: Rows, counted: Counted, random: np.random.Generator) -> Counted:
    """Let the search work with slips for the damage, again while it finds a better machine."""
    for _ in range(ROUNDS if counted.account.events.any() else 0):
        noise = counted.noise
        slippery = replace(rows, slip=(noise.drop + noise.misread + noise.repeat) / 2)
        tables = likeliest_tables(slippery, renumber(counted.account.states))
        fit = refit(slippery, lay_over(slippery, tables, random), random, SILENT)
        labels = settle(fit, random).states
        other = repaired(rows, repaired(rows, labels, random).account.sources, random)
        before = counted
        counted = min(counted, other, key=lambda c: (len(c.machine.branches) > 0, c.length))
        if abs(before.length - counted.length) < CLEAR_GAIN:
            break
    return counted
