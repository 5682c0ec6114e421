"""The outcomes of a search for a proof, and the stored form of a certificate."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from estimator.proof.box import Box
from estimator.proof.system import Array, System
from rnnlab.errors import InputError


@dataclass(frozen=True)
class Obstacle:
    """Why there is no proof."""

    reason: str


@dataclass(frozen=True, eq=False)
class Evidence:
    """A rate, and the weights with which the condition of `condition.py` holds at that rate."""

    rate: float
    cell_norm: Array  # Pc (n + q, n + q), the norm of (e_c, e_d)
    gate_norm: Array  # the diagonal of Pz (n,)
    multipliers: Array  # λ (6, n)


@dataclass(frozen=True, eq=False)
class Certificate:
    """A gain, the box that its observer is clamped to, and the evidence that it converges."""

    gain: Array  # K (n + q, p): the rows of c, then those of d
    box: Box
    input_low: Array  # (m,)
    input_high: Array  # (m,)
    evidence: Evidence
    open_loop: Evidence | None  # the same for the network alone with K = 0, if that was proved
    seal: Array  # (32,) bytes, from `seal_of`

    @property
    def rate(self) -> float:
        """The factor by which the error falls in each step, at least, in the norm of `evidence`."""
        return self.evidence.rate

    @property
    def open_loop_rate(self) -> float | None:
        """The rate proved for the network alone, with no gain; None if none below 1 was."""
        return self.open_loop.rate if self.open_loop else None

    def to_arrays(self) -> dict[str, Array]:
        """A flat dict of contiguous arrays, as safetensors stores them."""
        flat: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, Box | Evidence):
                flat |= {f"{name}.{key}": part for key, part in vars(value).items()}
            elif value is not None:
                flat[name] = value
        return {name: np.array(value, order="C") for name, value in flat.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Certificate":
        """The inverse of `to_arrays`. Other keys are ignored."""

        def parts(name: str, kind: type) -> list[Any]:
            return [arrays[f"{name}.{field.name}"] for field in fields(kind)]

        def evidence(name: str) -> Evidence:
            rate, *weights = parts(name, Evidence)
            return Evidence(rate.item(), *weights)

        try:
            return cls(
                arrays["gain"],
                Box(*parts("box", Box)),
                arrays["input_low"],
                arrays["input_high"],
                evidence("evidence"),
                evidence("open_loop") if "open_loop.rate" in arrays else None,
                arrays["seal"],
            )
        except KeyError as missing:
            raise InputError(f"the certificate lacks {missing}; design the gain again") from None


def seal_of(system: System, gain: Array) -> Array:
    """SHA-256 of the weights, measurement, range and gain that a certificate was made for."""
    digest = hashlib.sha256()
    for value in (*system.arrays().values(), gain):
        digest.update((np.asarray(value, "<f8") + 0.0).tobytes())  # adding 0 turns −0 into 0
    return np.frombuffer(digest.digest(), np.uint8)
