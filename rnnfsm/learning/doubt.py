"""How probable it is that each transition is wrong, and the likeliest target of those in doubt.

A transition can be taken often and still be in doubt: two targets may differ only on input words
that never happened to follow it. Only rows on which the state was already known count as evidence.
"""

from dataclasses import replace

import numpy as np

from rnnfsm.learning.fit import Fit, lay_over
from rnnfsm.learning.prior import log_prior
from rnnfsm.learning.rivals import initial_losses, miss_price, retarget_losses
from rnnfsm.learning.rows import Floats, Integers

SETTLED = 12.0  # nats by which a target leads when no prior could matter
ONE_ROW = 3.5  # nats
MOST_DOUBTFUL = 3000  # cells for which a prior is worked out, commonest first


def settle(fit: Fit, random: np.random.Generator) -> Fit:
    """Give each transition in doubt its most probable target."""
    for _ in range(2):
        cells, losses = _losses(fit)
        prior = _prior(fit, cells, losses, random)
        target = fit.tables.target.copy()
        current = np.arange(len(target)) == target.flat[cells][:, None]
        target.flat[cells] = (prior - losses + 1e-6 * current).argmax(axis=1)
        if np.array_equal(target, fit.tables.target):
            break
        trial = lay_over(fit.rows, replace(fit.tables, target=target), random)
        if trial.length > fit.length + SETTLED * np.count_nonzero(target != fit.tables.target):
            break
        fit = trial
    return fit


def transition_doubt(fit: Fit) -> Floats:
    """(states, inputs): the odds, by the rows alone, that a target or an output is another.

    In a noisy recording one row counts for at most `ONE_ROW`: where states differ so faintly,
    the noise could as well hide a state that is missing.
    """
    cells, losses = _losses(fit)
    if fit.flip > 0:
        losses *= min(1.0, ONE_ROW / miss_price(fit))
    odds = np.ones(fit.tables.target.size)
    odds[cells] = np.exp(np.minimum(-losses, 50)).sum(axis=1) - 1

    at, kinds = np.flatnonzero(fit.scored & fit.sure), len(fit.rows.output_names)
    hits = np.bincount(fit.cells[at], ~fit.misses[at], len(odds))
    at = at[fit.misses[at]]
    keys, counts = np.unique(fit.cells[at] * kinds + fit.rows.outputs[at], return_counts=True)
    rival = np.zeros(len(odds))
    np.maximum.at(rival, keys // kinds, counts)
    odds += (kinds - 1) * np.exp(np.minimum(miss_price(fit) * (rival - hits), 50))
    return odds.reshape(fit.tables.target.shape)


def initial_doubt(fit: Fit) -> float:
    """The odds that the episodes start in another state."""
    if fit.tables.initial is None:
        return 0.0
    losses = initial_losses(fit)
    return float(np.exp(np.minimum(losses[fit.tables.initial] - losses, 50)).sum() - 1)


def _losses(fit: Fit) -> tuple[Integers, Floats]:
    """The cells with a target, and (cells, states): the nats lost with each in its place."""
    target = fit.tables.target
    cells, losses = retarget_losses(fit, fit.sure & (target.flat[fit.cells] >= 0))
    return cells, losses - losses[np.arange(len(cells)), target.flat[cells], None]


def _prior(fit: Fit, cells: Integers, losses: Floats, random: np.random.Generator) -> Floats:
    """(cells, states): the log prior of each target where it could matter, and 0 elsewhere."""
    tables, rivals = fit.tables, (losses < SETTLED).sum(axis=1) - 1
    trusted = cells[(losses < 2).sum(axis=1) == 1]
    settled = np.full_like(tables.target, -1)
    settled.flat[trusted] = tables.target.flat[trusted]
    order = np.argsort(-np.bincount(fit.cells)[cells], kind="stable")
    open_ = order[rivals[order] > 0][:MOST_DOUBTFUL]
    prior = np.zeros_like(losses)
    prior[open_] = log_prior(settled, tables.output, fit.rows.bits, cells[open_], random)
    return prior
