"""Tune the gain on forecasts of the measured log, within what the proof allows.

Training leaves K wherever it suits the inequality best. But a proof speaks of the network, not of
the plant, so among the provable gains we look for the least

    mean over horizons and outputs of  log(mean square error of the forecast).
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from estimator.fitting.barrier import Wall, barrier
from estimator.fitting.constraint import Contraction, gain_and_scalings
from estimator.fitting.descent import Point
from estimator.fitting.quadratic import WalledQuadratic
from estimator.gains.forecasts import HORIZON, forecast_misses, spread
from estimator.nn.network import Floats, Network, Record
from estimator.observers.observer import Observer

STEPS = 10
MOST_ROWS, MOST_ORIGINS = 3000, 150
STARTS = 3  # rows from which the observer sets out, so that it is also tuned to catch up
WEIGHT = 1e-3  # of the barrier
RIDGE = 0.01  # on the gain
NUDGE = 1e-5  # of the gain, for its finite differences


def tuned_evidence(constraint: Contraction, point: Point, network: Network, log: Record) -> Tensor:
    """The evidence of `point`, moved to a gain with better forecasts. It stays feasible."""
    inputs, outputs = (side[:MOST_ROWS] for side in log)
    if len(inputs) < 3 * HORIZON:
        return point.evidence
    misses = partial(_misses, network, inputs, outputs)
    matrix = partial(constraint.matrix, point.weights)
    evidence, damping = point.evidence, 0.1
    count = gain_and_scalings(point.weights, evidence)[0].numel()

    def loss(trial: Tensor) -> float:
        gain = trial[:count].numpy()
        error = np.log(_sums(misses(gain))).mean() + RIDGE * gain @ gain
        return float(error + WEIGHT * barrier(matrix(trial)))

    for _ in range(STEPS):
        curvature, gradient = _gauss_newton(misses, evidence[:count].numpy())
        extra = len(evidence) - count
        curvature = np.pad(curvature + damping * np.eye(count), (0, extra))
        model = WalledQuadratic(torch.tensor(curvature), Wall(matrix, WEIGHT, evidence))
        trial = evidence + model.solve(torch.tensor(np.pad(gradient, (0, extra))))[0]
        better = loss(trial) < loss(evidence)
        evidence, damping = (trial, damping / 3) if better else (evidence, 10 * damping)
    return evidence


def _misses(network: Network, inputs: Floats, outputs: Floats, gain: Floats) -> Floats:
    """(horizon, origins, outputs) in the network's units; zero where nothing was measured."""
    observer, misses = Observer(network, gain.reshape(network.cells, -1)), []
    for first in np.linspace(0, len(inputs) // 2, STARTS).astype(int):
        rows = slice(first, first + max(len(inputs) // 2, 3 * HORIZON))
        u, y = inputs[rows], outputs[rows]
        origins = spread(min(50, len(u) // 4), len(u) - HORIZON, MOST_ORIGINS)
        misses.append(forecast_misses(observer, u, y, origins))
    return np.nan_to_num(np.hstack(misses)) / np.asarray(network.output_scaling.scale)


def _sums(misses: Floats) -> Floats:
    return (misses**2).sum(axis=1, keepdims=True) + 1e-9


def _gauss_newton(misses: Callable[[Floats], Floats], gain: Floats) -> tuple[Floats, Floats]:
    """Half the Hessian and half the gradient of the loss, without its barrier."""
    here, identity = misses(gain), np.eye(len(gain))
    sums = _sums(here)
    weight = 1 / np.sqrt(sums * sums.size)
    slopes = np.array([((misses(gain + NUDGE * e) - here) * weight).ravel() for e in identity])
    slopes /= NUDGE
    return slopes @ slopes.T + RIDGE * identity, slopes @ (here * weight).ravel() + RIDGE * gain
