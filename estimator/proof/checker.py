"""Verify a certificate against the weights. No solver takes part, and none is trusted."""

from dataclasses import replace

import numpy as np

from estimator.proof.box import Box, boxes, whole_space
from estimator.proof.certificate import Certificate, Evidence, seal_of
from estimator.proof.condition import Condition, condition_of
from estimator.proof.system import Array, System


def check(system: System, certificate: Certificate) -> str | None:
    """Verify that `certificate` proves its rates for `system`.

    Args:
        system: the network, its disturbance model, and the range of its inputs.
        certificate: from `prove`, from a fit, or from a file.

    Returns:
        The first fault found, or None if there is none.
    """
    gain, open_loop = certificate.gain, certificate.open_loop
    if not (
        np.array_equal(certificate.seal, seal_of(system, gain))
        and np.array_equal(certificate.input_low, system.input_low)
        and np.array_equal(certificate.input_high, system.input_high)
    ):
        return "it was made for other weights, or another measurement, input range or gain"
    if system.disturbance and system.disturbance.cells is not None:
        # c may now be anywhere, and the slope of the forget gate, c·σ′, has no limit.
        if system.is_gru or system.recurrent_weight[system.units : 2 * system.units].any():
            return "a disturbance enters the cells of a network whose forget gates read the state"
        if not _contains(certificate.box, whole_space(system)):
            return "its box does not hold every state that the disturbance can lead to"
    elif not any(_contains(certificate.box, box) for box in boxes(system)):
        return "its box does not hold every state that the network can reach"
    condition = condition_of(system, certificate.box)
    if not (certificate.rate < 1 and holds(condition, gain, certificate.evidence)):
        return "its matrix inequality does not hold"
    alone = condition_of(replace(system, disturbance=None), certificate.box)
    if open_loop and not (open_loop.rate < 1 and holds(alone, 0 * gain[: alone.order], open_loop)):
        return "its matrix inequality for the open loop does not hold"
    return None


def holds(condition: Condition, gain: Array, evidence: Evidence) -> bool:
    """Whether ‖e⁺‖² + Σ λ p² < ρ² ‖e‖² + Σ τ w² for every v ≠ 0, by more than rounding explains."""
    n, k, p = condition.units, condition.order, len(condition.output)
    rate, cell, gate, multipliers = vars(evidence).values()
    if (gain.shape, cell.shape, gate.shape, multipliers.shape) != ((k, p), (k, k), (n,), (6, n)):
        return False
    if not all(np.isfinite(part).all() for part in (gain, *vars(evidence).values())):
        return False
    if not (rate > 0 and (cell == cell.T).all() and (multipliers > 0).all()):
        return False
    right = np.diag(
        np.concatenate([np.zeros(k), rate**2 * gate, 1 / condition.spread(multipliers)])
    )
    right[:k, :k] = rate**2 * cell
    signals = np.concatenate([condition.next_gate, *condition.channels])
    weights = np.concatenate([gate, *multipliers])[:, None]
    step = condition.corrected(gain)
    slack = right - step.T @ cell @ step - signals.T @ (weights * signals)

    # The same sums with no cancellation limit the rounding error in each entry of `slack`. An
    # error δ in `step` adds δᵀ Pc step twice, and δᵀ Pc δ.
    rounding = 8 * len(right) * np.finfo(float).eps
    gross = abs(condition.next_cell) + abs(gain) @ abs(condition.output)
    cross = gross.T @ abs(cell) @ (abs(step) + rounding * gross)
    size = abs(right) + cross + cross.T + abs(signals).T @ abs(weights * signals)
    try:
        basis = np.linalg.inv(np.linalg.cholesky(right))  # fails unless Pc and Pz are positive
        least = np.linalg.eigvalsh(basis @ slack @ basis.T)[0]
    except np.linalg.LinAlgError:
        return False
    error = rounding * (abs(basis) @ size @ abs(basis).T).sum(1).max()
    return bool(least > error)


def _contains(outer: Box, inner: Box) -> bool:
    """Allows for the last digits, which differ between processors; the box's padding is wider."""
    return all(
        np.shape(limit) == needed.shape
        and (sign * limit >= sign * needed - 1e-9 * abs(needed)).all()
        for sign, limit, needed in zip(
            (-1, 1, -1, 1), vars(outer).values(), vars(inner).values(), strict=True
        )
    )
