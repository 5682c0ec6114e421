"""How the error can grow, in a certificate's norm, while measurements are missing."""

from dataclasses import replace

import numpy as np

from estimator.proof.certificate import Evidence
from estimator.proof.checker import holds
from estimator.proof.condition import Condition
from estimator.proof.scalings import Candidate, Scalings, evidence_of
from estimator.proof.system import Array

INFLATIONS = (1.0, 1.2, 1.7, 4.0, 25.0, 1000.0)
POWERS = np.array([2, 2, 1, 1, 1, 1])[:, None]  # w_h feeds w_c, so its multipliers must grow more


def rate_in_norm(condition: Condition, evidence: Evidence, gain: Array) -> float:
    """A checked rate for another `gain`, perhaps above 1, or infinite if none is found.

    No solver is needed: large enough multipliers prove some rate, so the stored ones are inflated.
    """
    best = np.inf
    for inflation in INFLATIONS:
        trial = replace(evidence, multipliers=evidence.multipliers * inflation**POWERS)
        scalings = Scalings.from_weights(trial.cell_norm, trial.gate_norm, trial.multipliers)
        rate = evidence_of(condition, Candidate(gain, scalings)).rate
        if rate < best and holds(condition, gain, replace(trial, rate=rate)):
            best = rate
    return best


def detour(evidence: Evidence, other: Evidence) -> float:
    """The most that a bound loses by passing from one norm to the other and back."""
    root = np.linalg.inv(np.linalg.cholesky(evidence.cell_norm))
    cell = np.linalg.eigvalsh(root @ other.cell_norm @ root.T)
    ratios = np.concatenate([cell, other.gate_norm / evidence.gate_norm])
    return float(np.sqrt(ratios.max() / ratios.min()))
