"""The outcomes of a search for a proof."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from estimator.proof.reach import Box
from estimator.proof.system import Array


@dataclass(frozen=True)
class Obstacle:
    """Why there is no proof."""

    reason: str


@dataclass(frozen=True)
class Certificate:
    """A gain, and the evidence that the observer's error falls at `rate`."""

    gain: Array  # K (n, p)
    rate: float
    open_loop_rate: float | None  # what is provable with K = 0; None if nothing below 1 is
    box: Box
    input_low: Array
    input_high: Array
    scalings: Array

    def to_arrays(self) -> dict[str, Array]:
        """A flat dict of contiguous arrays, as safetensors stores them."""
        fields = {**vars(self), **vars(self.box), "open_loop_rate": self.open_loop_rate or np.nan}
        return {k: np.array(v, float, order="C") for k, v in fields.items() if k != "box"}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Certificate":
        """The inverse of `to_arrays`. Other keys are ignored."""
        box = Box(*(arrays[name] for name in Box.__annotations__))
        opened = float(arrays["open_loop_rate"])
        return cls(
            arrays["gain"],
            float(arrays["rate"]),
            opened if opened < 1 else None,
            box,
            arrays["input_low"],
            arrays["input_high"],
            arrays["scalings"],
        )
