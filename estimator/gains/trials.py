"""Observers tried on simulated copies that their design never saw. Evidence, never proof."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from estimator.gains.copies import run_copies
from estimator.gains.design import kalman_rows
from estimator.gains.forecasts import affordable
from estimator.nn.network import Floats, Network, Record
from estimator.observers.observer import Observer

TRIALS = 64
LENGTHS = (250, 3000)  # a trial that has not passed after the first gets the second
STARTUP = 60  # rows over which observers are compared


@dataclass(frozen=True)
class Trials:
    """How many noise-free trials were run, and in how many the error fell."""

    count: int
    passed: int

    @property
    def guarantee(self) -> str:
        """`tested` if the error fell in every trial, else `none`."""
        return "tested" if self.passed == self.count else "none"


def held_out_trials(observer: Observer, records: Sequence[Record], *, seed: int = 0) -> Trials:
    """Start the observer on copies caught mid-run, on inputs like those of `records`.

    Half of the copies began in a random state. The error has fallen if it ends below a hundredth
    of the first error; or below half of it and still falling, which is all that a slow state can
    show. An error that is stuck, as in a hidden bistable neuron, fails.
    """
    network, rng = observer.network, np.random.default_rng([seed, 2])
    count = max(affordable(observer, 4 * TRIALS * LENGTHS[-1]) // LENGTHS[-1], 8)
    count = min(count, TRIALS)
    passed = 0
    for trial in range(count):
        copy = run_copies(network, records, rng, count=1, rows=LENGTHS[-1], wild=trial % 2)
        inputs, states = copy.inputs[0], copy.states[0]
        outputs = np.where(copy.measured[0], copy.outputs[0], np.nan)
        first = np.linalg.norm(states[0])  # an observer starts from zero
        for rows in LENGTHS:
            estimates = observer.run(inputs[:rows], outputs[:rows]).states
            errors = np.linalg.norm(states[:rows] - estimates, axis=1)
            middle, last = errors[rows // 4 : rows // 2].mean(), errors[-rows // 4 :].mean()
            if last <= first / 100 or (
                rows == LENGTHS[-1] and last <= min(first / 2, 0.9 * middle)
            ):
                passed += 1
                break
    return Trials(count, passed)


def startup_errors(
    observers: Mapping[str, Observer], records: Sequence[Record], noise: Floats, *, seed: int = 0
) -> dict[str, Floats]:
    """Each observer's state error on its first rows (rows,), a geometric mean over fresh starts.

    `noise` is the deviation of the measurements' error, in the network's units.
    """
    network, rng = next(iter(observers.values())).network, np.random.default_rng([seed, 3])
    count = int(np.clip(kalman_rows(network) // STARTUP, 3, 40))
    copies = run_copies(network, records, rng, count=count, rows=STARTUP, wild=1.0)
    deviation = noise * network.output_scaling.scale
    noisy = copies.outputs + deviation * rng.normal(size=copies.outputs.shape)
    logs = list(zip(copies.inputs, np.where(copies.measured, noisy, np.nan), strict=True))
    errors = {}
    for name, observer in observers.items():
        estimates = np.array([observer.run(*log).states for log in logs])
        errors[name] = geometric_mean(state_error(network, copies.states, estimates))
    return errors


def state_error(network: Network, states: Floats, estimates: Floats) -> Floats:
    """‖c − ĉ‖₂ along the last axis; ‖h − ĥ‖₂ for a GRU."""
    return np.linalg.norm((states - estimates)[..., : network.cells or None], axis=-1)


def geometric_mean(errors: Floats) -> Floats:
    """Over the first axis. An error at the level of rounding counts as 1e-12."""
    return np.exp(np.log(np.maximum(errors, 1e-12)).mean(axis=0))
