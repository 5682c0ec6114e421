"""Minimise a quadratic model, freely or behind the wall of a barrier."""

import torch
from torch import Tensor

from estimator.fitting.barrier import Wall

STEPS = 3  # of BFGS, in one call of `solve`
LENGTHS = tuple(0.3**k for k in range(10))


class Quadratic:
    """Minimises  2 gradient·d + d·curvature·d  for one gradient after another."""

    def __init__(self, curvature: Tensor) -> None:
        self._root = torch.linalg.cholesky(curvature)

    def solve(self, gradient: Tensor) -> tuple[Tensor, float]:
        """The step d, and the rise of the barrier: there is none."""
        return -_inverse_times(self._root, [], gradient), 0.0


class WalledQuadratic:
    """Lowers  2 gradient·d + d·curvature·d + weight·b(point + d),  with the exact barrier.

    BFGS starts from the Hessians of both terms, and its line search stays inside the wall.
    """

    def __init__(self, curvature: Tensor, wall: Wall) -> None:
        self._curvature, self._wall = curvature, wall
        self._root = torch.linalg.cholesky(2 * curvature + wall.hessian)
        self._pairs: list[tuple[Tensor, Tensor]] = []
        self._step = torch.zeros_like(wall.point)
        self._height, self._push = wall.height, wall.gradient

    def solve(self, gradient: Tensor) -> tuple[Tensor, float]:
        """Go on from the last d. Returns d, and the rise of the barrier's term since d = 0."""
        for _ in range(STEPS):
            if not self._advance(2 * (gradient + self._curvature @ self._step)):
                break
        return self._step, self._height - self._wall.height

    def _advance(self, slope: Tensor) -> bool:
        total = slope + self._push
        move = -_inverse_times(self._root, self._pairs, total)
        bend = 2 * self._curvature @ move
        linear, square, promised = float(slope @ move), float(bend @ move) / 2, float(total @ move)
        if promised > -1e-7:
            return False
        for length in LENGTHS:
            here = (self._wall.point + self._step + length * move).requires_grad_()
            value = self._wall.weight * self._wall.barrier(here)
            change = length * linear + length**2 * square + value.item() - self._height
            if change < 1e-4 * length * promised:
                break
        else:
            return False
        (push,) = torch.autograd.grad(value, here)
        step = length * move
        self._pairs.append(
            (step, _damped(step, length * bend + push - self._push, -length * total))
        )
        self._step, self._push, self._height = self._step + step, push, value.item()
        return True


def _damped(step: Tensor, change: Tensor, expected: Tensor) -> Tensor:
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
