"""Draw the state of every row from a sparse input-output hidden Markov model.

    P(y, s' | s, x) = emission[(x, y), s] · (edge[x, s, s'] + leak[x, s] · landing[x, s'])

The leak lets a path jump where no edge leads, which is how missing edges are found. A forward
pass filters, and a backward pass draws one path from the posterior; both cost O(states + edges
in use) a row.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from rnnfsm.learning.rows import FOLLOWS, Floats, Integers, Mask, Rows

BUFFER = 1 << 25  # beliefs held at once; longer recordings are filtered again from checkpoints
FAINT = 1e-4  # a state's lesser edges are skipped when they would carry less belief than this
SURE = 0.99

Beliefs = NDArray[np.float32]


class Model(NamedTuple):
    """Cells are numbered `input * states + state`."""

    emission: Floats  # (pairs, states)
    opening: Floats  # (3, states): the belief after each kind of link
    leak: Floats  # (cells,)
    landing: Floats  # (inputs, states)
    cell: Integers  # (edges,)
    target: Integers  # (edges,)
    weight: Floats  # (edges,)


class Path(NamedTuple):
    """One draw from the posterior."""

    states: Integers  # (rows,)
    sure: Mask  # (rows,): the rows before already show the state
    loss: float  # −log P(outputs | inputs)
    surprise: float  # −log P(states | inputs, outputs)


def draw_path(rows: Rows, model: Model, random: np.random.Generator) -> Path:
    """Filter forward, then sample backward."""
    size, cells = model.emission.shape[1], np.arange(len(model.leak) + 1)
    order = np.lexsort((-model.weight, model.cell))
    leaving = np.searchsorted(model.cell[order], cells), model.target[order], model.weight[order]
    source = model.cell % size
    arrival = model.cell - source + model.target
    order = np.argsort(arrival, kind="stable")
    entering = np.searchsorted(arrival[order], cells), source[order], model.weight[order]

    count, step = len(rows), BUFFER // size
    beliefs = np.empty((min(count, step), size), np.float32)
    leaked, sure = np.empty(count), np.empty(count, bool)
    data = rows.inputs, rows.links, model.leak, model.landing, beliefs, leaked

    def forward(first: int, belief: Floats) -> float:
        span = first, min(first + step, count)
        observed = rows.pairs[2], model.emission, model.opening
        return _forward(*span, *data, *leaving, *observed, belief, sure)

    belief, checkpoints, loss = model.opening[FOLLOWS].copy(), {}, 0.0
    for first in range(0, count, step):
        checkpoints[first] = belief.copy()
        loss += forward(first, belief)
    states, draws, surprise = np.empty(count, np.int64), random.random(count), 0.0
    for first, belief in reversed(checkpoints.items()):
        if first + step < count:
            forward(first, belief)
        surprise += _backward(first, min(first + step, count), *data, *entering, draws, states)
    return Path(states, sure, loss, surprise)


@njit(cache=True, fastmath=True)
def _forward(
    first: int, last: int, inputs: Integers, links: NDArray[np.int8], leak: Floats,
    landing: Floats, beliefs: Beliefs, leaked: Floats, offsets: Integers, targets: Integers,
    weights: Floats, pairs: Integers, emission: Floats, opening: Floats, ahead: Floats, sure: Mask,
) -> float:  # fmt: skip
    size, loss = len(ahead), 0.0
    for t in range(first, last):
        if links[t] != FOLLOWS:
            for s in range(size):
                ahead[s] = opening[links[t], s]
        belief, likelihood, arrivals = beliefs[t - first], emission[pairs[t]], landing[inputs[t]]
        base = inputs[t] * size
        leaks, edges = leak[base : base + size], offsets[base : base + size + 1]
        total = escaped = purity = 0.0
        for s in range(size):
            total += ahead[s] * likelihood[s]
            purity += ahead[s] * ahead[s]
        scale = 1.0 / total
        for s in range(size):
            belief[s] = ahead[s] * likelihood[s] * scale
            escaped += belief[s] * leaks[s]
        for s in range(size):
            ahead[s] = escaped * arrivals[s]
        for s in range(size):
            edge = edges[s]
            while edge < edges[s + 1]:
                flow = belief[s] * weights[edge]
                ahead[targets[edge]] += flow
                edge += 1
                if flow < FAINT:
                    break
        leaked[t], sure[t] = escaped, purity > SURE * SURE
        loss -= np.log(total)
    return loss


@njit(cache=True, fastmath=True)
def _backward(
    first: int, last: int, inputs: Integers, links: NDArray[np.int8], leak: Floats,
    landing: Floats, beliefs: Beliefs, leaked: Floats, offsets: Integers, sources: Integers,
    weights: Floats, draws: Floats, states: Integers,
) -> float:  # fmt: skip
    size, surprise = beliefs.shape[1], 0.0
    for t in range(last - 1, first - 1, -1):
        belief, base = beliefs[t - first], inputs[t] * size
        free = t + 1 == len(inputs) or links[t + 1] != FOLLOWS
        total = arrival = 1.0
        low = high = 0
        if not free:
            low, high = offsets[base + states[t + 1]], offsets[base + states[t + 1] + 1]
            arrival = landing[inputs[t], states[t + 1]]
            total = leaked[t] * arrival
            for edge in range(low, high):
                total += belief[sources[edge]] * weights[edge]
        left = draws[t] * total
        for choice in range(low, high + size):  # each edge, then a leak from each state
            if choice < high:
                state = sources[choice]
                left -= belief[state] * weights[choice]
            else:
                state = choice - high
                left -= belief[state] * (1.0 if free else leak[base + state] * arrival)
            if left < 0:
                break
        states[t] = state
        chance = 1.0 if free else leak[base + state] * arrival
        for edge in range(low, high):
            chance += weights[edge] * (sources[edge] == state)
        surprise -= np.log(belief[state] * chance / total + 1e-30)
    return surprise
