"""A network and its gain, run in the plant's units: over a whole log, or in a control loop."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from estimator.nn.network import Floats, Network
from estimator.nn.records import as_log
from estimator.observers import kernels, layout
from estimator.observers.gains import Gain, Kalman, Schedule
from estimator.observers.proving import proof_system
from estimator.proof import Certificate, check
from rnnlab.errors import InputError


@dataclass(frozen=True, eq=False)
class Estimates:
    """What an observer made of a log. No row depends on a later one."""

    states: Floats  # (rows, state): c of every layer, then h of every layer
    predictions: Floats  # (rows, outputs): made before that row's measurement is used


class Observer:
    """Tracks a network's state from its inputs and measured outputs.

    `gain` is one of those in `gains`. A certificate is checked against the weights
    here, so an observer that holds one is proved.
    """

    def __init__(self, network: Network, gain: Gain = None) -> None:
        _check_gain(network, gain)
        self.network, self.gain = network, gain
        self._arrays = layout.network_arrays(network), layout.gain_arrays(network, gain)
        self._open_loop = layout.gain_arrays(network, None)
        widths = network.inputs, network.outputs, network.size, network.outputs
        self._row = tuple(np.zeros((1, width)) for width in widths)
        self._views = self._row[0][0], self._row[1][0], self._row[3][0]
        self.reset()

    @property
    def certificate(self) -> Certificate | None:
        """The proof, if there is one."""
        return self.gain if isinstance(self.gain, Certificate) else None

    @property
    def state(self) -> Floats:
        """The estimate after the last `step`: c of every layer, then h of every layer."""
        return self._memory[0][0, : self.network.size].copy()

    def reset(self) -> None:
        """Forget every row so far."""
        self._memory = layout.fresh_memory(self.network, self.gain)

    def step(self, u: ArrayLike, y: ArrayLike | None = None) -> Floats:
        """Take one row, and return the output that was predicted before `y` was used.

        `y` is the output measured after `u` acted. None, or NaN for one output, is no measurement.
        """
        inputs, outputs, prediction = self._views
        _put(inputs, u, "u")
        if y is None:
            outputs.fill(np.nan)
        else:
            _put(outputs, y, "y")
        if kernels.track(*self._arrays, self._memory, *self._row) >= 0:
            raise InputError("u and y must be finite; y may be NaN where it was not measured")
        return prediction.copy()

    def forecast(self, inputs: ArrayLike) -> Floats:
        """The outputs (rows, outputs) that `step` would predict with no further measurement."""
        memory = tuple(part.copy() for part in self._memory)
        gain = self._open_loop if isinstance(self.gain, Kalman) else self._arrays[1]
        return self._track(gain, memory, inputs, None).predictions

    def run(self, inputs: ArrayLike, outputs: ArrayLike | None = None) -> Estimates:
        """Track a whole log from a fresh start. The state that `step` holds is left alone."""
        memory = layout.fresh_memory(self.network, self.gain)
        return self._track(self._arrays[1], memory, inputs, outputs)

    def _track(
        self,
        gain: kernels.Arrays,
        memory: kernels.Arrays,
        inputs: ArrayLike,
        outputs: ArrayLike | None,
    ) -> Estimates:
        u, y = as_log(inputs, outputs, self.network)
        states, predictions = np.empty((len(u), self.network.size)), np.empty(y.shape)
        kernels.track(self._arrays[0], gain, memory, u, y, states, predictions)
        return Estimates(states, predictions)


def simulate(network: Network, inputs: Floats, start: Floats) -> Estimates:
    """The network's own states and outputs, from the state `start`."""
    observer = Observer(network)
    observer._memory[0][0, : network.size] = start
    return observer._track(observer._open_loop, observer._memory, inputs, None)


def _put(target: Floats, values: ArrayLike, name: str) -> None:
    """Copy one row in. NumPy alone would spread a single number over every column."""
    array = np.asarray(values)
    if array.size != len(target):
        raise InputError(f"{name} needs {len(target)} value(s), not {array.size}")
    target[:] = array if array.ndim < 2 else array.ravel()


def _check_gain(network: Network, gain: Gain) -> None:
    """The kernel does not check indices, so every shape is checked here."""
    size, outputs = network.size, network.outputs
    wanted: list[tuple[Floats, tuple[int, ...]]] = []
    if isinstance(gain, Schedule):
        basis = len(gain.opening)
        wanted = [
            (gain.start, (size,)),
            (gain.mixing, (len(network.matrices.readout) + 1, basis)),
            (gain.opening, (basis, size)),
            (gain.stages, (max(len(gain.stages), 1), outputs * basis, size)),
            (gain.limits, (2, size)),
            (gain.input_low, (network.inputs * (network.lags + 1),)),
            (gain.input_high, gain.input_low.shape),
        ]
    elif isinstance(gain, Kalman):
        square = size, size
        wanted = [(gain.start, (size,)), (gain.covariance, square), (gain.process, square)]
        wanted.append((gain.noise, (outputs,)))
    elif gain is not None:
        if len(network.layers) > 1 or not network.cells:
            raise InputError("a constant gain needs a single LSTM layer")
        wanted = [(gain.gain if isinstance(gain, Certificate) else gain, (network.cells, outputs))]
    for array, shape in wanted:
        if array.shape != shape or not np.isfinite(array).all():
            raise InputError(
                f"the gain does not belong to this network: it has an array of shape "
                f"{array.shape} where finite numbers of shape {shape} are needed"
            )
    if isinstance(gain, Certificate):
        fault = check(proof_system(network, gain.input_low, gain.input_high), gain)
        if fault:
            raise InputError(f"the certificate does not hold for this network: {fault}")
