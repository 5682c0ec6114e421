"""A bound on the error of the estimated cell state, row by row."""

import numpy as np

from estimator.proof.certificate import Certificate
from estimator.proof.system import Array, System


class ErrorBound:
    """Follows one run of the observer. `noise` (scalar or (p,)) limits each measurement's error."""

    def __init__(self, system: System, certificate: Certificate, noise: Array) -> None:
        self.system, self.box = system, certificate.box
        self.reset()

    def reset(self) -> None:
        """Start a new run."""
        self.stopped: str | None = None  # why the bound ended, once it has

    def advance(self, inputs: Array, cells: Array, residuals: Array) -> Array:
        """Bounds (T,) on ‖c − ĉ‖₂ for the next T rows; NaN from the first row that ends them.

        Each row gives its input (T, m), its estimate ĉ (T, n) and y − ŷ (T, p), NaN if missing.
        """
        inside = ((inputs >= self.system.input_low) & (inputs <= self.system.input_high)).all(1)
        valid = np.logical_and.accumulate(inside) & (self.stopped is None)
        if not inside.all():
            self.stopped = "an input left the range"
        farthest = np.maximum(cells - self.box.cell_low, self.box.cell_high - cells)
        return np.where(valid, np.linalg.norm(farthest, axis=1), np.nan)
