"""Write a fitted model's own parameters as a certificate, and have the checker judge it.

`model.py` derives ‖N‖ < 1 by Cauchy–Schwarz, so the multipliers of `proof.condition` follow in
closed form. K takes the whole of v, measured or forecast, so the network's error does not depend
on the disturbance's. That one obeys a stable linear recursion, and gets a light weight in the norm.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag, solve_discrete_lyapunov
from scipy.special import expit

from estimator.fitting.model import Model
from estimator.nn.network import Floats
from estimator.proof import Certificate, Obstacle, System, check
from estimator.proof.box import whole_space
from estimator.proof.certificate import Evidence, seal_of
from estimator.proof.checker import holds
from estimator.proof.condition import Condition, condition_of
from estimator.proof.descent import Search
from estimator.proof.scalings import Candidate, Scalings, evidence_of

HUGE = 1e12  # the multiplier of a slope whose signal is zero


def certified(model: Model, system: System, gain: Floats) -> Certificate | Obstacle:
    """The certificate of `system` and `gain`, which are `model` as it will be stored."""
    box, n, block = whole_space(system), model.units, system.disturbance
    alone = condition_of(replace(system, disturbance=None), box)
    own = evidence_of(alone, Candidate(gain[:n], _scalings(model, alone, model.parameters.share)))
    if not (own.rate < 1 and block):
        return Obstacle("rounding has undone the inequality")

    slowest = max(own.rate, (1 - model.integrator) ** 0.9)
    closed = (block.dynamics - gain[n:] @ block.output) / slowest
    norm, condition = (
        solve_discrete_lyapunov(closed.T, np.eye(len(closed))),
        condition_of(system, box),
    )
    for weight in 10.0 ** np.arange(0, -24, -2) / np.linalg.norm(norm, 2):
        joint = block_diag(own.cell_norm, weight * (norm + norm.T) / 2)
        evidence = replace(own, rate=slowest**0.95, cell_norm=joint)
        if holds(condition, gain, evidence):
            break
    ends = system.input_low, system.input_high
    certificate = Certificate(
        gain, box, *ends, evidence, _open_loop(model, alone), seal_of(system, gain)
    )
    fault = check(system, certificate)
    return Obstacle(f"the certificate was rejected, as {fault}") if fault else certificate


def _scalings(model: Model, condition: Condition, share: Floats) -> Scalings:
    parameters, radius = model.parameters, condition.radius
    weight = np.exp(-2 * parameters.amplitude)
    leak, ones = model.rate - expit(parameters.gates[1, :, -1]), np.ones(model.units)
    by_g = radius[5] / (2 * leak * expit(-share))
    multipliers = np.array([leak / 2, ones / 100, radius[2], HUGE * ones, HUGE * ones, by_g])
    return Scalings.from_weights(np.diag(weight), weight, model.rate * weight * multipliers)


def _open_loop(model: Model, condition: Condition) -> Evidence | None:
    """A proof that the network contracts with K = 0, if one lies near the fitted scalings."""
    zero = np.zeros_like(model.parameters.gain)
    start = Candidate(zero, _scalings(model, condition, np.zeros(model.units)))
    evidence = evidence_of(condition, Search(condition, free_gain=False).find(start)[0])
    return evidence if evidence.rate < 1 and holds(condition, zero, evidence) else None
