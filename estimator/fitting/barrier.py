"""The barrier that keeps a fit where its observer has a proof."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from estimator.fitting.linearisation import gram

NUDGE = 1e-8
BLOCK = 400_000  # entries of dM made at once, so that they stay in the cache


@dataclass(frozen=True)
class Barrier:
    """b(θ) = −log det(I − MᵀM) for M = matrix(θ). It is finite exactly where ‖M‖₂ < 1."""

    matrix: Callable[[Tensor], Tensor]

    def __call__(self, point: Tensor) -> Tensor:
        root, failed = torch.linalg.cholesky_ex(_slack(self.matrix(point)))
        return point.new_tensor(math.inf) if failed else -2 * root.diagonal().log().sum()

    def margin(self, point: Tensor) -> float:
        """1 − ‖M‖₂."""
        return 1 - float(torch.linalg.matrix_norm(self.matrix(point), 2))

    def hessian(self, point: Tensor) -> Tensor:
        """The Hessian with M taken as linear in θ, which makes it positive semidefinite.

        With W Wᵀ = (I − MᵀM)⁻¹, A = dM W and B = (M W)ᵀ A, it is d²b = 2 ‖A‖² + ‖B + Bᵀ‖². It only
        steers steps, so dM comes from finite differences: several times faster than `jacfwd`.
        """
        matrix = self.matrix(point)
        whiten = torch.linalg.inv(torch.linalg.cholesky(_slack(matrix))).T
        rows, columns = torch.triu_indices(len(whiten), len(whiten))
        halved = torch.where(rows == columns, 0.5**0.5, 1.0)

        def factor(nudged: Tensor) -> Tensor:
            a = (self.matrix(nudged) - matrix) @ (whiten / NUDGE)
            b = (matrix @ whiten).T @ a
            return torch.cat([a.flatten(), (b + b.T)[rows, columns] * halved])

        nudged = point + NUDGE * torch.eye(len(point), dtype=point.dtype)
        return 2 * gram(torch.vmap(factor, chunk_size=BLOCK // matrix.numel() + 1)(nudged).T)


def _slack(matrix: Tensor) -> Tensor:
    return torch.eye(matrix.shape[1], dtype=matrix.dtype) - matrix.T @ matrix


@dataclass(frozen=True)
class Wall:
    """`weight` times a barrier, with its value, gradient and Hessian at `point`."""

    barrier: Barrier
    weight: float
    point: Tensor
    height: float
    gradient: Tensor
    hessian: Tensor

    @classmethod
    def at(cls, barrier: Barrier, weight: float, point: Tensor, kinks: int = 0) -> "Wall":
        """The bounds hold |θⱼ| for the first `kinks` entries of the point.

        A parabola above |θⱼ| has curvature 1/|θⱼ|, which the Hessian of a linear M lacks. Without
        it, steps jam where a weight crosses zero.
        """
        value = barrier(here := point.clone().requires_grad_())
        (gradient,), hessian = torch.autograd.grad(value, here), barrier.hessian(point)
        hessian.diagonal().add_(1.0)
        hessian.diagonal()[:kinks] += gradient[:kinks].abs() / (point[:kinks].abs() + 1e-3)
        height = value.item()
        return cls(barrier, weight, point, weight * height, weight * gradient, weight * hessian)
