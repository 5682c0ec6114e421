"""A bound on the error of the estimated cell state, row by row.

In the certificate's norm the error is at most β. On the first row β is the farthest that the box
lies from the estimate, and from then on

    β ← min(ρ β + ‖K·noise‖ + rounding, that same distance),        ‖c − ĉ‖₂ ≤ β / √λmin(Pc).

ρ is the certificate's rate after a row with every measurement. After any other it is a rate, often
above 1, that is proved in the same norm for the columns of K that were used.
"""

from dataclasses import replace

import numpy as np

from estimator.proof.box import gate_error
from estimator.proof.certificate import Certificate
from estimator.proof.checker import holds
from estimator.proof.condition import condition_of
from estimator.proof.gates import gates_of
from estimator.proof.scalings import Candidate, Scalings, evidence_of
from estimator.proof.slopes import slope_ranges
from estimator.proof.system import CELL_ROUNDING, ROUNDING, Array, System
from rnnlab.errors import InputError

BLOCK = 8192  # rows handled at once
FEW_OUTPUTS = 6  # up to this many, each pattern of missing ones gets a proof of its own
INFLATIONS = (1.0, 1.1, 1.3, 2.0, 5.0, 30.0)  # of the multipliers' roots, to prove a slower rate
NO_RATE = 1e30


class ErrorBound:
    """Follows one run of the observer under a certificate that `check` has accepted.

    `noise` limits the error of each measurement, and `input_error` that of each logged input; each
    is one number, or one for each column. The plant is this network, and its inputs were in range
    since it started from zero, or for long before the first row.
    """

    def __init__(
        self, system: System, certificate: Certificate, noise: Array, *, input_error: Array = 0.0
    ) -> None:
        if not all((np.isfinite(v) & (np.asarray(v) >= 0)).all() for v in (noise, input_error)):
            raise InputError("the bound on the noise must be a finite number, 0 or more")
        self._system, self._certificate = system, certificate
        box, evidence = certificate.box, certificate.evidence
        self._condition = condition_of(system, box)
        self._stretch = 1 / np.sqrt(np.linalg.eigvalsh(evidence.cell_norm)[0])
        self._gate_part = evidence.gate_norm @ gate_error(system, box) ** 2
        self._floor, output_rounding = _rounding(system, certificate, input_error)
        self._noise = noise + output_rounding
        self._sensitivity = _sensitivity(system, certificate)
        self._steps: dict[bytes, tuple[float, float]] = {}
        self.reset()

    def reset(self) -> None:
        """Start a new run."""
        self.stopped: str | None = None  # why the bound ended, once it has
        self._next = np.inf  # β for the coming row, before the box limits it

    def advance(self, inputs: Array, cells: Array, residuals: Array) -> Array:
        """Bounds (T,) on ‖c − ĉ‖₂ for the next T rows; NaN from the first row that ends them.

        Each row gives its input (T, m), its estimate ĉ (T, n) and y − ŷ (T, p), NaN if missing.
        """
        bounds = np.full(len(cells), np.nan)
        for start in range(0, len(cells), BLOCK):
            if self.stopped is None:
                rows = slice(start, start + BLOCK)
                block = self._block(inputs[rows], cells[rows], residuals[rows])
                bounds[start : start + len(block)] = block
        return bounds

    def _block(self, inputs: Array, cells: Array, residuals: Array) -> Array:
        """The bounds of these rows, up to the first that ends them."""
        system, box = self._system, self._certificate.box
        far = np.maximum(cells - box.cell_low, box.cell_high - cells)
        limits = np.sqrt(_size(far, self._certificate.evidence.cell_norm) ** 2 + self._gate_part)
        betas = self._recur(limits, np.isnan(residuals))

        widest = far if system.on_cell else box.hidden_high - box.hidden_low
        explained = np.minimum(
            betas[:, None] * self._sensitivity, widest @ abs(system.measurement).T
        )
        foreign = (abs(residuals) > explained + self._noise).any(1) | ~np.isfinite(limits)
        inside = ((inputs >= system.input_low) & (inputs <= system.input_high)).all(1)
        ends = np.flatnonzero(foreign | ~inside)
        bounds = np.minimum(betas * self._stretch, np.sqrt((far**2).sum(1)))
        if not ends.size:
            return bounds
        self.stopped = (
            "a residual is larger than this network and the noise bound allow"
            if inside[ends[0]]
            else "an input left the proved range"
        )
        return bounds[: ends[0]]

    def _recur(self, limits: Array, missing: Array) -> Array:
        patterns = np.ascontiguousarray(missing).view(f"V{missing.shape[1]}").ravel().tolist()
        beta, betas, steps = self._next, limits.tolist(), self._steps
        for row, pattern in enumerate(patterns):
            rate, drive = steps.get(pattern) or self._step(pattern)
            betas[row] = beta = min(beta, betas[row])
            beta = rate * beta + drive
        self._next = beta
        return np.array(betas)

    def _step(self, pattern: bytes) -> tuple[float, float]:
        """The rate, and what noise and rounding add, after a row with these outputs missing."""
        missing, certificate = np.frombuffer(pattern, bool), self._certificate
        norm, gain = certificate.evidence.cell_norm, certificate.gain * ~missing
        dropped = np.sqrt(np.diag(certificate.gain.T @ norm @ certificate.gain)) * missing
        rate = certificate.rate + dropped @ self._sensitivity  # by the triangle inequality
        drive = float(_size(self._noise, gain.T @ norm @ gain)) + self._floor
        if len(missing) <= FEW_OUTPUTS or missing.all() or not missing.any():
            rate = min(rate, self._proved_rate(gain)) if missing.any() else rate
            self._steps[pattern] = float(rate), drive
        return float(rate), drive

    def _proved_rate(self, gain: Array) -> float:
        """A checked rate for another gain, in the certificate's norm."""
        evidence = self._certificate.evidence
        scalings = Scalings.from_weights(
            evidence.cell_norm, evidence.gate_norm, evidence.multipliers
        )
        best = NO_RATE
        for inflation in INFLATIONS:
            channels = scalings.channels * inflation ** np.array([[2], [2], [1], [1], [1], [1]])
            trial = evidence_of(
                self._condition, Candidate(gain, replace(scalings, channels=channels))
            )
            if trial.rate < best and holds(
                self._condition,
                gain,
                replace(evidence, rate=trial.rate, multipliers=trial.multipliers),
            ):
                best = trial.rate
        return best


def _size(limits: Array, norm: Array) -> Array:
    """An upper limit on √(xᵀ norm x) over |x| ≤ `limits`, along the last axis."""
    return np.sqrt((limits @ abs(norm) * limits).sum(-1))


def _sensitivity(system: System, certificate: Certificate) -> Array:
    """The largest |e_y| (p,) that an error of norm 1 can make."""
    inverse, measurement = np.linalg.inv(certificate.evidence.cell_norm), system.measurement
    if system.on_cell:
        return np.sqrt(np.diag(measurement @ inverse @ measurement.T))
    middle, radius = slope_ranges(system, certificate.box)
    by_cell, by_gate = (abs(middle) + radius)[:2, None] * abs(measurement)
    return np.sqrt(_size(by_cell, inverse) ** 2 + by_gate**2 @ (1 / certificate.evidence.gate_norm))


def _rounding(system: System, certificate: Certificate, input_error: Array) -> tuple[float, Array]:
    """What rounding adds to the error's norm in each step, and to each output (p,)."""
    box, evidence = certificate.box, certificate.evidence
    gates = gates_of(system, box.hidden_low, box.hidden_high).rounding
    gates = gates + (abs(system.input_weight) * input_error).sum(1).reshape(4, -1)
    middle, radius = slope_ranges(system, box)
    largest = np.maximum(box.cell_high, -box.cell_low)
    cell = ((abs(middle) + radius)[3:] * gates[:3]).sum(0) + CELL_ROUNDING * (1 + largest)
    floor = np.sqrt(_size(cell, evidence.cell_norm) ** 2 + evidence.gate_norm @ gates[3] ** 2)
    measured = largest if system.on_cell else np.tanh(largest)
    return float(floor), 2 * ROUNDING * (abs(system.measurement) @ measured)
