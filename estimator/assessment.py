"""What a log says of an observer and of its network, beside the EKF and the open loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from estimator.design import Designer, kalman_rows
from estimator.forecasts import HORIZON, forecast_errors, root_mean_square
from estimator.gains import Kalman
from estimator.network import Floats, Record
from estimator.observer import Observer
from estimator.trials import geometric_mean, startup_errors

HELD_OUT = 0.25  # the last share of each log, which no design sees
SHORTEST_SPLIT = 200  # rows; a shorter log is not split
MISFIT = 0.8  # a network whose error is this share of the output's spread explains next to nothing
RUN_IN = 20_000  # rows that an observer runs before, and then over, the held-out part


@dataclass(frozen=True)
class Comparison:
    """Figures for each of `gain`, `ekf` and `open_loop`."""

    startup: dict[str, Floats]  # (rows,): the state error on simulated copies, from a fresh start
    forecast: dict[str, Floats]  # (horizon, outputs): RMSE on held-out rows; empty if too few
    noise: Floats  # (outputs,): the deviation of the noise on those copies, in the plant's units

    @property
    def state_error(self) -> dict[str, float]:
        """The geometric mean of `startup` over its rows."""
        return {name: float(geometric_mean(errors)) for name, errors in self.startup.items()}

    @property
    def forecast_ratio(self) -> dict[str, Floats]:
        """`forecast` over the open loop's (horizon,), pooled over the outputs."""
        floored = {name: np.hypot(e, 0.01 * self.noise) for name, e in self.forecast.items()}
        return {name: root_mean_square(e / floored["open_loop"], 1) for name, e in floored.items()}


def design_rows(rows: int) -> int:
    """How many of a log's first rows a design may use."""
    return rows if rows < SHORTEST_SPLIT else int(rows * (1 - HELD_OUT))


def split(records: Sequence[Record]) -> tuple[list[Record], list[Record]]:
    """The parts of the logs for design, and for trials. A short log serves both."""
    cuts = [(u, y, design_rows(len(u))) for u, y in records]
    late = [(u[cut:], y[cut:]) if cut < len(u) else (u, y) for u, y, cut in cuts]
    return [(u[:cut], y[:cut]) for u, y, cut in cuts], late


def compare(
    observers: Mapping[str, Observer], records: Sequence[Record], designer: Designer
) -> Comparison:
    """Try each observer on fresh copies, and on the held-out rows of the longest log.

    The copies obey the network exactly, so on them the EKF is tuned for no disturbance.
    """
    network = designer.network
    rivals = {**observers, "ekf": Observer(network, designer.stiff_kalman())}
    startup = startup_errors(rivals, split(records)[1], designer.noise, seed=designer.seed)
    inputs, outputs = max(records, key=lambda log: len(log[0]))
    cut, budget = design_rows(len(inputs)), max(kalman_rows(network), 300)
    stop = min(cut + budget, len(inputs))
    forecast = {}
    if np.isfinite(outputs[cut + HORIZON : stop - HORIZON]).any():
        for name, observer in observers.items():
            begin = max(0, cut - (budget // 3 if isinstance(observer.gain, Kalman) else RUN_IN))
            log = inputs[begin:stop], outputs[begin:stop]
            forecast[name] = forecast_errors(observer, *log, first=cut - begin)
    return Comparison(startup, forecast, designer.noise * np.asarray(network.output_scaling.scale))


def misfit(records: Sequence[Record], designer: Designer) -> str | None:
    """Say so if the network plainly did not make one of these logs.

    That is so when an output is predicted hardly better than by its mean, both in free simulation
    and by a Kalman filter that only looks for the state (free simulation alone may be in the
    wrong basin).
    """
    network = designer.network
    scale = np.asarray(network.output_scaling.scale)
    negligible = 0.02 * np.linalg.norm(network.head, axis=1) * scale
    for number, (inputs, outputs) in enumerate(records):
        error, allowed = _error_and_spread(Observer(network), inputs[:RUN_IN], outputs[:RUN_IN])
        wrong = error > np.maximum(MISFIT * allowed, negligible)
        if wrong.any():
            rows, stiff = kalman_rows(network), Observer(network, designer.stiff_kalman())
            second, spread = _error_and_spread(stiff, inputs[:rows], outputs[:rows])
            wrong &= ~(second <= np.maximum(MISFIT * spread, negligible))
        if wrong.any():
            k, which = int(wrong.argmax()), f" {number}" if len(records) > 1 else ""
            return (
                f"the network does not fit log{which}: on output {k} its error is {error[k]:.3g}, "
                f"and the output itself varies by {allowed[k]:.3g}. Check the columns and their "
                "order, and give the scaling that it was trained with (input_mean=, input_scale=, "
                "output_mean=, output_scale=)"
            )
    return None


def _error_and_spread(observer: Observer, inputs: Floats, outputs: Floats) -> tuple[Floats, Floats]:
    """Each output's RMS residual and deviation, once settled; NaN if it is hardly measured."""
    settled = slice(min(len(inputs) // 3, 500), None)
    residuals = (outputs - observer.run(inputs, outputs).predictions)[settled]
    columns = [column[~np.isnan(column)] for column in outputs[settled].T]
    spread = np.array([column.std() if len(column) >= 20 else np.nan for column in columns])
    return root_mean_square(residuals), spread
