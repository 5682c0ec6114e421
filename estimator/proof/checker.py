"""Verify a certificate against the weights, with no solver."""

import numpy as np

from estimator.proof.certificate import Certificate
from estimator.proof.condition import contraction
from estimator.proof.reach import reach
from estimator.proof.system import System


def check(system: System, certificate: Certificate) -> str | None:
    """The first fault found in `certificate`, or None if it holds for `system`."""
    box, needed = certificate.box, reach(system)
    if any((abs(vars(box)[k]) < abs(v) - 1e-9).any() for k, v in vars(needed).items()):
        return "the box does not hold every reachable state"
    matrix = contraction(system, box, certificate.gain, certificate.scalings, certificate.rate)
    if not (certificate.rate < 1 and np.linalg.norm(matrix, 2) < 1 - 1e-10):
        return "the matrix inequality does not hold"
    return None
