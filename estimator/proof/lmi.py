"""The condition as a linear matrix inequality, solved with cvxpy and SCS.

With Y = Pc K and G v = Pc e_c⁺, a Schur complement makes it linear in (Pc, Pz, Y, λ, τ):

    ⎡ diag(ρ² Pc, ρ² Pz, τ) − Zᵀ Pz Z − Πᵀ diag(λ) Π    Gᵀ ⎤
    ⎣ G                                                 Pc ⎦  ≻ 0,       Σ r² τ² / λ ≤ τ,

where Z v = e_z⁺ and Π v = p. What SCS returns is a candidate and no more, whatever its status.
"""

import warnings

import cvxpy as cp
import numpy as np

from estimator.proof.condition import FAMILIES, Condition
from estimator.proof.scalings import Candidate, Scalings, evidence_of
from estimator.proof.system import Array
from rnnlab.monitor import SILENT, Monitor

SLOWEST = 0.9999
BISECTIONS = 5


class Inequality:
    """The LMI of one condition, compiled once for all rates. A given `gain` is held."""

    def __init__(self, condition: Condition, gain: Array | None = None) -> None:
        n, k = condition.units, condition.order
        self.condition, self.gain = condition, gain
        self.square_rate = cp.Parameter(nonneg=True)
        self.cell, self.gate = cp.Variable((k, k), symmetric=True), cp.Variable(n)
        self.multipliers, tau = cp.Variable(6 * n), cp.Variable(2 * n)
        self.scaled_gain = cp.Variable((k, len(condition.output)))

        cell, margin = self.cell, cp.Variable()
        step = cell @ condition.next_cell - self.scaled_gain @ condition.output
        signals = np.concatenate([condition.next_gate, *condition.channels])
        left = signals.T @ cp.multiply(cp.hstack([self.gate, self.multipliers])[:, None], signals)
        rest, zeros = cp.diag(cp.hstack([self.square_rate * self.gate, tau])), np.zeros((k, 3 * n))
        right = cp.bmat([[self.square_rate * cell, zeros], [zeros.T, rest]])
        matrix = cp.bmat([[right - left, step.T], [step, cell]])
        constraints = [matrix >> margin * np.eye(2 * k + 3 * n), cp.trace(cell) == k]
        constraints += self._cover_radii(tau)
        if gain is not None:
            constraints.append(self.scaled_gain == cell @ gain)
        self.problem = cp.Problem(cp.Maximize(margin), constraints)

    def solve(self, rate: float) -> Candidate | None:
        """The point of widest margin at `rate`, if its weights are positive."""
        self.square_rate.value = rate**2
        try:
            with warnings.catch_warnings(action="ignore"):  # "may be inaccurate": it is checked
                self.problem.solve(solver=cp.SCS, eps=1e-5, max_iters=10_000)
            if not 0 < (self.problem.value or 0) < np.inf:
                return None
            gate, multipliers = (np.maximum(v.value, 1e-12) for v in (self.gate, self.multipliers))
            cell = np.asarray(self.cell.value)
            scalings = Scalings.from_weights(cell, gate, multipliers.reshape(6, -1))
        except (cp.SolverError, np.linalg.LinAlgError):
            return None
        gain = (
            np.linalg.solve(cell, np.asarray(self.scaled_gain.value))
            if self.gain is None
            else self.gain
        )
        return Candidate(gain, scalings)

    def candidates(self, monitor: Monitor = SILENT) -> list[Candidate]:
        """The points that hold, out of a bisection on the rate."""
        found, low, high, rate = [], 0.0, 1.0, SLOWEST
        for _ in monitor.progress(range(1 + BISECTIONS), "solving the LMI"):
            candidate = self.solve(rate)
            proved = evidence_of(self.condition, candidate).rate if candidate else np.inf
            if candidate and proved < high:
                found.append(candidate)
                high = proved
            elif not found:
                break
            else:
                low = rate
            rate = (low + high) / 2
        return found

    def _cover_radii(self, tau: cp.Variable) -> list[cp.Constraint]:
        """Σ r² τ² / λ ≤ τ, with a second-order cone (r τ)² ≤ λ s for each term."""
        n = self.condition.units
        families = np.column_stack([np.eye(6)[family].sum(0) for family in FAMILIES])
        member, share = np.kron(families, np.eye(n)), cp.Variable(6 * n)
        scaled = cp.multiply(self.condition.radius.ravel(), member @ tau)
        cone = cp.SOC(self.multipliers + share, cp.vstack([2 * scaled, self.multipliers - share]))
        return [cone, member.T @ share <= tau]
