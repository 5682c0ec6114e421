"""Verify a certificate against the weights. No solver takes part, and none is trusted."""

import numpy as np

from estimator.proof.box import Box, boxes
from estimator.proof.certificate import Certificate, Evidence, seal_of
from estimator.proof.condition import Condition, condition_of
from estimator.proof.system import Array, System


def check(system: System, certificate: Certificate) -> str | None:
    """The first fault found in `certificate`, or None if it proves its rates for `system`."""
    gain, open_loop = certificate.gain, certificate.open_loop
    if not (
        np.array_equal(certificate.seal, seal_of(system, gain))
        and np.array_equal(certificate.input_low, system.input_low)
        and np.array_equal(certificate.input_high, system.input_high)
    ):
        return "it was made for other weights, or another measurement, input range or gain"
    if not any(_contains(certificate.box, box) for box in boxes(system)):
        return "its box does not hold every state that the network can reach"
    condition = condition_of(system, certificate.box)
    if not (certificate.rate < 1 and holds(condition, gain, certificate.evidence)):
        return "its matrix inequality does not hold"
    if open_loop and not (open_loop.rate < 1 and holds(condition, 0 * gain, open_loop)):
        return "its matrix inequality for the open loop does not hold"
    return None


def holds(condition: Condition, gain: Array, evidence: Evidence) -> bool:
    """Whether ‖e⁺‖² + Σ λ p² < ρ² ‖e‖² + Σ τ w² for every v ≠ 0, by more than rounding explains."""
    n, (rate, cell, gate, multipliers) = condition.units, vars(evidence).values()
    if (cell.shape, gate.shape, multipliers.shape) != ((n, n), (n,), (6, n)):
        return False
    if not all(np.isfinite(part).all() for part in (gain, *vars(evidence).values())):
        return False
    if not (rate > 0 and (cell == cell.T).all() and (multipliers > 0).all()):
        return False
    right = np.diag(
        np.concatenate([np.zeros(n), rate**2 * gate, 1 / condition.spread(multipliers)])
    )
    right[:n, :n] = rate**2 * cell
    signals = np.concatenate([condition.next_gate, *condition.channels])
    weights = np.concatenate([gate, *multipliers])[:, None]
    step = condition.corrected(gain)
    slack = right - step.T @ cell @ step - signals.T @ (weights * signals)

    # The same sums with no cancellation limit the rounding error in each entry of `slack`.
    step = abs(condition.next_cell) + abs(gain) @ abs(condition.output)
    size = abs(right) + step.T @ abs(cell) @ step + abs(signals).T @ abs(weights * signals)
    try:
        basis = np.linalg.inv(np.linalg.cholesky(right))  # fails unless Pc and Pz are positive
        least = np.linalg.eigvalsh(basis @ slack @ basis.T)[0]
    except np.linalg.LinAlgError:
        return False
    error = 32 * n * np.finfo(float).eps * (abs(basis) @ size @ abs(basis).T).sum(1).max()
    return bool(least > error)


def _contains(outer: Box, inner: Box) -> bool:
    """Allows for the last digits, which differ between processors; the box's padding is wider."""
    return all(
        np.shape(limit) == needed.shape and (sign * limit >= sign * needed * (1 - 1e-9)).all()
        for sign, limit, needed in zip(
            (-1, 1, -1, 1), vars(outer).values(), vars(inner).values(), strict=True
        )
    )
