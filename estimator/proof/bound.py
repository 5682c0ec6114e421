"""A bound on the error of the estimated cell state, row by row.

In the certificate's norm the error is at most β. On the first row β is the farthest that the box
lies from the estimate, and from then on

    β ← min(ρ β + ‖K·noise‖ + rounding, that same distance),        ‖c − ĉ‖₂ ≤ β / √λmin(Pc).

ρ is the certificate's rate after a row with every measurement. After any other it is a rate, often
above 1, that is proved in the same norm for the columns of K that were used. Through a run of
rows with no measurement, β also keeps under the bound that the open loop's proof gives, if any.
"""

import numpy as np

from estimator.proof.box import gate_error, gates_of
from estimator.proof.certificate import Certificate
from estimator.proof.condition import condition_of, slope_ranges
from estimator.proof.gaps import detour, rate_in_norm
from estimator.proof.system import CELL_ROUNDING, ROUNDING, Array, System, checked_limits
from rnnlab.errors import InputError

BLOCK = 8192  # rows handled at once
FEW_OUTPUTS = 6  # up to this many, each pattern of missing ones gets a proof of its own


class ErrorBound:
    """Follows one run of the observer under a certificate that `check` has accepted.

    `noise` limits the error of each measurement, and `input_error` that of each logged input; each
    is one number, or one for each column. The plant is this network, and its inputs were in range
    since it started from zero, or for long before the first row. With `offset`, each
    measurement may also carry a constant of any size; the certificate's gain must then be zero.
    """

    def __init__(
        self,
        system: System,
        certificate: Certificate,
        noise: Array,
        *,
        input_error: Array = 0.0,
        offset: bool = False,
    ) -> None:
        if system.is_gru:
            raise InputError("the error bound is that of an LSTM's cells")
        if system.disturbance or (offset and certificate.gain.any()):
            raise InputError("with a disturbance, bound the error through the open loop's proof")
        self._largest_offset = np.full(system.outputs, np.inf if offset else 0.0)
        noise = checked_limits(noise, system.outputs, "noise")
        input_error = checked_limits(input_error, len(system.input_low), "input_error")
        self._system, self._certificate = system, certificate
        box, evidence = certificate.box, certificate.evidence
        self._condition = condition_of(system, box)
        self._stretch = 1 / np.sqrt(np.linalg.eigvalsh(evidence.cell_norm)[0])
        self._gate_part = evidence.gate_norm @ gate_error(system, box) ** 2
        self._floor, output_rounding = _rounding(system, certificate, input_error)
        self._noise = noise + output_rounding
        self._sensitivity = _sensitivity(system, certificate)
        opened = certificate.open_loop
        self._open_loop = (opened.rate, detour(evidence, opened)) if opened else (np.inf, 1.0)
        self._steps: dict[bytes, tuple[float, float]] = {}
        self.reset()

    def reset(self) -> None:
        """Start a new run."""
        self.stopped: str | None = None  # why the bound ended, once it has
        self._next = np.inf  # β for the coming row, before the box limits it
        self._coasting = np.inf  # the same from the open loop's proof
        self._offsets = -self._largest_offset, self._largest_offset  # those that fit every row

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
        allowed, (low, high) = explained + self._noise, self._offsets
        low = np.fmax(low, np.fmax.accumulate(residuals - allowed))
        high = np.fmin(high, np.fmin.accumulate(residuals + allowed))
        self._offsets = low[-1], high[-1]
        foreign = (low > high).any(1) | ~np.isfinite(limits)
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
        """β for each row, given the box's `limits` on it."""
        patterns = np.ascontiguousarray(missing).view(f"V{missing.shape[1]}").ravel().tolist()
        beta, coasting, betas, steps = self._next, self._coasting, limits.tolist(), self._steps
        unmeasured, (open_rate, loss) = b"\1" * missing.shape[1], self._open_loop
        for row, pattern in enumerate(patterns):
            rate, drive = steps.get(pattern) or self._step(pattern)
            betas[row] = beta = min(beta, coasting, betas[row])
            if pattern == unmeasured:
                coasting = open_rate * min(coasting, loss * beta) + loss * drive
            else:
                coasting = np.inf
            beta = rate * beta + drive
        self._next, self._coasting = beta, coasting
        return np.array(betas)

    def _step(self, pattern: bytes) -> tuple[float, float]:
        """The rate, and what noise and rounding add, after a row with these outputs missing."""
        missing, certificate = np.frombuffer(pattern, bool), self._certificate
        norm, gain = certificate.evidence.cell_norm, certificate.gain * ~missing
        dropped = np.sqrt(np.diag(certificate.gain.T @ norm @ certificate.gain)) * missing
        rate = certificate.rate + dropped @ self._sensitivity  # by the triangle inequality
        drive = float(_size(self._noise, gain.T @ norm @ gain)) + self._floor
        if missing.any():
            if len(missing) > FEW_OUTPUTS and not missing.all():
                return float(rate), drive  # too many patterns to prove, or to remember
            rate = min(rate, rate_in_norm(self._condition, certificate.evidence, gain))
        self._steps[pattern] = float(rate), drive
        return self._steps[pattern]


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
