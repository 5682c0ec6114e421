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
PRIOR_LIMIT = 4.5  # nats: the most that the rest of the machine may count against a rival
MOST_DOUBTFUL = 3000  # cells for which a prior is worked out, commonest first


def settle(fit: Fit, random: np.random.Generator) -> Fit:
    """Give each transition in doubt its most probable target."""
    for _ in range(2):
        cells, losses, prior = _evidence(fit, random)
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


def transition_doubt(fit: Fit, random: np.random.Generator) -> Floats:
    """(states, inputs): the odds that a transition's target or output is another."""
    cells, losses, prior = _evidence(fit, random)
    own = np.arange(len(cells)), fit.tables.target.flat[cells]
    scores = np.maximum(prior - prior[own][:, None], -PRIOR_LIMIT) - losses + losses[own][:, None]
    odds = np.ones(fit.tables.target.size)
    odds[cells] = np.exp(np.minimum(scores, 50)).sum(axis=1) - 1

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


def _evidence(fit: Fit, random: np.random.Generator) -> tuple[Integers, Floats, Floats]:
    """The cells with a target, the nats lost with each rival, and each rival's log prior."""
    tables = fit.tables
    cells, losses = retarget_losses(fit, fit.sure & (tables.target.flat[fit.cells] >= 0))
    own = losses[np.arange(len(cells)), tables.target.flat[cells]][:, None]
    rivals = (losses < own + SETTLED).sum(axis=1) - 1
    trusted = cells[(losses < own + 2).sum(axis=1) == 1]
    settled = np.full_like(tables.target, -1)
    settled.flat[trusted] = tables.target.flat[trusted]
    order = np.argsort(-np.bincount(fit.cells)[cells], kind="stable")
    open_ = order[rivals[order] > 0][:MOST_DOUBTFUL]
    prior = np.zeros_like(losses)
    prior[open_] = log_prior(settled, tables.output, fit.rows.bits, cells[open_], random)
    return cells, losses, prior
