"""What the solvers share: the condition as the norm of one scaled matrix, and a bound's cost."""

from dataclasses import dataclass

import numpy as np

from estimator.proof.certificate import Evidence
from estimator.proof.condition import Condition
from estimator.proof.system import Array

MARGIN = 1e-7  # by which a rate exceeds the least one, so that rounding cannot undo its check
HORIZON = 20  # rows over which `BoundCost` sets the initial error against the noise


@dataclass(frozen=True, eq=False)
class Scalings:
    """Square roots of the condition's weights: Pc = cellᵀ cell, Pz = gate², λ = channels²."""

    cell: Array  # (n + q, n + q), lower triangular
    gate: Array  # (n,)
    channels: Array  # (6, n)

    @classmethod
    def from_vector(cls, vector: Array, order: int) -> "Scalings":
        """From (n + q)² + 7n free numbers: logarithms, except below the diagonal of `cell`."""
        square, rest = vector[: order**2].reshape(order, order), vector[order**2 :]
        diagonal = np.exp(np.diag(square))
        positive = np.exp(rest - 1).reshape(7, -1)
        return cls(np.tril(square, -1) * diagonal + np.diag(diagonal), positive[0], positive[1:])

    @classmethod
    def from_weights(cls, cell: Array, gate: Array, multipliers: Array) -> "Scalings":
        """From Pc ≻ 0, Pz > 0 and λ > 0."""
        root = np.linalg.cholesky(cell[::-1, ::-1]).T[::-1, ::-1]
        return cls(root, np.sqrt(gate), np.sqrt(multipliers))

    def to_vector(self) -> Array:
        """The inverse of `from_vector`."""
        diagonal = np.diag(self.cell)
        square = np.tril(self.cell, -1) / diagonal + np.diag(np.log(diagonal))
        return np.append(square, np.log([self.gate, *self.channels]) + 1)


@dataclass(frozen=True, eq=False)
class Candidate:
    """What a solver proposes."""

    gain: Array  # K (n + q, p)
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
        return np.append(square, [self.gate, *self.channels])


@dataclass(frozen=True, eq=False)
class BoundCost:
    """A smooth stand-in for the logarithm of the bound's mean over the first rows of a run:

        log( ‖Pc^−½‖ · √(‖initial error‖² / HORIZON² + ‖K·noise‖²) / (1 − ρ) )

    The fastest rate alone asks for a large gain and a lopsided norm, and both loosen the bound.
    """

    cell_error: Array  # (n + q,) the size of each initial e_c and e_d
    gate_error: Array  # (n,) and of each initial e_z
    noise: Array  # (p,)

    def total(self, candidate: Candidate, rate: float) -> float:
        """The cost of a candidate that proves `rate`."""
        return self.of_norm(candidate)[0] - np.log1p(-rate) if rate < 1 else np.inf

    def of_norm(self, candidate: Candidate) -> tuple[float, Gradient]:
        """The part of the cost that is free of ρ, and its gradient."""
        root, inverse = candidate.scalings.cell, np.linalg.inv(candidate.scalings.cell)
        sources = np.hstack([np.diag(self.cell_error / HORIZON), candidate.gain * self.noise])
        cell, gate = root @ sources, (candidate.scalings.gate * self.gate_error / HORIZON) ** 2
        drive, stretch = (cell**2).sum() + gate.sum(), (inverse**2).sum()
        by_gain = root.T @ cell[:, len(root) :] * self.noise / drive
        by_cell = cell @ sources.T / drive - inverse.T @ inverse @ inverse.T / stretch
        gradient = Gradient(by_gain, by_cell, gate / drive, np.zeros((6, len(gate))))
        return np.log(drive * stretch) / 2, gradient


def scaled_matrix(condition: Condition, candidate: Candidate, rate: float = 1.0) -> Array:
    """M, from the roots of the condition's right side to the roots of its left side."""
    gain, scalings = candidate.gain, candidate.scalings
    n, k = condition.units, condition.order
    left = np.concatenate(
        [
            scalings.cell @ condition.corrected(gain),
            scalings.gate[:, None] * condition.next_gate,
            (scalings.channels[:, :, None] * condition.channels).reshape(6 * n, -1),
        ]
    )
    spread = np.sqrt(condition.spread(scalings.channels**2))
    diagonal = np.concatenate([1 / (rate * scalings.gate), spread])
    inverse = np.linalg.inv(scalings.cell) / rate
    return np.concatenate([left[:, :k] @ inverse, left[:, k:] * diagonal], axis=1)


def evidence_of(condition: Condition, candidate: Candidate) -> Evidence:
    """The least rate that these scalings prove, which is infinite if they prove none.

    ρ scales only the columns of M that belong to e, so ρ² is the largest eigenvalue of a Schur
    complement of MᵀM.
    """
    scalings, k = candidate.scalings, condition.order + condition.units
    matrix = scaled_matrix(condition, candidate)
    gram = matrix.T @ matrix / (1 - MARGIN)
    try:
        coupling = np.linalg.solve(
            np.linalg.cholesky(np.eye(len(gram) - k) - gram[k:, k:]), gram[k:, :k]
        )
        rate = float(np.sqrt(np.linalg.eigvalsh(gram[:k, :k] + coupling.T @ coupling)[-1]))
    except np.linalg.LinAlgError:
        rate = np.inf
    cell = scalings.cell.T @ scalings.cell
    return Evidence(rate, (cell + cell.T) / 2, scalings.gate**2, scalings.channels**2)


def first_guess(condition: Condition, gain: Array) -> Candidate:
    """Pc = I, with each multiplier balancing its slope's radius against its signal's size."""
    n, radius = condition.units, condition.radius
    sizes = np.linalg.norm(condition.channels[2:], axis=2) + 1e-3
    through_h = np.linalg.norm(condition.next_cell[:, -2 * n : -n], axis=0) + 0.1
    channels = np.sqrt(np.concatenate([radius[:2] * through_h, radius[2:] / sizes]) + 1e-6)
    channels[1] /= 2
    return Candidate(gain, Scalings(np.eye(condition.order), 1.5 * channels[1], channels))
