"""Minimise a quadratic model, freely or behind the wall of a barrier."""

import torch
from torch import Tensor

from estimator.fitting.barrier import Wall

STEPS = 2  # of BFGS, in one call of `solve`
TRIES = 12
ACCEPT = 0.3  # of the fall that a move promised


class Quadratic:
    """Minimises  2 gradient·d + d·curvature·d  for one gradient after another."""

    def __init__(self, curvature: Tensor) -> None:
        self._root = torch.linalg.cholesky(curvature)

    def solve(self, gradient: Tensor) -> tuple[Tensor, float]:
        """The step d, and the rise of the barrier: there is none."""
        return -_inverse_times(self._root, [], gradient), 0.0


class WalledQuadratic:
    """Lowers  2 gradient·d + d·curvature·d + weight·b(point + d),  with the exact barrier.

    BFGS starts from the Hessians of both terms. A move that fails is damped, not shortened: that
    cuts its part along the curved wall, and keeps the part that leads away from the wall. A line
    search cuts both, and so creeps up to the wall and jams there.
    """

    def __init__(self, curvature: Tensor, wall: Wall) -> None:
        self._curvature, self._wall = curvature, wall
        self._pairs: list[tuple[Tensor, Tensor]] = []  # (move, change of the slope)
        self._step = torch.zeros_like(wall.point)
        self._height, self._push = wall.height, wall.gradient
        self._damping = wall.weight

    def solve(self, gradient: Tensor) -> tuple[Tensor, float]:
        """Go on from the last d. Returns d, and the rise of the barrier's term since d = 0."""
        for _ in range(STEPS):
            if not self._advance(2 * (gradient + self._curvature @ self._step)):
                break
        return self._step, self._height - self._wall.height

    def _advance(self, slope: Tensor) -> bool:
        total, wall = slope + self._push, self._wall
        hessian = 2 * self._curvature + wall.hessian
        for _ in range(TRIES):
            root, failed = torch.linalg.cholesky_ex(hessian + self._damping * torch.eye(len(total)))
            if failed:  # by rounding
                return False
            pairs = [(s, y + self._damping * s) for s, y in self._pairs]
            move = -_inverse_times(root, pairs, total)
            if (promised := float(total @ move) / 2) > -1e-6:
                return False
            here = (wall.point + self._step + move).requires_grad_()
            height, bend = wall.height_at(here), 2 * self._curvature @ move
            if float((slope + bend / 2) @ move) + height.item() - self._height < ACCEPT * promised:
                break
            self._damping *= 6
        else:
            return False
        (push,) = torch.autograd.grad(height, here)
        self._pairs.append((move, _positive(move, bend + push - self._push, hessian @ move)))
        self._step, self._push, self._height = self._step + move, push, height.item()
        self._damping = max(self._damping / 3, wall.weight)
        return True


def _positive(step: Tensor, change: Tensor, expected: Tensor) -> Tensor:
    """Powell's mix of the slope's change with the one expected, which keeps BFGS positive."""
    believed, seen = float(step @ expected), float(step @ change)
    share = 1.0 if seen >= 0.2 * believed else 0.8 * believed / (believed - seen)
    return share * change + (1 - share) * expected


def _inverse_times(root: Tensor, pairs: list[tuple[Tensor, Tensor]], vector: Tensor) -> Tensor:
    """Apply the inverse of root·rootᵀ, after BFGS updates by `pairs` of (step, change of slope)."""
    if not pairs:
        half = torch.linalg.solve_triangular(root, vector[:, None], upper=False)
        return torch.linalg.solve_triangular(root.T, half, upper=True)[:, 0]
    s, y = pairs[-1]
    along = s @ vector / (s @ y)
    inner = _inverse_times(root, pairs[:-1], vector - along * y)
    return inner + (along - y @ inner / (s @ y)) * s
