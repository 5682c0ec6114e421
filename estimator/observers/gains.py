"""The ways in which an observer turns a residual r = y − ŷ into a correction.

All are in the network's own units. With z = (x, features, 1) for the predicted state x:

    None          no correction: the open loop
    an array K    the paper's predictor, ĉ_{t+1} += K r_t
    Certificate   the same, with the clamps under which it is proved
    Schedule      x += K(z, n) r, where n counts the rows measured so far
    Kalman        x += K r, with K from the extended Kalman filter's covariance
"""

from dataclasses import dataclass

from estimator.nn.network import Floats
from estimator.proof import Certificate


@dataclass(frozen=True, eq=False)
class Schedule:
    """A gain that depends on the state, and on how many rows have been measured.

        φ = tanh(z · mixing)        x += (r ⊗ φ) · stages[n]

    The last stage holds from then on. On the very first row x also moves by φ · opening, since
    that row's input says something about the state before it.
    """

    start: Floats  # (state,): the best guess at a state that is caught mid-run
    mixing: Floats  # (state + features + 1, basis)
    opening: Floats  # (basis, state)
    stages: Floats  # (stages, outputs · basis, state)
    limits: Floats  # (2, state): no correction moves x farther outside these
    input_low: Floats  # (features,): the range of the inputs that the gain is meant for
    input_high: Floats


@dataclass(frozen=True, eq=False)
class Kalman:
    """The tuning of an extended Kalman filter."""

    start: Floats  # (state,)
    covariance: Floats  # (state, state): of the error of `start`
    process: Floats  # (state, state): of what disturbs the state on each row
    noise: Floats  # (outputs,): the variance of each measurement's error


Gain = Floats | Certificate | Schedule | Kalman | None


def predictor_gain(gain: Gain) -> Floats | None:
    """K (cells, outputs), if `gain` is the paper's predictor."""
    if isinstance(gain, Certificate):
        return gain.gain
    return None if isinstance(gain, Schedule | Kalman) else gain
