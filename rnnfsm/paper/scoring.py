"""Networks on a test sequence, and how well they imitate the true machine there."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rnnfsm.machine.mealy import Machine
from rnnfsm.nn.loss import AutocorrelationLoss
from rnnfsm.paper.target import Target, input_lines

SETTLING = 50  # rows that are dropped while a network forgets its start
_ANGLES = np.radians(np.arange(0, 180, 2))
DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])  # of the lines that are tried


@dataclass(frozen=True, eq=False)
class Response:
    """What each start does on the test rows."""

    outputs: NDArray[np.int64]  # (starts, rows): rounded to the nearest output symbol
    states: NDArray[np.float32]  # (starts, rows, units): before each input


@dataclass(frozen=True, eq=False)
class Score:
    """For each start, two shares of the test rows."""

    outputs: NDArray[np.float64]  # the output is the machine's
    separation: NDArray[np.float64] | None  # the best line tells the state, if there are two


@torch.no_grad()
def respond(
    network: nn.Module, state: Tensor, inputs: NDArray[np.integer], symbols: Machine
) -> Response:
    """The response to all but the first `SETTLING` of `inputs`, from `state`."""
    lines = input_lines(torch.tensor(inputs[None]).long(), len(symbols.inputs))
    # Training may have diverged. Such a start then counts as a constant one.
    outputs, after = (
        part[:, 0].nan_to_num(0, 0, 0).cpu() for part in network(lines.to(state), state)
    )
    levels = (outputs[:, SETTLING:].clip(0, 1) * (len(symbols.outputs) - 1)).round().long()
    return Response(levels.numpy(), after[:, SETTLING - 1 : -1].numpy())


@torch.no_grad()
def measure_autocorrelation(
    network: nn.Module, state: Tensor, target: Target
) -> NDArray[np.float32]:
    """Each start's `R` on fresh inputs, `(starts, distributions, lags + 1)`."""
    streams, products = 100, 143
    measure = AutocorrelationLoss(torch.tensor(target.values)).measure
    rows = SETTLING + products + target.lags
    batches = target.draw_inputs(streams, rows).to(state).split(streams)
    outputs = (network(inputs, state.expand(-1, streams, -1))[0] for inputs in batches)
    return torch.stack([measure(each[..., SETTLING:]) for each in outputs], dim=1).cpu().numpy()


def score(response: Response, states: NDArray[np.int32], outputs: NDArray[np.int32]) -> Score:
    """Hold `response` to the true machine's `states` and `outputs`."""
    shares = None
    if states.max() == 1:
        shares = np.array([_separation(plane(points), states) for points in response.states])
    return Score((response.outputs == outputs).mean(axis=1), shares)


def plane(points: NDArray[np.float32]) -> NDArray[np.float32]:
    """`(rows, 2)`: the state units themselves, or of more than two, their principal components."""
    if points.shape[1] <= 2:
        return np.pad(points, ((0, 0), (0, 2 - points.shape[1])))
    return points @ np.linalg.eigh(np.cov(points.T))[1][:, :-3:-1].astype(np.float32)


def best_line(
    points: NDArray[np.floating], labels: NDArray[np.int32]
) -> tuple[float, NDArray[np.float64], float]:
    """The line `normal · x = offset` that best splits two labels: share right, normal, offset."""
    distinct, place = np.unique(points @ [1, 1j], return_inverse=True)
    places = np.array([distinct.real, distinct.imag])
    surplus = np.bincount(place, 2 * labels - 1)  # of label 1 over label 0, at each place
    normals = DIRECTIONS / (places.std(axis=1) + 1e-12)
    heights = normals @ places
    order = heights.argsort(axis=1)
    heights.sort(axis=1)
    gaps = np.diff(heights, axis=1, append=heights[:, -1:] + 1e-6)
    right = labels.sum() - surplus[order].cumsum(axis=1)  # if all above the cut are called 1
    right = np.where(gaps > 0, np.maximum(right, len(labels) - right), 0)
    widest = np.where(right == right.max(), gaps, -1).argmax()
    direction, cut = np.unravel_index(widest, gaps.shape)
    offset = heights[direction, cut] + gaps[direction, cut] / 2
    return float(right.max() / len(labels)), normals[direction], float(offset)


def _separation(points: NDArray[np.float32], labels: NDArray[np.int32]) -> float:
    """The share of `best_line`, without its sorting if some line gets every row right."""
    normals = DIRECTIONS / (points.std(axis=0) + 1e-12)
    zeros, ones = (normals @ points[labels == label].T for label in (0, 1))
    apart = (zeros.max(axis=1) < ones.min(axis=1)) | (ones.max(axis=1) < zeros.min(axis=1))
    return 1.0 if apart.any() else best_line(points, labels)[0]
