"""An observer and its model as CasADi functions, for an MPC solver or for C.

Both are built from `equations`, work in the plant's units, and take and give column vectors.
"""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from estimator.nn import equations
from estimator.nn.network import Floats, Network
from estimator.observers.gains import Kalman, Schedule, predictor_gain
from estimator.observers.kernels import AT_REST
from estimator.observers.layout import box_table
from estimator.observers.observer import Observer
from estimator.proof import Certificate
from rnnlab.errors import InputError

try:
    import casadi
except ImportError:
    raise ImportError('the export needs CasADi: pip install ".[casadi]"') from None

Row = Any  # a CasADi expression of shape (1, size)

_XP = SimpleNamespace(
    tanh=casadi.tanh, minimum=casadi.fmin, maximum=casadi.fmax, hstack=casadi.hcat
)


@dataclass(frozen=True, eq=False)
class CasadiObserver:
    """`memory, x, prediction = step(memory, u, y)` from `memory = start`; `x, y = model(x, u)`.

    `step` is `Observer.step`; a NaN in y is no measurement. Its x starts a forecast with `model`,
    which is the bare network, smooth and without clamps. x begins with `Observer.state`; then come
    any lagged inputs, and the correction that the predictor still owes to the next row.
    """

    step: Any
    model: Any
    start: Floats

    def write_c(self, folder: str | Path) -> None:
        """Write observer.c and observer.h: `observer_start`, `observer_step`, `observer_model`."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        generator = casadi.CodeGenerator("observer.c", {"with_header": True})
        start = casadi.Function("observer_start", [], [casadi.MX(casadi.DM(self.start))])
        for function in (start, self.step, self.model):
            generator.add(function)
        generator.generate(f"{Path(folder)}/")


def to_casadi(observer: Observer) -> CasadiObserver:
    """Export any observer but an extended Kalman filter."""
    network, gain = observer.network, observer.gain
    if isinstance(gain, Kalman):
        raise InputError("an extended Kalman filter cannot be exported; use observer=gain")
    owed = 0 if predictor_gain(gain) is None else network.cells
    sizes = [network.size, network.inputs * network.lags, owed]
    guess = gain.start if isinstance(gain, Schedule) else np.zeros(0)
    start = np.concatenate([np.zeros(sum(sizes) + 2), guess])
    return CasadiObserver(
        _step(observer, [*sizes, 1, 1, len(guess)]), _model(network, sizes), start
    )


def _model(network: Network, sizes: list[int]) -> Any:
    x, u = casadi.MX.sym("x", sum(sizes)), casadi.MX.sym("u", network.inputs)
    state, past, kick = _split(x, sizes)
    features = casadi.hcat([_scaled(network, u), past])
    state = equations.advance(_XP, network.matrices, state, features, kick if sizes[2] else None)
    after = casadi.hcat([state, features[:, : sizes[1]], casadi.MX.zeros(kick.shape)])
    outputs = [after.T, _prediction(network, state, features).T]
    return casadi.Function("observer_model", [x, u], outputs, ["x", "u"], ["x_next", "y"])


def _step(observer: Observer, sizes: list[int]) -> Any:
    """The memory is x, a flag for the first row, the count of measured rows, and a second state."""
    network, gain = observer.network, observer.gain
    memory = casadi.MX.sym("memory", sum(sizes))
    u, y = casadi.MX.sym("u", network.inputs), casadi.MX.sym("y", network.outputs)
    before, past, kick, started, count, guess = _split(memory, sizes)

    newest = _scaled(network, u)
    first = casadi.repmat(newest, 1, network.lags + 1)  # row 0 stands in for earlier rows
    features = casadi.if_else(started, casadi.hcat([newest, past]), first)
    box = _box(gain, features) if isinstance(gain, Certificate) else None
    state = equations.advance(
        _XP, network.matrices, before, features, kick if sizes[2] else None, box
    )
    prediction = _prediction(network, state, features)
    present = casadi.fabs(y.T) < np.finfo(float).max  # false for NaN
    scale = network.output_scaling.table(network.outputs)[1:]

    def residual(of: Row) -> Row:
        return casadi.if_else(present, (y.T - _prediction(network, of, features)) / scale, 0)

    if isinstance(gain, Schedule):
        guess = equations.advance(_XP, network.matrices, guess, features)
        surprise = casadi.mmax(casadi.fabs(residual(state)))
        running = casadi.if_else(count == 0, guess, state)  # unless the log starts from rest
        corrected = _corrected(gain, running, features, residual(running), started, count)
        state = casadi.if_else(surprise > AT_REST * (count == 0), corrected, state)
    elif (constant := predictor_gain(gain)) is not None:
        kick = residual(state) @ constant.T

    x = casadi.hcat([state, features[:, : sizes[1]], kick])
    after = casadi.hcat([x, 1, count + casadi.mmax(present), guess])
    names = ["memory", "u", "y"], ["memory_next", "x", "prediction"]
    return casadi.Function("observer_step", [memory, u, y], [after.T, x.T, prediction.T], *names)


def _corrected(
    gain: Schedule, state: Row, features: Row, residual: Row, started: Row, count: Row
) -> Row:
    """The correction of `gains.Schedule`."""
    phi, stages = equations.basis(_XP, gain.mixing, state, features), len(gain.stages)
    chosen = casadi.fmin(count, stages - 1) == casadi.DM(np.arange(stages)).T
    weights = equations.products(_XP, chosen, equations.products(_XP, residual, phi))
    moved = state + weights @ np.vstack(list(gain.stages)) + (1 - started) * (phi @ gain.opening)
    return equations.confine(_XP, moved, state, gain.limits[:1], gain.limits[1:])


def _box(certificate: Certificate, features: Row) -> list[Row]:
    """The certificate's clamps, which are lifted while an input is out of range."""
    low, high = certificate.input_low[None], certificate.input_high[None]
    inside = casadi.mmin((features >= low) * (features <= high))
    lifted = np.finfo(float).max * np.array([-1, 1, -1, 1])
    limits = zip(box_table(certificate), lifted, strict=True)
    return [casadi.if_else(inside, limit[None], wide) for limit, wide in limits]


def _split(column: Any, sizes: list[int]) -> list[Row]:
    return casadi.horzsplit(column.T, np.cumsum([0, *sizes]).tolist())


def _scaled(network: Network, u: Any) -> Row:
    mean, scale = network.input_scaling.table(network.inputs)[:, None]
    return (u.T - mean) / scale


def _prediction(network: Network, state: Row, features: Row) -> Row:
    mean, scale = network.output_scaling.table(network.outputs)[:, None]
    return equations.measure(_XP, network.matrices, state, features) * scale + mean
