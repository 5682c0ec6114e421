"""Draw the state of every row from a sparse input-output hidden Markov model.

    P(y, s' | s, x) = emission[(x, y), s] · (edge[x, s, s'] + leak[x, s] · landing[x, s'])

The leak lets a path jump where no edge leads, which is how missing edges are found. A forward
pass filters, and a backward pass draws one path from the posterior; both cost O(states + edges
in use) a row.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnnfsm.learning.rows import FOLLOWS, Floats, Integers, Mask, Rows
from rnnlab.compiled import kernel

BUFFER = 1 << 25  # beliefs held at once; longer recordings are filtered again from checkpoints
FAINT = 1e-4  # a state's lesser edges are skipped when they would carry less belief than this
SURE = 0.99
ROUNDING = 1 - 1e-9  # keeps a draw from falling past the last choice

_Data = tuple[Integers, NDArray[np.int8], Integers]  # inputs, links, pairs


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


class _Edges(NamedTuple):
    """The edges of cell `c` are at `offsets[c]:offsets[c + 1]`."""

    offsets: Integers
    states: Integers  # at their other ends
    weights: Floats


class _Filter(NamedTuple):
    """What the forward pass leaves for the backward one."""

    beliefs: NDArray[np.float32]  # (rows of one part, states): after each row's output
    leaked: Floats  # (rows,): the belief that left by no edge
    sure: Mask


def draw_path(rows: Rows, model: Model, random: np.random.Generator) -> Path:
    """Filter forward, then sample backward."""
    size, cells = model.emission.shape[1], np.arange(len(model.leak) + 1)
    source = model.cell % size

    def edges(cell: Integers, other: Integers) -> _Edges:
        order = np.lexsort((-model.weight, cell))
        return _Edges(np.searchsorted(cell[order], cells), other[order], model.weight[order])

    leaving = edges(model.cell, model.target)
    entering = edges(model.cell - source + model.target, source)
    count, step = len(rows), BUFFER // size
    beliefs = np.empty((min(count, step), size), np.float32)
    work = _Filter(beliefs, np.empty(count), np.empty(count, bool))
    data = rows.inputs, rows.links, rows.pairs[2]
    parts = [(first, min(first + step, count)) for first in range(0, count, step)]

    belief, checkpoints, loss = model.opening[FOLLOWS].copy(), [], 0.0
    for part in parts:
        checkpoints.append(belief.copy())
        loss += _forward(part, data, model, leaving, work, belief)
    states, draws, surprise = np.empty(count, np.int64), random.random(count), 0.0
    for part, belief in zip(parts[::-1], checkpoints[::-1], strict=True):
        if part != parts[-1]:
            _forward(part, data, model, leaving, work, belief)
        surprise += _backward(part, data, model, entering, work, draws, states)
    return Path(states, work.sure, loss, surprise)


@kernel(fastmath=True, error_model="numpy")
def _forward(
    part: tuple[int, int], data: _Data, model: Model, leaving: _Edges, work: _Filter, ahead: Floats
) -> float:
    """`ahead` is the belief before the part's first row, and becomes that after its last."""
    inputs, links, pairs = data
    offsets, targets, weights = leaving
    beliefs, leaked, sure = work
    emission, opening, leak, landing = model.emission, model.opening, model.leak, model.landing
    size, loss = len(ahead), 0.0
    for t in range(part[0], part[1]):
        if links[t] != FOLLOWS:
            for s in range(size):
                ahead[s] = opening[links[t], s]
        belief, likelihood, arrivals = beliefs[t - part[0]], emission[pairs[t]], landing[inputs[t]]
        base = inputs[t] * size
        leaks, edges = leak[base : base + size], offsets[base : base + size + 1]
        total = escaped = purity = 0.0
        for s in range(size):
            total += ahead[s] * likelihood[s]
            purity += ahead[s] * ahead[s]
        for s in range(size):
            belief[s] = ahead[s] * likelihood[s] / total
            escaped += belief[s] * leaks[s]
        for s in range(size):
            ahead[s] = escaped * arrivals[s]
        for s in range(size):
            for edge in range(edges[s], edges[s + 1]):
                flow = belief[s] * weights[edge]
                ahead[targets[edge]] += flow
                if flow < FAINT:
                    break
        leaked[t], sure[t] = escaped, purity > SURE * SURE
        loss -= np.log(total)
    return loss


@kernel(fastmath=True, error_model="numpy")
def _backward(
    part: tuple[int, int],
    data: _Data,
    model: Model,
    entering: _Edges,
    work: _Filter,
    draws: Floats,
    states: Integers,
) -> float:
    """Draw the part's `states`, given the state after it."""
    inputs, links, _ = data
    offsets, sources, weights = entering
    beliefs, leaked, _ = work
    leak, landing, size, surprise = model.leak, model.landing, beliefs.shape[1], 0.0
    for t in range(part[1] - 1, part[0] - 1, -1):
        belief, base = beliefs[t - part[0]], inputs[t] * size
        free = t + 1 == len(inputs) or links[t + 1] != FOLLOWS
        total = arrival = 1.0
        low = high = 0
        if not free:
            low, high = offsets[base + states[t + 1]], offsets[base + states[t + 1] + 1]
            arrival = landing[inputs[t], states[t + 1]]
            total = leaked[t] * arrival
            for edge in range(low, high):
                total += belief[sources[edge]] * weights[edge]
        left = draws[t] * total * ROUNDING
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
