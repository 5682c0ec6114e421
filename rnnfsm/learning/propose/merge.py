"""Pool the states that behave alike: Moore's minimisation, with statistics in place of equality.

States are grouped by their outputs, then by their outputs and the groups of their next states,
and so on until the number of groups stops growing. Starting from one group lets whole copies of
a cycle fall together, which merging a pair at a time cannot do.
"""

from math import lgamma
from typing import Any

import numpy as np

from rnnfsm.inference.rows import Floats, Integers, Rows, renumber
from rnnfsm.learning.propose.tally import Tally, denoise, tally_outputs
from rnnlab.compiled import kernel


def merge(rows: Rows, labels: Integers, trust: float = 1.0) -> Integers:
    """The labels, with alike states under one name. Each row counts as `trust` rows."""
    outputs, at = denoise(tally_outputs(rows, labels))[0], rows.linked
    order = np.argsort(-np.bincount(labels), kind="stable")
    size = len(order)
    groups = np.zeros(size, np.int64)
    while True:
        shape = size, rows.width, int(groups.max()) + 1
        targets = Tally.of(labels[at], rows.inputs[at], groups[labels[at + 1]], *shape)
        finer = _group(outputs, targets, order, trust)
        if finer.max() <= groups.max():
            return finer[labels]
        groups = finer


def _group(outputs: Tally, targets: Tally, order: Integers, trust: float) -> Integers:
    """List each state's counts as terms of the Dirichlet-multinomial, and assign the states."""
    parts, first = [], 0
    for tally in outputs, targets:
        weight, cells = tally.concentration, np.flatnonzero(tally.total)
        entries = renumber(tally.input * tally.shape[2] + tally.value)
        prior = weight * tally.blend[1]
        parts.append(
            (tally.state, first + entries, trust * tally.count, prior, np.ones(len(prior)))
        )
        first += int(entries.max(initial=0)) + 1
        inputs, states = np.divmod(cells, len(order))
        ones = np.ones(len(cells))
        parts.append((states, first + inputs, trust * tally.total[cells], weight * ones, -ones))
        first += tally.shape[1]
    state, *terms = (np.concatenate(column) for column in zip(*parts, strict=True))
    by_state = np.argsort(state, kind="stable")
    offsets = np.searchsorted(state[by_state], np.arange(len(order) + 1))
    pooled, groups = np.zeros((first, len(order))), np.empty(len(order), np.int64)
    _assign(order, offsets, tuple(term[by_state] for term in terms), pooled, groups)
    return groups


@kernel()
def _assign(
    order: Integers, offsets: Integers, terms: Any, pooled: Floats, groups: Integers
) -> None:
    """Each state in turn joins the group that predicts its counts best, or opens a new one."""
    features, counts, priors, signs = terms
    gains, opened = np.zeros(len(order)), 0
    for state in order:
        for group in range(opened):
            gains[group] = 0.0
        for term in range(offsets[state], offsets[state + 1]):
            count, prior = counts[term], priors[term]
            alone = lgamma(count + prior) - lgamma(prior)
            for group in range(opened):
                seen = pooled[features[term], group]
                if seen > 0:
                    together = lgamma(seen + count + prior) - lgamma(seen + prior)
                    gains[group] += signs[term] * (together - alone)
        best, most = opened, -1e-9
        for group in range(opened):
            if gains[group] > most:
                best, most = group, gains[group]
        groups[state], opened = best, max(opened, best + 1)
        for term in range(offsets[state], offsets[state + 1]):
            pooled[features[term], best] += counts[term]
