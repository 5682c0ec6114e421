"""How well an observer's state foretells measured outputs: the test that needs no true state."""

import numpy as np
from numpy.typing import NDArray

from estimator.nn.network import Floats
from estimator.observers.observer import Observer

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
    origins = spread(
        first, len(inputs) - horizon, max(affordable(Observer(observer.network), MOST_ORIGINS), 100)
    )
    return root_mean_square(forecast_misses(observer, inputs, outputs, origins, horizon), axis=1)


def forecast_misses(
    observer: Observer,
    inputs: Floats,
    outputs: Floats,
    origins: NDArray[np.int64],
    horizon: int = HORIZON,
) -> Floats:
    """y − ŷ (horizon, origins, outputs). An origin is the last row that the observer has seen."""
    forecasts = observer.run(inputs, outputs, origins=origins, horizon=horizon).forecasts
    return outputs[origins + np.arange(1, horizon + 1)[:, None]] - forecasts


def affordable(observer: Observer, rows: int) -> int:
    """`rows`, or as many as take a large observer the time that these take one of 64 units."""
    return max(int(rows * min(1, 20_000 / observer.cost)), rows // 200)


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
