"""A machine with counts laid over a damaged recording: which arc each row took, and what befell it.

Here a state draws its input too, with the frequencies of its arcs. That is what shows a lost row:
the next command is one that the client gives only a step later. Every way in which a state could
have made a row becomes one edge of the filter.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from rnnfsm.inference.filter import LEAK, Model, run_filter
from rnnfsm.inference.noise import Noise
from rnnfsm.inference.rows import FOLLOWS, START, Floats, Integers, Rows, sums
from rnnfsm.machine.mealy import Machine
from rnnlab.symbols import UNKNOWN

BEAM = 1e-5


class Event(IntEnum):
    """What befell a row. The names are those of the rates in `Noise`."""

    none = 0
    flip = 1
    misread = 2
    drop = 3
    repeat = 4
    slip = 5


class Account(NamedTuple):
    """How the rows came about. Each array is (rows,)."""

    states: Integers  # before the row, and after any that was lost
    sources: Integers  # before any that was lost
    arcs: Integers  # positions in the machine's, or −1 for a repeat or a slip
    events: Integers
    loss: float  # −log P(inputs, outputs)


def account_for(
    rows: Rows,
    machine: Machine,
    noise: Noise,
    random: np.random.Generator | None = None,
) -> Account:
    """Follow the rows through a machine that has their symbols."""
    size, (pair_input, _, pairs) = len(machine.states), rows.pairs
    kinds = len(pair_input)
    source, pair, target, chance, via, arc, event = _edges(rows, machine, noise)
    if noise.repeat:  # a row that equals the one before has the same edges and one more
        state, again = np.divmod(np.arange(size * kinds), kinds)
        extra = state, again + kinds, state, noise.repeat, state, -1, Event.repeat
        doubled = source, pair + kinds, target, chance, via, arc, event
        parts = (source, pair, *doubled[2:]), doubled, np.broadcast_arrays(*extra)
        source, pair, target, chance, via, arc, event = map(
            np.concatenate, zip(*parts, strict=True)
        )
        pairs = pairs + kinds * ((pairs == np.roll(pairs, 1)) & ~rows.begins)

    cell, keys = pair * size + source, kinds * (1 + bool(noise.repeat)) + 1
    emission = sums(cell, chance, keys * size) + noise.slip / kinds
    emission[-size:] = 1.0  # a blank row after each episode lets its last row take an edge
    opening = np.full((3, size), 1 / size)
    if machine.initial is not None:
        opening[START] = noise.slip / size + (np.arange(size) == machine.initial)
    leak, edges = noise.slip / kinds / emission, (cell, target, chance / emission[cell])
    model = Model(emission.reshape(keys, size), opening, leak, opening[[0] * keys], *edges, BEAM)
    ends = np.append(np.flatnonzero(rows.begins)[1:], len(rows))
    seen, links = np.insert(pairs, ends, keys - 1), np.insert(rows.links, ends, FOLLOWS)
    found, real = run_filter(model, seen, seen, links, random), seen != keys - 1
    edge = found.edges[real]
    states = np.where(edge == LEAK, found.states[real], via[edge])
    taken, befell = np.append(arc, -1)[edge], np.append(event, Event.slip)[edge]
    loss = float(-np.log(found.likelihood[real]).sum())
    return Account(states, found.states[real], taken, befell, loss)


def imitations(rows: Rows, machine: Machine, noise: Noise) -> Floats:
    """(states, pairs): how often damage alone should make each pair seem to leave each state."""
    source, pair, target, chance, _, arc, event = _edges(rows, machine, noise)
    (state, *_, count), kinds = machine.arcs.T, len(rows.pairs[0])
    size, intact = len(machine.states) * kinds, event == Event.none
    visits = sums(state, count, len(machine.states))[source]
    copies = sums(target * kinds + pair, noise.repeat * count[arc] * intact, size)
    return (copies + sums(source * kinds + pair, visits * chance * ~intact, size)).reshape(
        -1, kinds
    )


def _edges(rows: Rows, machine: Machine, noise: Noise) -> list[np.ndarray]:
    """Of each edge: source, pair, target and chance; its arc's state, its arc, and its event."""
    (state, letter, target, output, count), (inputs, outputs, _) = machine.arcs.T, rows.pairs
    size, damage = len(machine.states), noise.flip + noise.misread + noise.drop + noise.repeat
    chance = (count + 0.01) / sums(state, count + 0.01)[state] * (1 - damage)

    def matches(ours: Integers, theirs: Integers) -> tuple[Integers, ...]:
        """The arcs and the pairs that agree in something."""
        shape = max(ours.max(), theirs.max()) + 1
        left, right = (
            csr_array((np.ones(len(v)), (np.arange(len(v)), v)), (len(v), shape))
            for v in (ours, theirs)
        )
        return tuple(index.astype(np.int64) for index in (left @ right.T).nonzero())

    arc, pair = matches(letter, inputs)
    clean = (output[arc] == outputs[pair]) | (outputs[pair] == UNKNOWN)
    intact = arc[clean], pair[clean]
    ways: list[tuple[Any, ...]] = [(state[intact[0]], *intact, 1.0, Event.none)]
    if noise.flip:
        flip = noise.emission(np.zeros(1))
        ways.append((state[arc[~clean]], arc[~clean], pair[~clean], flip, Event.flip))
    if noise.misread:
        arc, pair = matches(output + 1, outputs + 1)
        arc, pair = (side[letter[arc] != inputs[pair]] for side in (arc, pair))
        ways.append((state[arc], arc, pair, noise.misread / max(rows.width - 1, 1), Event.misread))
    if noise.drop:
        step = csr_array((chance, (state, target)), (size, size)).tocoo()
        lost, then = matches(step.col, state[intact[0]])
        rate = noise.drop * step.data[lost]
        ways.append((step.row[lost], intact[0][then], intact[1][then], rate, Event.drop))
    parts = zip(*(np.broadcast_arrays(*way) for way in ways), strict=True)
    source, arc, pair, rate, event = map(np.concatenate, parts)
    return [source, pair, target[arc], chance[arc] * rate, state[arc], arc, event]
