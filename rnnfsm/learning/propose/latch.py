"""Explain an undecided cell by a latch: a value that some earlier events set and others keep.

What a machine remembers may be set long before it shows, as a retained message is. Then no single
state is worth dividing, and every state on the way must be divided at once. The events that set
the latch are chosen greedily, by how well the latest of them predicts the cell's outcome.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from rnnfsm.inference.rows import FOLLOWS, Floats, Integers, Mask, Rows
from rnnfsm.learning.propose.tally import denoise, tally_outputs, tally_targets

VALUES = 3
READINGS = 400  # of each outcome, at most
EVENTS = 400  # of each kind, at most
RULES = 16


def latches(rows: Rows, labels: Integers, random: np.random.Generator) -> Iterator[Integers]:
    """For each undecided cell, large ones likelier first: a latch's value on every row."""
    doubts = [
        (tally.count[entry], tally.cell[entry], values, tally.value[entry])
        for tally, values in (
            (denoise(tally_outputs(rows, labels))[0], rows.outputs),
            (tally_targets(rows, labels), np.roll(labels, -1)),
        )
        for entry in np.flatnonzero(
            (tally.value != tally.commonest()[tally.state, tally.input]) & (tally.count > 2)
        )
    ]
    cells = rows.inputs * (labels.max() + 1) + labels
    kinds = cells, rows.inputs, labels, np.where(np.roll(rows.links, -1) == FOLLOWS, -1, 0)
    events = [at for kind in kinds for at in _occurrences(kind)]
    for _, cell, values, value in sorted(doubts, key=lambda d: random.exponential() / d[0]):
        yield _latch(np.flatnonzero(cells == cell), values == value, events, random)


def _occurrences(kind: Integers) -> list[Integers]:
    """The rows of each of the commonest values, after a −1 that stands for never."""
    order = np.argsort(kind, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(kind[order])) + 1)
    parts = sorted((at for at in parts if kind[at[0]] >= 0), key=len, reverse=True)
    return [np.append(-1, at) for at in parts[:EVENTS]]


def _latch(
    at: Integers, outcome: Mask, events: list[Integers], random: np.random.Generator
) -> Integers:
    """Until another event sets it, the latch holds the last outcome at the cell."""
    sets = np.full(len(outcome), -1)
    sets[at] = outcome[at]
    readings = np.concatenate(
        [random.permutation(at[outcome[at] == side])[:READINGS] for side in (False, True)]
    )
    sides = np.eye(2, dtype=np.float32)[outcome[readings].astype(int)]
    latest = np.array([times[np.searchsorted(times, readings) - 1] for times in events])
    since = np.append(-1, at)[np.searchsorted(at, readings)]
    held = np.maximum(sets[since], 0)
    for rule in range(RULES):
        joint = (np.eye(VALUES, dtype=np.float32)[held][:, :, None] * sides[:, None]).reshape(-1, 6)
        table = joint.sum(axis=0).reshape(VALUES, 2)
        moved = ((latest > since) @ joint).reshape(-1, 1, VALUES, 2)
        tables = table - moved + np.eye(VALUES)[:, :, None] * moved.sum(axis=2, keepdims=True)
        lengths = _length(tables)  # (events, values)
        event, value = np.unravel_index(lengths.argmin(), lengths.shape)
        if lengths.min() > _length(table) - np.log(len(events)) * (0.5 if rule else 1):
            break
        held = np.where(latest[event] > since, value, held)
        since = np.maximum(since, latest[event])
        times = events[event][1:]
        sets[times] = np.where(sets[times] < 0, value, sets[times])
    if _length(table) > _length(table.sum(axis=0, keepdims=True)) - 5:
        return np.zeros_like(sets)
    sets = np.append(0, sets[:-1])
    return sets[np.maximum.accumulate((sets >= 0) * np.arange(len(sets)))]


def _length(tables: np.ndarray) -> Floats:
    """Nats to write the outcomes, from counts (..., values, outcomes), by Jeffreys' prior."""
    counts = tables.astype(float)
    lengths = gammaln(counts.sum(axis=-1) + 1) - gammaln(counts + 0.5).sum(axis=-1) + np.log(np.pi)
    return lengths.sum(axis=-1)
