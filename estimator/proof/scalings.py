"""The condition as the norm of one scaled matrix, which gradients can push below 1."""

from dataclasses import dataclass

import numpy as np

from estimator.proof.box import Box
from estimator.proof.certificate import Evidence
from estimator.proof.condition import Condition, condition_of
from estimator.proof.system import Array, System, namespace

MARGIN = 1e-7  # by which a rate exceeds the least one, so that rounding cannot undo its check


@dataclass(frozen=True, eq=False)
class Scalings:
    """Square roots of the condition's weights: Pc = cellᵀ cell, Pz = gate², λ = channels²."""

    cell: Array  # (n, n), lower triangular
    gate: Array  # (n,)
    channels: Array  # (6, n)

    @classmethod
    def from_vector(cls, vector: Array, units: int) -> "Scalings":
        """From n² + 7n free numbers: logarithms, except below the diagonal of `cell`."""
        xp = namespace(vector)
        square, rest = vector[: units**2].reshape(units, units), vector[units**2 :]
        diagonal = xp.exp(xp.diag(square))
        positive = xp.exp(rest - 1).reshape(7, units)
        return cls(xp.tril(square, -1) * diagonal + xp.diag(diagonal), positive[0], positive[1:])

    @classmethod
    def from_weights(cls, cell: Array, gate: Array, multipliers: Array) -> "Scalings":
        """From Pc ≻ 0, Pz > 0 and λ > 0."""
        root = np.linalg.cholesky(cell[::-1, ::-1]).T[::-1, ::-1]
        return cls(root, np.sqrt(gate), np.sqrt(multipliers))

    def to_vector(self) -> Array:
        """The inverse of `from_vector`."""
        diagonal = np.diag(self.cell)
        square = np.tril(self.cell, -1) / diagonal + np.diag(np.log(diagonal))
        return np.concatenate([square, np.log([self.gate, *self.channels]) + 1]).ravel()


@dataclass(frozen=True, eq=False)
class Candidate:
    """What a solver proposes."""

    gain: Array  # K (n, p)
    scalings: Scalings


@dataclass(frozen=True, eq=False)
class Gradient:
    """Derivatives by a candidate's gain, by its `cell`, and by the logarithms of the rest."""

    gain: Array
    cell: Array
    gate: Array
    channels: Array

    def plus(self, other: "Gradient", weight: float) -> "Gradient":
        return Gradient(*(mine + weight * vars(other)[name] for name, mine in vars(self).items()))

    def by_vector(self, at: Scalings) -> Array:
        """The derivatives by the entries of `at.to_vector()`."""
        square = np.tril(self.cell, -1) * np.diag(at.cell) + np.diag((self.cell * at.cell).sum(0))
        return np.vstack([square, self.gate, self.channels]).ravel()


def scaled_matrix(condition: Condition, candidate: Candidate, rate: float = 1.0) -> Array:
    """M (8n, 4n), from the roots of the condition's right side to the roots of its left side."""
    gain, scalings = candidate.gain, candidate.scalings
    xp, n = namespace(gain), condition.units
    left = xp.concatenate(
        [
            scalings.cell @ condition.corrected(gain),
            scalings.gate[:, None] * condition.next_gate,
            (scalings.channels[:, :, None] * condition.channels).reshape(6 * n, 4 * n),
        ]
    )
    spread = xp.sqrt(condition.spread(scalings.channels**2))
    diagonal = xp.concatenate([1 / (rate * scalings.gate), spread])
    inverse = xp.linalg.inv(scalings.cell) / rate
    return xp.concatenate([left[:, :n] @ inverse, left[:, n:] * diagonal], axis=1)


def evidence_of(condition: Condition, candidate: Candidate) -> Evidence:
    """The least rate that these scalings prove, which is infinite if they prove none.

    ρ scales only the columns of M that belong to e, so ρ² is the largest eigenvalue of a Schur
    complement of MᵀM.
    """
    scalings, k = candidate.scalings, 2 * condition.units
    matrix = scaled_matrix(condition, candidate)
    gram = matrix.T @ matrix / (1 - MARGIN)
    try:
        coupling = np.linalg.solve(np.linalg.cholesky(np.eye(k) - gram[k:, k:]), gram[k:, :k])
        rate = float(np.sqrt(np.linalg.eigvalsh(gram[:k, :k] + coupling.T @ coupling)[-1]))
    except np.linalg.LinAlgError:
        rate = np.inf
    cell = scalings.cell.T @ scalings.cell
    return Evidence(rate, (cell + cell.T) / 2, scalings.gate**2, scalings.channels**2)


def first_guess(condition: Condition, gain: Array) -> Candidate:
    """Pc = I, with each multiplier balancing its slope's radius against its signal's size."""
    n, radius = condition.units, condition.radius
    sizes = np.linalg.norm(condition.channels[2:], axis=2) + 1e-3
    through_h = np.linalg.norm(condition.next_cell[:, 2 * n : 3 * n], axis=0) + 0.1
    channels = np.sqrt(np.concatenate([radius[:2] * through_h, radius[2:] / sizes]) + 1e-6)
    channels[1] /= 2
    return Candidate(gain, Scalings(np.eye(n), 1.5 * channels[1], channels))


def initial_scalings(system: System) -> Array:
    """A flat vector from which to train the `scalings` of `contraction`."""
    n, bias = system.units, system.bias
    return namespace(bias).zeros(n * n + 7 * n, dtype=bias.dtype, device=bias.device)


def contraction(system: System, box: Box, gain: Array, scalings: Array, rate: float = 1.0) -> Array:
    """A matrix M such that ‖M‖₂ < 1 proves that the error falls at `rate`.

    With torch tensors it is differentiable in every argument, so a network can be trained under it.
    """
    candidate = Candidate(gain, Scalings.from_vector(scalings, system.units))
    return scaled_matrix(condition_of(system, box), candidate, rate)
