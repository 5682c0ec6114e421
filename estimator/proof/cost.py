"""What a good certificate is: one that gives a small error bound."""

from dataclasses import dataclass

import numpy as np

from estimator.proof.scalings import Candidate, Gradient
from estimator.proof.system import Array

HORIZON = 20  # rows over which the initial error is set against the noise


@dataclass(frozen=True, eq=False)
class BoundCost:
    """A smooth stand-in for the logarithm of the bound's mean over the first rows of a run:

        log( ‖Pc^−½‖ · √(‖initial error‖² / HORIZON² + ‖K·noise‖²) / (1 − ρ) )

    The fastest rate alone asks for a large gain and a lopsided norm, and both loosen the bound.
    """

    cell_error: Array  # (n,) the size of each initial e_c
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
        gradient = Gradient(by_gain, by_cell, gate / drive, np.zeros((6, len(root))))
        return np.log(drive * stretch) / 2, gradient
