"""Networks on a test sequence, and how well they imitate the true machine there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from rnnfsm.nn.elman import ElmanNetwork
from rnnfsm.nn.loss import AutocorrelationLoss
from rnnfsm.paper.training import random_inputs

SETTLING = 50  # rows that are dropped while a network forgets its random start
DIRECTIONS = 90  # of the lines tried, over half a turn


@dataclass(frozen=True, eq=False)
class Response:
    """What the networks do on one input sequence."""

    outputs: NDArray[np.float32]  # (starts, rows)
    states: NDArray[np.float32]  # (starts, rows, units): before each input


@dataclass(frozen=True, eq=False)
class Score:
    """For each start, two shares of the test rows."""

    outputs: NDArray[np.float64]  # the output, rounded, is the machine's
    separation: NDArray[np.float64]  # the best straight line tells the machine's state


@torch.no_grad()
def respond(network: ElmanNetwork, inputs: NDArray[np.integer]) -> Response:
    """The response to all but the first `SETTLING` of `inputs`, from the state 0."""
    weight = network.weight
    outputs, after = network(torch.as_tensor(inputs[None]).to(weight), weight.new_zeros(()))
    before = after[:, 0, SETTLING - 1 : -1]
    return Response(outputs[:, 0, SETTLING:].cpu().numpy(), before.cpu().numpy())


@torch.no_grad()
def measure_autocorrelation(
    network: ElmanNetwork,
    target: torch.Tensor,
    probabilities: Sequence[float],
    generator: torch.Generator,
) -> NDArray[np.float32]:
    """Each start's `R` on fresh inputs, `(starts, probabilities, T + 1)`."""
    streams, rows = 100, 200
    stream_probability = target.new_tensor(probabilities).repeat_interleave(streams)
    outputs, _ = network(random_inputs(stream_probability, rows, generator), target.new_zeros(()))
    settled = outputs[..., SETTLING:].unflatten(1, (-1, streams))
    return AutocorrelationLoss(target).measure(settled).cpu().numpy()


def score(response: Response, states: NDArray[np.int32], outputs: NDArray[np.int32]) -> Score:
    """Hold `response` to the true machine's `states` and `outputs`, both 0 or 1 on each row."""
    separation = [best_line(points, states)[0] for points in response.states]
    return Score(((response.outputs > 0.5) == outputs).mean(axis=1), np.array(separation))


def best_line(
    points: NDArray[np.float32], labels: NDArray[np.int32]
) -> tuple[float, NDArray[np.float64], float]:
    """The line `normal · x = offset` that best splits two labels: share right, normal, offset."""
    places, place = np.unique(points, axis=0, return_inverse=True)
    surplus = np.bincount(place, 2 * labels - 1)  # of label 1 over label 0, at each place
    angles = np.arange(DIRECTIONS) * np.pi / DIRECTIONS
    normals = np.column_stack([np.cos(angles), np.sin(angles)]) / (places.std(axis=0) + 1e-12)
    heights = normals @ places.T
    order = heights.argsort(axis=1)
    heights = np.take_along_axis(heights, order, axis=1)
    gaps = np.diff(heights, axis=1, append=heights[:, -1:] + 1e-6)
    right = labels.sum() - surplus[order].cumsum(axis=1)  # if all above the cut are called 1
    right = np.where(gaps > 0, np.maximum(right, len(labels) - right), 0)
    widest = np.where(right == right.max(), gaps, -1).argmax()
    direction, cut = np.unravel_index(widest, gaps.shape)
    offset = heights[direction, cut] + gaps[direction, cut] / 2
    return float(right.max() / len(labels)), normals[direction], float(offset)
