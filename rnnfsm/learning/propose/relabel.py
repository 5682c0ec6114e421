"""Stochastic expectation-maximisation: count under the labels, then draw the labels again."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from rnnfsm.inference.filter import Model, run_filter
from rnnfsm.inference.noise import Noise
from rnnfsm.inference.rows import FOLLOWS, START, Floats, Integers, Rows, renumber
from rnnfsm.learning.propose.tally import (
    Tally,
    denoise,
    output_length,
    tally_outputs,
    tally_targets,
)
from rnnlab.symbols import UNKNOWN

BEAM = 0.03
HISTORY = 12  # rows


def history_labels(rows: Rows, count: int) -> Integers:
    """A start: sort the rows by what came just before them, and cut them into `count` classes."""
    past = np.zeros(len(rows))  # the earlier rows as the digits of a fraction, the latest first
    digits = renumber((rows.outputs + 1) * rows.width + rows.inputs) + 1
    for _ in range(HISTORY):
        past = np.roll((digits + past) / (digits.max() + 1), 1) * (rows.links == FOLLOWS)
    cuts = np.linspace(0, 1, min(count, rows.max_states), endpoint=False)[1:]
    return renumber(np.searchsorted(np.quantile(past, cuts), past))


def relabel(
    rows: Rows, labels: Integers, sharpness: Sequence[float], random: np.random.Generator
) -> tuple[Integers, float]:
    """New labels, and the description length −log P(outputs, labels) + log q(labels), in nats.

    There is a sweep for each power in `sharpness`, to which transition probabilities are raised.
    `q` is the posterior from which the last sweep drew.
    """
    for power in sharpness:
        model = _model(rows, labels, power)
        found = run_filter(model, rows.pairs[2], rows.inputs, rows.links, random)
        labels = renumber(found.states)
    drawn = np.log(_chances(rows, model, found.states) / found.likelihood).sum()
    outputs, targets = denoise(tally_outputs(rows, labels)), tally_targets(rows, labels)
    starts = np.bincount(labels[rows.links == START]) + 1e-9
    length = output_length(*outputs) + targets.length(targets.concentration)
    return labels, float(length - starts @ np.log(starts / starts.sum()) + drawn)


def _chances(rows: Rows, model: Model, states: Integers) -> Floats:
    """(rows,): the probability of each row's state and output, given the state before."""
    size, at = model.opening.shape[1], rows.linked
    edges = csr_array((model.weight, (model.cell, model.target)), (len(model.leak), size))
    cells, targets = rows.inputs[at] * size + states[at], states[at + 1]
    chances = model.opening[rows.links, states]
    chances[at + 1] = model.leak[cells] * model.landing[rows.inputs[at], targets]
    if len(at):
        chances[at + 1] += edges[cells, targets]
    return chances * model.emission[rows.pairs[2], states]


def _model(rows: Rows, labels: Integers, power: float) -> Model:
    targets = tally_targets(rows, labels)
    cell, target, weight, leak = targets.predictive(power)
    occupancy = np.bincount(labels) / len(labels)
    opened = np.bincount(labels[rows.links == START], minlength=len(occupancy))
    starts = np.maximum(opened - 1, 0) + occupancy
    opening = np.stack([occupancy, occupancy, starts / starts.sum()])
    emission = _emission(*denoise(tally_outputs(rows, labels)), rows)
    return Model(emission, opening, leak, targets.base, cell, target, weight, BEAM)


def _emission(outputs: Tally, flip: float, rows: Rows) -> Floats:
    """(pairs, states): the probability of each pair's output, given its input."""
    size, width, kinds = outputs.shape
    pair_input, pair_output, _ = rows.pairs
    cell, value, kept, left = outputs.predictive()
    table = left.reshape(width, size)[pair_input] * outputs.base[pair_input, pair_output, None]
    keys, wanted = pair_input * (kinds + 1) + pair_output, cell // size * (kinds + 1) + value
    pair = np.searchsorted(keys, wanted) % len(keys)
    np.add.at(table, (pair, cell % size), kept * (keys[pair] == wanted))
    table = Noise(flip, kinds).emission(table)
    table[pair_output == UNKNOWN] = 1.0
    return table
