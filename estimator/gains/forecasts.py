"""How well an observer's state foretells measured outputs: the test that needs no true state."""

import numpy as np
from numpy.typing import NDArray

from estimator.nn.equations import advance, measure
from estimator.nn.network import Floats
from estimator.observers.gains import predictor_gain
from estimator.observers.layout import box_table
from estimator.observers.observer import Estimates, Observer

HORIZON = 20
MOST_ORIGINS = 1000


def forecast_errors(
    observer: Observer,
    inputs: Floats,
    outputs: Floats,
    *,
    horizon: int = HORIZON,
    first: int = 50,
) -> Floats:
    """The RMSE (horizon, outputs) of forecasts 1 to `horizon` rows ahead, in the plant's units.

    The observer runs over the whole log; forecasts start on rows from `first` on. NaN where
    nothing was measured.
    """
    origins = spread(first, len(inputs) - horizon, MOST_ORIGINS)
    estimates = observer.run(inputs, outputs)
    misses = forecast_misses(observer, estimates, inputs, outputs, origins, horizon)
    return root_mean_square(misses, axis=1)


def forecast_misses(
    observer: Observer,
    estimates: Estimates,
    inputs: Floats,
    outputs: Floats,
    origins: NDArray[np.int64],
    horizon: int = HORIZON,
) -> Floats:
    """y − ŷ (horizon, origins, outputs): `Observer.forecast` from many rows at once."""
    network, scaling = observer.network, observer.network.output_scaling
    state, kick = estimates.states[origins], None
    if (gain := predictor_gain(observer.gain)) is not None:
        residual = (outputs[origins] - estimates.predictions[origins]) / np.asarray(scaling.scale)
        kick = np.nan_to_num(residual) @ gain.T
    misses = []
    for ahead in range(1, horizon + 1):
        features = network.features(inputs, origins + ahead)
        state = advance(np, network.matrices, state, features, kick, _box(observer, features))
        forecast = scaling.to_plant(measure(np, network.matrices, state, features))
        misses.append(outputs[origins + ahead] - forecast)
        kick = None
    return np.array(misses)


def spread(first: int, stop: int, most: int) -> NDArray[np.int64]:
    """The rows first … stop − 1, or `most` of them if they are more.

    Those come in runs of ten, so that a period in the log cannot hide any of its phases.
    """
    if stop - first <= most:
        return np.arange(first, stop)
    return (np.linspace(first, stop - 10, most // 10).astype(int)[:, None] + np.arange(10)).ravel()


def root_mean_square(values: Floats, axis: int = 0) -> Floats:
    """Over the entries that are not NaN; NaN if there are none."""
    with np.errstate(invalid="ignore"):
        return np.sqrt(np.nansum(values**2, axis) / (~np.isnan(values)).sum(axis))


def _box(observer: Observer, features: Floats) -> Floats | None:
    """The certificate's clamps for each row; none for a row that is out of range."""
    proof = observer.certificate
    if proof is None:
        return None
    inside = ((features >= proof.input_low) & (features <= proof.input_high)).all(axis=1)
    open_box = np.array([-np.inf, np.inf, -np.inf, np.inf])[:, None, None]
    return np.where(inside[:, None], box_table(proof)[:, None], open_box)
