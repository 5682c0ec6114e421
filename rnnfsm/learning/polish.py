"""Local search over deterministic machines. A move stands only if the description gets shorter."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from rnnfsm.learning.fit import Fit, Tables, harden, lay_over
from rnnfsm.learning.rivals import replacement_losses, retarget_losses
from rnnfsm.learning.rows import Floats, Integers, renumber

GAIN = 0.5  # nats that a move must save
ROUNDS = 20


def polish(fit: Fit, random: np.random.Generator) -> Fit:
    """The machine nearest to `fit` that no recount, new target or merge improves."""
    for _ in range(ROUNDS):
        moves = chain(_retargets(fit), _recounts(fit), _merges(fit))
        trials = (lay_over(fit.rows, tables, random) for tables in moves)
        better = next((trial for trial in trials if trial.length < fit.length - GAIN), None)
        if better is None:
            break
        fit = better
    return fit


def _recounts(fit: Fit) -> Iterator[Tables]:
    tables, old = harden(fit.rows, renumber(fit.states)), fit.tables
    same = np.array_equal(tables.target, old.target) and np.array_equal(tables.output, old.output)
    if not (same and tables.flip == old.flip):
        yield tables


def _retargets(fit: Fit) -> Iterator[Tables]:
    cells, losses = retarget_losses(fit, np.ones(len(fit.rows), bool))
    old = fit.tables.target.ravel()
    losses -= np.log(_target_prior(fit.tables, cells))
    gains = losses[np.arange(len(cells)), old[cells]] - losses.min(axis=1)
    for chosen in _batches(np.argsort(-gains)[: np.count_nonzero(gains > GAIN)]):
        target = old.copy()
        target[cells[chosen]] = losses[chosen].argmin(axis=1)
        yield replace(fit.tables, target=target.reshape(len(fit.tables), -1))


def _merges(fit: Fit) -> Iterator[Tables]:
    gains = fit.tables.lengths[:, None] - replacement_losses(fit)
    gains[np.triu_indices(len(gains))] = 0  # a state gives way only to a more visited one
    heir, gain = gains.argmax(axis=1), gains.max(axis=1)
    for chosen in _batches(np.argsort(-gain)[: np.count_nonzero(gain > GAIN)]):
        names = np.arange(len(gains))
        for state in np.sort(chosen):
            names[state] = names[heir[state]]
        yield harden(fit.rows, renumber(names[fit.states]))


def _batches(moves: Integers) -> Iterator[Integers]:
    """All the moves, best first; then ever fewer; then the next best alone."""
    count = len(moves)
    while count:
        yield moves[:count]
        count = 0 if count == 1 else max(count // 4, 1)
    yield from moves[1:3, None]


def _target_prior(tables: Tables, cells: Integers) -> Floats:
    """(cells, states): a target is likelier if other cells of its state or input have it too."""
    size, width = tables.target.shape
    state, symbol = np.divmod(cells, width)
    target, each = tables.target[state, symbol], np.arange(len(cells))
    value = np.where(target == state, size, target) % (size + 1)  # a loop is a value of its own
    prior = np.full((len(cells), size + 1), 1 / size)
    for group in state, symbol:
        counts = np.zeros((max(size, width), size + 1))
        np.add.at(counts, (group, value), 1)
        others = counts[group]
        others[each, value] -= 1
        prior += others / (others.sum(axis=1, keepdims=True) + 1)
    prior[each, state] = prior[:, size]
    return prior[:, :size]
