"""A solver that uses the condition's structure: L-BFGS on the gain and the scalings.

The condition says that one scaled matrix M has norm below 1. The descent lowers a smooth maximum
of the eigenvalues of MᵀM, so one eigendecomposition of order 4n gives a value and its gradient.
That gradient is written out: importing torch takes longer than nearly any proof.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from estimator.proof.condition import FAMILIES, Condition
from estimator.proof.scalings import (
    MARGIN,
    BoundCost,
    Candidate,
    Gradient,
    Scalings,
    evidence_of,
    scaled_matrix,
)
from estimator.proof.system import Array
from rnnlab.monitor import SILENT, Monitor

SHARPNESS = (30.0, 150.0, 750.0, 4000.0, 20000.0)  # of the smooth maximum, stage by stage
PATIENCE = 8  # evaluations over which progress is judged
HOLDS = 1 - 10 * MARGIN  # a norm below this leaves room for the checker
FINE = 5  # the smoothing is fine enough once sharpness·(1 − ρ) exceeds this

Objective = Callable[[Candidate, float], tuple[float, Gradient]]  # also takes the sharpness


class _Finished(Exception):
    """Ends a minimisation from inside its objective."""


@dataclass(frozen=True, eq=False)
class Search:
    """A condition, with the gain either free or held."""

    condition: Condition
    free_gain: bool
    monitor: Monitor = SILENT

    def find(self, start: Candidate) -> tuple[Candidate, float]:
        """Lower ‖M‖ until it is below 1 or plainly will not be: the best point, and its ‖M‖."""
        best, least = start, np.inf
        values: list[float] = []

        def objective(trial: Candidate, sharpness: float) -> tuple[float, Gradient]:
            nonlocal best, least
            value, gradient, norm = smooth_norm(self.condition, trial, 1.0, sharpness)
            if norm < least:
                best, least = trial, norm
            values.append(min([value, *values[-1:]]))
            progress = values[-PATIENCE - 1] - values[-1] if len(values) > PATIENCE else np.inf
            if least < HOLDS or progress < np.log(least) / 10:
                raise _Finished
            return value, gradient

        for sharpness in self.monitor.progress(SHARPNESS, "seeking a proof"):
            values.clear()
            self._minimise(objective, best, sharpness, evaluations=4 * self.effort)
            if least < HOLDS or np.log(least) > 1.5 / sharpness:
                break  # found, or further off than the smoothing explains
        return best, least

    def improve(self, start: Candidate, cost: BoundCost) -> Candidate:
        """From a candidate that holds, one with a smaller error bound.

        Each stage lowers ‖M‖ at the rate proved so far, which makes room for a faster one. A fall
        of x in log ‖M‖² lowers ρ by about x, so the rest of the cost is weighed by 1 − ρ.
        """
        best, rate = start, evidence_of(self.condition, start).rate
        least = cost.total(start, rate)

        def objective(trial: Candidate, sharpness: float) -> tuple[float, Gradient]:
            value, gradient, _ = smooth_norm(self.condition, trial, rate, sharpness)
            price, slope = cost.of_norm(trial)
            return value + (1 - rate) * price, gradient.plus(slope, 1 - rate)

        for sharpness in self.monitor.progress(SHARPNESS, "tightening the bound"):
            trial = self._minimise(objective, best, sharpness, evaluations=self.effort)
            proved = evidence_of(self.condition, trial).rate
            if cost.total(trial, proved) < least:
                best, rate, least = trial, proved, cost.total(trial, proved)
            if sharpness * (1 - rate) > FINE:
                break
        return best

    @property
    def effort(self) -> int:
        """Evaluations in a stage. Large networks pay more for each, and gain little from many."""
        return int(np.clip(600 / self.condition.units, 15, 60))

    def _minimise(
        self, objective: Objective, start: Candidate, sharpness: float, evaluations: int
    ) -> Candidate:
        best, least = start, np.inf

        def flat(vector: Array) -> tuple[float, Array]:
            nonlocal best, least
            scalings, gain = np.split(vector, [-start.gain.size])
            gain = gain.reshape(start.gain.shape).copy() if self.free_gain else start.gain
            trial = Candidate(gain, Scalings.from_vector(scalings, self.condition.order))
            value, gradient = objective(trial, sharpness)
            if value < least:
                best, least = trial, value
            return value, np.append(
                gradient.by_vector(trial.scalings), gradient.gain * self.free_gain
            )

        options = {"maxfun": evaluations, "ftol": 1e-9, "gtol": 1e-7}
        # A wild trial step may overflow; the best point before it stands.
        with suppress(_Finished, np.linalg.LinAlgError), np.errstate(all="ignore"):
            vector = np.append(start.scalings.to_vector(), start.gain)
            minimize(flat, vector, method="L-BFGS-B", jac=True, options=options)
        return best


def smooth_norm(
    condition: Condition, trial: Candidate, rate: float, sharpness: float
) -> tuple[float, Gradient, float]:
    """log(Σ μ^sharpness) / sharpness over the eigenvalues μ of MᵀM, its gradient, and ‖M‖.

    Scaling a row of M up raises each μ by that row's share of the left singular vector. Scaling up
    a weight on the right side lowers it by that column's share of the right singular vector.
    """
    scalings, n, k = trial.scalings, condition.units, condition.order
    matrix = scaled_matrix(condition, trial, rate)
    eigenvalues, vectors = np.linalg.eigh(matrix.T @ matrix)
    top = eigenvalues[-1]
    kept = eigenvalues > top * 1e-8 ** (1 / sharpness)
    powers = (eigenvalues[kept] / top) ** sharpness
    right = vectors[:, kept] * np.sqrt(2 * powers / powers.sum())
    unit = right / np.sqrt(eigenvalues[kept])
    left = matrix @ unit

    rows, columns = ((side[k:] ** 2).sum(1).reshape(-1, n) for side in (left, right))
    inverse = np.linalg.inv(scalings.cell)
    by_cell = (left[:k] @ left[:k].T - right[:k] @ right[:k].T) @ inverse.T
    shares = (condition.radius / scalings.channels) ** 2
    spread = condition.spread(scalings.channels**2).reshape(2, n)
    by_channels = rows[1:]
    for family, total, column in zip(FAMILIES, spread, columns[1:], strict=True):
        by_channels[family] -= column * shares[family] / total
    diagonal = np.concatenate([1 / (rate * scalings.gate), *np.sqrt(spread)])
    v = np.concatenate([inverse @ unit[:k] / rate, diagonal[:, None] * unit[k:]])
    by_gain = -scalings.cell.T @ (left[:k] @ (condition.output @ v).T)
    gradient = Gradient(by_gain, by_cell, rows[0] - columns[0], by_channels)
    return np.log(top) + np.log(powers.sum()) / sharpness, gradient, float(np.sqrt(top))
