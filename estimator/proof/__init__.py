"""Proofs that an LSTM's observer converges, and the error bound that follows from one."""

from estimator.proof.bound import ErrorBound
from estimator.proof.box import Box, reach
from estimator.proof.certificate import Certificate, Obstacle
from estimator.proof.checker import check
from estimator.proof.design import prove
from estimator.proof.rounding import written_rounding
from estimator.proof.system import LinearBlock, System

__all__ = [
    "Box",
    "Certificate",
    "ErrorBound",
    "LinearBlock",
    "Obstacle",
    "System",
    "check",
    "prove",
    "reach",
    "written_rounding",
]
