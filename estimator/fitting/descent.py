"""Levenberg-Marquardt steps on the simulation error, behind a barrier if there is one.

The loss of the weights θ and the recordings' starts s is

    log(mean square error) + ridge·‖θ − prior‖² + λ·‖s‖² + weight·b(θ).
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.linalg import LinAlgError  # type: ignore[attr-defined]

from estimator.fitting.barrier import Matrix, Wall
from estimator.fitting.linearisation import Linearisation, linearise
from estimator.fitting.quadratic import Quadratic, WalledQuadratic
from estimator.fitting.weights import Weights
from estimator.fitting.windows import Windows

TRIES = 6
CORRECTIONS = 4
DAMPING_LIMITS = (1e-6, 1e4)
FLOOR = 1e-9  # added to the mean square, where float32 ends
EVIDENCE_SHARE = 0.01  # of the ridge, on the constraint's own variables


@dataclass(frozen=True, eq=False)
class Point:
    """All that is fitted."""

    weights: Weights
    free: Tensor  # the positions in `weights.vector` that may move
    evidence: Tensor  # the constraint's own variables, such as the gain; empty for a free fit
    starts: Tensor  # (recordings, 2n): the state (c, h) before each recording's first row

    @property
    def vector(self) -> Tensor:
        """θ: the free weights and then the evidence."""
        return torch.cat([self.weights.vector[self.free], self.evidence])

    def at(self, vector: Tensor) -> "Point":
        count = len(self.free)
        moved = self.weights.vector.index_copy(0, self.free, vector[:count])
        return replace(self, weights=replace(self.weights, vector=moved), evidence=vector[count:])


@dataclass(frozen=True, eq=False)
class Objective:
    """The loss of this module's heading."""

    prior: Tensor
    matrix: Matrix | None  # of the barrier
    ridge: float = 1.0
    weight: float = 1.0
    anchor: float = 0.0  # the least λ

    @property
    def boldness(self) -> float:
        """How far damping follows each weight's own curvature, from 0 to 1.

        Equal damping keeps the weights small, which is what a short log needs. Marquardt's scaling
        reaches a small error several times sooner, which is what a long one needs.
        """
        return min(max(math.log10(1e-3 / self.ridge), 0.0), 1.0)

    def ridges(self, point: Point) -> Tensor:
        ridges = torch.full_like(self.prior, self.ridge)
        ridges[len(point.free) :] *= EVIDENCE_SHARE
        return ridges

    @property
    def start_ridge(self) -> float:
        """λ."""
        return max(self.ridge, self.anchor)

    def without_barrier(self, point: Point, residuals: Tensor) -> float:
        size = self.ridges(point) @ (point.vector - self.prior).square()
        size += self.start_ridge * point.starts.square().sum()
        return math.log(float(residuals.square().mean()) + FLOOR) + float(size)


def descend(
    objective: Objective, point: Point, windows: Windows, damping: float
) -> tuple[Point, float]:
    """The point after one step, which stays put if none lowers the loss, and the next damping."""
    step = _Step(objective, point, windows)
    for _ in range(TRIES):
        trials = []
        with suppress(LinAlgError):  # rounding in float32 outweighs the damping
            trials = [trial for trial in step.trials(damping) if math.isfinite(trial.fall)]
        best = max(trials, key=lambda trial: trial.fall, default=None)
        if trials and trials[0].promise < 1e-6:
            return point, _limited(damping / 3)
        if best and best.fall > 0:
            quality = min(best.fall / trials[0].promise, 1.0)
            return best.point, _limited(damping * max(1 / 3, 1 - (2 * quality - 1) ** 3))
        damping = _limited(4 * damping)
    return point, damping


def _limited(damping: float) -> float:
    return min(max(damping, DAMPING_LIMITS[0]), DAMPING_LIMITS[1])


@dataclass(frozen=True)
class _Trial:
    point: Point
    fall: float  # of the loss
    promise: float  # the fall that the linear residuals predict


class _Step:
    """What all the trials from one point share."""

    def __init__(self, objective: Objective, point: Point, windows: Windows) -> None:
        self.objective, self.point, self.windows = objective, point, windows
        self.linear: Linearisation = linearise(point.weights, point.free, point.starts, windows)
        self.residuals = windows.residuals(point.weights, point.starts)
        self.total = float(self.residuals.square().sum()) + FLOOR * len(self.residuals)
        self.loss = objective.without_barrier(point, self.residuals)
        self.wall = objective.matrix and Wall(objective.matrix, objective.weight, point.vector)

    def trials(self, damping: float) -> Iterator[_Trial]:
        """A Gauss-Newton step, and then corrections for as long as they help.

        Each correction adds to r what the last trial showed r + J d to miss, and solves again.
        Steps then bend with the valley, and can be several times longer.
        """
        objective, point, linear = self.objective, self.point, self.linear
        count, residuals, last = len(point.free), self.residuals, -math.inf
        inverse, response, model = self._model(damping)
        for _ in range(CORRECTIONS):
            by_weights, by_start = (part / self.total for part in linear.pull_back(residuals))
            by_start += objective.start_ridge * point.starts[linear.recordings]
            gradient = objective.ridges(point) * (point.vector - objective.prior)
            gradient[:count] += by_weights - by_start.flatten() @ response.flatten(0, 1)
            step, rise = model.solve(gradient)
            start_step = -response @ step[:count] - (inverse @ by_start[..., None])[..., 0]
            starts = point.starts.index_add(0, linear.recordings, start_step)
            moved = replace(point.at(point.vector + step), starts=starts)
            change = linear.change(step[:count], start_step)
            found = self.windows.residuals(moved.weights, starts)
            fall, promise = (
                self.loss - objective.without_barrier(moved, these) - rise
                for these in (found, residuals + change)
            )
            yield _Trial(moved, fall, promise)
            if not fall > last + 0.05 * abs(promise) or fall > 0.9 * promise:
                return
            last, residuals = fall, found - change

    def _model(self, damping: float) -> tuple[Tensor, Tensor, Quadratic | WalledQuadratic]:
        """Eliminate the starts by a Schur complement, so that many cost no more than one.

        Returns (SᵀS)⁻¹ and (SᵀS)⁻¹ SᵀJ for each start, damped, and the model of θ that is left.
        """
        size, extra = self.point.starts.shape[1], len(self.point.evidence)
        own, cross = (self.linear.coupling / self.total).tensor_split([size], dim=-1)
        inverse = torch.linalg.inv(own + (self.objective.start_ridge + damping) * torch.eye(size))
        response = inverse @ cross
        curvature = self.linear.gram / self.total - cross.flatten(0, 1).T @ response.flatten(0, 1)
        sizes = self.linear.gram.diagonal()
        scale = (sizes / sizes.mean()) ** self.objective.boldness + 0.01
        curvature.diagonal().add_(damping * scale)
        curvature = torch.nn.functional.pad(curvature, (0, extra, 0, extra))
        curvature.diagonal().add_(self.objective.ridges(self.point))
        if self.wall is None:
            return inverse, response, Quadratic(curvature)
        # The bounds hold |θⱼ|. A parabola above it has curvature 1/|θⱼ|, which the wall lacks.
        kinks = self.wall.gradient.abs() / (self.point.vector.abs() + 1e-3)
        curvature.diagonal()[: len(sizes)] += kinks[: len(sizes)] / 2
        return inverse, response, WalledQuadratic(curvature, self.wall)
