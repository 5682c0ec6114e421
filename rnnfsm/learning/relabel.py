"""Stochastic expectation-maximisation: count under the labels, then draw the labels again."""

from collections.abc import Sequence

import numpy as np

from rnnfsm.learning.rows import START, Floats, Integers, Rows, renumber
from rnnfsm.learning.sampler import Model, draw_path
from rnnfsm.learning.tally import Tally, denoise, output_length, tally_outputs, tally_targets
from rnnlab.symbols import UNKNOWN


def relabel(
    rows: Rows, labels: Integers, sharpness: Sequence[float], random: np.random.Generator
) -> tuple[Integers, float]:
    """New labels, and the description length −log P(outputs, labels) + log q(labels), in nats.

    There is a sweep for each power in `sharpness`, to which transition probabilities are raised.
    `labels` may cover only the first rows; the result covers all.
    """
    for power in sharpness:
        counted = rows if len(labels) == len(rows) else rows.head(len(labels))
        path = draw_path(rows, _model(counted, labels, rows, power), random)
        labels = renumber(path.states)
    outputs, targets = denoise(tally_outputs(rows, labels)), tally_targets(rows, labels)
    starts = np.bincount(labels[rows.links == START]) + 1e-9
    length = output_length(*outputs) + targets.length(targets.concentration)
    return labels, length - float(starts @ np.log(starts / starts.sum())) - path.surprise


def _model(counted: Rows, labels: Integers, rows: Rows, power: float) -> Model:
    targets = tally_targets(counted, labels)
    cell, target, weight, leak = targets.predictive(power)
    occupancy = np.bincount(labels) / len(labels)
    opened = np.bincount(labels[counted.links == START], minlength=len(occupancy))
    starts = np.maximum(opened - 1, 0) + occupancy
    opening = np.stack([occupancy, occupancy, starts / starts.sum()])
    emission = _emission(*denoise(tally_outputs(counted, labels)), rows)
    return Model(emission, opening, leak, targets.base, cell, target, weight)


def _emission(outputs: Tally, flip: float, rows: Rows) -> Floats:
    """(pairs, states): the probability of each pair's output, given its input."""
    size, width, kinds = outputs.shape
    pair_input, pair_output, _ = rows.pairs
    cell, value, kept, left = outputs.predictive()
    table = left.reshape(width, size)[pair_input] * outputs.base[pair_input, pair_output, None]
    keys, wanted = pair_input * (kinds + 1) + pair_output, cell // size * (kinds + 1) + value
    pair = np.searchsorted(keys, wanted) % len(keys)
    np.add.at(table, (pair, cell % size), kept * (keys[pair] == wanted))
    table = table * (1 - flip) + (1 - table) * flip / max(kinds - 1, 1)
    table[pair_output == UNKNOWN] = 1.0
    return table
