"""The barrier that keeps a fit where its observer has a proof."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from estimator.fitting.linearisation import gram

NUDGE = 1e-8
BLOCK = 400_000  # entries of dM made at once, so that they stay in the cache

Matrix = Callable[[Tensor], Tensor]


def barrier(matrix: Tensor) -> Tensor:
    """b = −log det(I − MᵀM), which is finite exactly where ‖M‖₂ < 1."""
    root, failed = torch.linalg.cholesky_ex(_slack(matrix))
    return matrix.new_tensor(math.inf) if failed else -2 * root.diagonal().log().sum()


def barrier_hessian(matrix: Matrix, point: Tensor) -> Tensor:
    """The Hessian of b(matrix(θ)) with M taken as linear in θ, which makes it semidefinite.

    With W Wᵀ = (I − MᵀM)⁻¹, A = dM W and B = (M W)ᵀ A, it is d²b = 2 ‖A‖² + ‖B + Bᵀ‖². It only
    steers steps, so dM comes from finite differences, which are several times faster than `jacfwd`.
    """
    centre = matrix(point)
    whiten = torch.linalg.inv(torch.linalg.cholesky(_slack(centre))).T
    rows, columns = torch.triu_indices(len(whiten), len(whiten))
    halved = torch.where(rows == columns, 0.5**0.5, 1.0)

    def root(nudged: Tensor) -> Tensor:
        a = (matrix(nudged) - centre) @ (whiten / NUDGE)
        b = (centre @ whiten).T @ a
        return torch.cat([a.flatten(), (b + b.T)[rows, columns] * halved])

    nudged = point + NUDGE * torch.eye(len(point), dtype=point.dtype)
    return 2 * gram(torch.vmap(root, chunk_size=BLOCK // centre.numel() + 1)(nudged).T)


def _slack(matrix: Tensor) -> Tensor:
    return torch.eye(matrix.shape[1], dtype=matrix.dtype) - matrix.T @ matrix


class Wall:
    """`weight`·b(matrix(θ)), with its height, gradient and Hessian at θ = `point`."""

    def __init__(self, matrix: Matrix, weight: float, point: Tensor) -> None:
        self.matrix, self.weight, self.point = matrix, weight, point
        height = self.height_at(here := point.clone().requires_grad_())
        self.height, self.gradient = height.item(), torch.autograd.grad(height, here)[0]
        self.hessian = weight * barrier_hessian(matrix, point)

    def height_at(self, point: Tensor) -> Tensor:
        return self.weight * barrier(self.matrix(point))
