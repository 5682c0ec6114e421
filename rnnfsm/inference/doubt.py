"""How probable it is that each transition is wrong.

A transition can be taken often and still be in doubt: two targets may differ only on input words
that never happened to follow it. Only rows on which the state was already known count as evidence.
"""

import numpy as np

from rnnfsm.inference.fit import Fit
from rnnfsm.inference.rivals import initial_losses, miss_price, retarget_losses
from rnnfsm.inference.rows import Floats, Integers

ONE_ROW = 3.5  # nats


def rival_odds(fit: Fit) -> tuple[Integers, Floats]:
    """The cells with a target, and (cells, states): the odds on each other target, by the rows.

    In a noisy recording one row counts for at most `ONE_ROW`: where states differ so faintly,
    the noise could as well hide a state that is missing.
    """
    cells, losses = excess_losses(fit)
    if fit.flip > 0:
        losses *= min(1.0, ONE_ROW / miss_price(fit))
    others = np.arange(len(fit.tables)) != fit.tables.target.flat[cells][:, None]
    return cells, np.exp(np.minimum(-losses, 50)) * others


def transition_doubt(fit: Fit) -> Floats:
    """(states, inputs): the odds, by the rows alone, that a target or an output is another."""
    odds, (cells, rivals) = np.ones(fit.tables.target.size), rival_odds(fit)
    odds[cells] = rivals.sum(axis=1)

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


def excess_losses(fit: Fit) -> tuple[Integers, Floats]:
    """The cells with a target, and (cells, states): the nats lost with each in its place."""
    target = fit.tables.target
    cells, losses = retarget_losses(fit, fit.sure & (target.flat[fit.cells] >= 0))
    return cells, losses - losses[np.arange(len(cells)), target.flat[cells], None]
