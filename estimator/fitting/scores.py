"""How a fitted network and its observer do on the test rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from estimator.gains.forecasts import HORIZON, forecast_errors, root_mean_square
from estimator.nn.network import Floats, Network, Record
from estimator.observers.observer import Observer

LEFT_OUT = 50  # rows at the start of each test recording


@dataclass(frozen=True, eq=False)
class Scores:
    """All in the plant's units. An error is NaN if no test row past the first 50 measures it."""

    rmse: Floats  # (outputs,): free simulation from the zero state, which sees no measurement
    primed_rmse: Floats  # (outputs,): the same after the observer has read the rows left out
    forecast_rmse: dict[str, Floats]  # (horizon, outputs) for `gain` and `open_loop`, or empty
    measured: Floats  # (rows, outputs), one recording after another
    simulated: Floats  # (rows, outputs): the simulation behind `rmse`
    rows_out_of_range: int


def score(observer: Observer, test: Sequence[Record], input_range: Floats) -> Scores:
    """Score each recording from its own first row; forecasts are those of the longest."""
    open_loop = Observer(observer.network)
    simulated = [open_loop.run(u).predictions for u, _ in test]
    primed = [observer.run(u, _first_rows(y)).predictions for u, y in test]
    inputs, measured = (np.vstack(side) for side in zip(*test, strict=True))
    longest, forecasts = max(test, key=lambda log: len(log[0])), {}
    if np.isfinite(longest[1][LEFT_OUT + HORIZON :]).any():
        rivals = {"gain": observer, "open_loop": open_loop}
        forecasts = {k: forecast_errors(v, *longest, first=LEFT_OUT) for k, v in rivals.items()}
    outside = (inputs < input_range[:, 0]) | (inputs > input_range[:, 1])
    return Scores(
        rmse=_rmse(test, simulated),
        primed_rmse=_rmse(test, primed),
        forecast_rmse=forecasts,
        measured=measured,
        simulated=np.vstack(simulated),
        rows_out_of_range=int(outside.any(axis=1).sum()),
    )


def simulation_rmse(network: Network, test: Sequence[Record]) -> Floats:
    """`Scores.rmse` alone."""
    return _rmse(test, [Observer(network).run(u).predictions for u, _ in test])


def _first_rows(outputs: Floats) -> Floats:
    return np.where(np.arange(len(outputs))[:, None] < LEFT_OUT, outputs, np.nan)


def _rmse(test: Sequence[Record], predictions: Sequence[Floats]) -> Floats:
    pairs = zip(test, predictions, strict=True)
    return root_mean_square(np.vstack([(y - guess)[LEFT_OUT:] for (_, y), guess in pairs]))
