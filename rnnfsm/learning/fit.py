"""A deterministic machine laid over the rows, and the length of the description that it gives.

    length = nats to write the tables + −log P(outputs | inputs, tables)

Each output is wrong with probability `flip`. On each row the state may also jump anywhere with
probability `JUMP`, so that one wrong edge costs a jump and not the rest of the recording.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaln

from rnnfsm.learning.rows import FOLLOWS, START, Floats, Integers, Mask, Rows
from rnnfsm.learning.sampler import Model, draw_path
from rnnfsm.learning.tally import tally_outputs, tally_targets
from rnnfsm.machine.mealy import UNDEFINED
from rnnlab.symbols import UNKNOWN

JUMP = 1e-8
MAX_FLIP = 0.2  # a machine that misses more often explains nothing
STATE_PRICE = 3.0  # nats, against the many ways to fit noise with one more state


@dataclass(frozen=True, eq=False)
class Tables:
    """Unlike a `Machine`, a cell may know its output and not its target, or the reverse."""

    target: Integers  # (states, inputs), or UNDEFINED
    output: Integers  # (states, inputs), or UNDEFINED
    initial: int | None
    flip: float

    def __len__(self) -> int:
        return len(self.target)

    @cached_property
    def lengths(self) -> Floats:
        """(states,): the nats that each state's part of the tables takes."""
        loops = self.target == np.arange(len(self))[:, None]
        targets = _code(np.where(loops, len(self), self.target), len(self) + 1)
        naming = np.log(np.arange(len(self)) + 1)  # any of the S! numberings would do
        return targets + _code(self.output, int(self.output.max()) + 2) - naming + STATE_PRICE


@dataclass(frozen=True, eq=False)
class Fit:
    """Tables, and the path through them that the rows took."""

    rows: Rows
    tables: Tables
    states: Integers  # (rows,)
    sure: Mask  # (rows,): the rows before already show the state
    length: float

    @cached_property
    def cells(self) -> Integers:
        """(rows,): the transition taken, as `state * inputs + input`."""
        return self.states * self.rows.width + self.rows.inputs

    @cached_property
    def predicted(self) -> Integers:
        """(rows,): the machine's output, or UNDEFINED."""
        return self.tables.output.ravel()[self.cells]

    @cached_property
    def scored(self) -> Mask:
        """(rows,): there is both a recorded and a predicted output."""
        return (self.rows.outputs != UNKNOWN) & (self.predicted != UNDEFINED)

    @cached_property
    def misses(self) -> Mask:
        """(rows,): the two differ."""
        return self.scored & (self.predicted != self.rows.outputs)

    @cached_property
    def flip(self) -> float:
        """The share of the outputs after start-up that are missed."""
        settled = self.rows.settled
        return float((self.misses & settled).sum() / max((self.scored & settled).sum(), 1))

    @cached_property
    def jumps(self) -> Mask:
        """(rows,): the state is not the one that the row before leads to."""
        expected = np.roll(self.tables.target.ravel()[self.cells], 1)
        expected[self.rows.links != FOLLOWS] = UNDEFINED
        if self.tables.initial is not None:
            expected[self.rows.links == START] = self.tables.initial
        return (expected != UNDEFINED) & (expected != self.states)


def harden(rows: Rows, labels: Integers) -> Tables:
    """The commonest output and target of each cell, with the most visited state first."""
    visits = np.bincount(labels)
    labels = np.argsort(np.argsort(-visits, kind="stable"))[labels]
    output, target = (
        tally_outputs(rows, labels).commonest(),
        tally_targets(rows, labels).commonest(),
    )
    starts, at = labels[rows.links == START], rows.known
    initial = int(np.bincount(starts).argmax()) if rows.reset and len(starts) else None
    misses = np.count_nonzero(output[labels[at], rows.inputs[at]] != rows.outputs[at])
    return Tables(target, output, initial, (misses + 0.5) / (len(at) + 1))


def lay_over(rows: Rows, tables: Tables, random: np.random.Generator) -> Fit:
    """Follow the rows through the tables."""
    size, kinds = len(tables), len(rows.output_names)
    pair_input, pair_output, _ = rows.pairs
    predicted, seen = tables.output.T[pair_input], pair_output[:, None]
    emission = np.where(predicted == seen, 1 - tables.flip, tables.flip / max(kinds - 1, 1))
    emission[predicted == UNDEFINED] = 1 / kinds
    emission[pair_output == UNKNOWN] = 1.0
    opening = np.full((3, size), 1 / size)
    if tables.initial is not None:
        opening[START] *= JUMP
        opening[START, tables.initial] += 1 - JUMP
    target = tables.target.T.ravel()
    cell = np.flatnonzero(target != UNDEFINED)
    leak, landing = np.where(target == UNDEFINED, 1.0, JUMP), np.full((rows.width, size), 1 / size)
    weight = np.full(len(cell), 1 - JUMP)
    model = Model(
        np.ascontiguousarray(emission), opening, leak, landing, cell, target[cell], weight
    )
    path = draw_path(rows, model, random)
    # A cell without a target leads anywhere once; after that, it jumps like any other.
    taken = np.bincount((rows.inputs * size + path.states)[rows.linked], minlength=len(target))
    reused = np.maximum(taken[target == UNDEFINED] - 1, 0).sum()
    length = path.loss + tables.lengths.sum() - reused * np.log(JUMP)
    return Fit(rows, tables, path.states, path.sure, float(length))


def _code(table: Integers, kinds: int) -> Floats:
    """(states,): nats to write each line, guessing a cell from those above it and to its left.

    A line that is nearly a copy of an earlier one may be written as its differences instead.
    """
    state, symbol = np.nonzero(table != UNDEFINED)
    value = table[state, symbol]
    overall = (_earlier(value) + 1) / (np.arange(len(value)) + kinds)
    guesses = [
        (_earlier(group * kinds + value) + overall) / (_earlier(group) + 1)
        for group in (state, symbol)
    ]
    options = np.zeros((3, *table.shape))
    for option, part in zip(options, (0.05, 0.5, 0.95), strict=True):
        guess = part * guesses[0] + (1 - part) * guesses[1]
        option[state, symbol] = -np.log(0.95 * guess + 0.05 * overall)
    costs = options[options.sum(axis=2).argmin(axis=0), np.arange(len(table))]
    lengths, cells = costs.sum(axis=1) + np.log(3), (table != UNDEFINED).sum(axis=1)
    for line in range(1, len(table)):
        differ = (table[:line] != table[line]) & (table[line] != UNDEFINED)
        changes = differ.sum(axis=1)
        copies = differ @ costs[line] - betaln(changes + 0.5, cells[line] - changes + 0.5)
        lengths[line] = min(lengths[line], copies.min() + np.log(np.pi * line))
    return lengths


def _earlier(keys: Integers) -> Integers:
    """How many times each key has already occurred."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty_like(order)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts
