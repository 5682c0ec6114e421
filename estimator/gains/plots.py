"""Figures of a tracked log: states, errors, and forecasts by horizon."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from estimator.gains.tracker import Tracking
from estimator.gains.trials import state_error
from estimator.nn.network import Floats
from rnnlab.figures import literal, new_figure

SHOWN_ROWS, SHOWN_OUTPUTS, SHOWN_STATES = 300, 3, 6
LABELS = {"gain": "gain", "ekf": "EKF", "open_loop": "open loop"}
STYLES: dict[str, dict[str, Any]] = {
    "gain": {"color": "C0", "linewidth": 2.2},
    "ekf": {"color": "C1"},
    "open_loop": {"color": "0.35", "linestyle": "--"},
}


def states_figure(
    tracking: Tracking, outputs: Floats, names: Sequence[str], truth: Floats | None = None
) -> Figure:
    """The first rows: outputs and their predictions, the liveliest states, and error or bound."""
    network, rows = tracking.observer.network, slice(SHOWN_ROWS)
    shown, with_error = names[:SHOWN_OUTPUTS], truth is not None or tracking.bound is not None
    count = len(shown) + 1 + with_error
    figure, grid = new_figure(count, size=(8, 1.9 * count + 0.6), sharex=True)
    axes = grid[:, 0]
    for k, name in enumerate(shown):
        axes[k].plot(outputs[rows, k], ".", color="0.45", markersize=3, label="measured")
        axes[k].plot(tracking.predictions[rows, k], label="predicted")
        axes[k].set_ylabel(literal(name))
    _legend(axes[0])

    panel, letter = axes[len(shown)], "c" if network.cells else "h"
    states = tracking.states[rows, : network.cells or None]
    for colour, k in enumerate(np.sort(np.argsort(-states.std(axis=0))[:SHOWN_STATES])):
        panel.plot(states[:, k], color=f"C{colour}", label=f"{letter}{k}")
        if truth is not None:
            panel.plot(truth[rows, k], ":", color="black", linewidth=1)
    panel.set_ylabel("estimate" if truth is None else "estimate (true: dots)")
    _legend(panel)

    if truth is not None:
        error = state_error(network, truth[rows], tracking.states[rows])
        axes[-1].semilogy(np.maximum(error, 1e-16), label="error")
    if tracking.bound is not None:
        axes[-1].semilogy(tracking.bound[rows], color="C3", label="bound")
    if with_error:
        axes[-1].set_ylabel(f"error in {letter}")
        _legend(axes[-1])
    axes[-1].set_xlabel("row")
    return figure


def comparison_figure(tracking: Tracking, names: Sequence[str]) -> Figure:
    """Gain, EKF and open loop: state error on simulated copies, and forecasts of measured rows."""
    comparison = tracking.comparison
    shown = names[:SHOWN_OUTPUTS] if comparison.forecast else []
    figure, grid = new_figure(1, 1 + len(shown), size=(4.4 * (1 + len(shown)), 3.6))
    first = grid[0, 0]
    for name, errors in comparison.startup.items():
        first.semilogy(errors, label=LABELS[name], **STYLES[name])
    first.set(title="Simulated copies, caught mid-run", xlabel="row", ylabel="state error")
    first.legend(frameon=False)
    _draw_forecasts(grid[0, 1:], comparison.forecast, shown)
    return figure


def forecast_figure(errors: Mapping[str, Floats], names: Sequence[str]) -> Figure:
    """RMSE (horizon, outputs) by horizon: a line for each label, a panel for each output."""
    shown = names[:SHOWN_OUTPUTS]
    figure, grid = new_figure(1, len(shown), size=(4.8 * len(shown), 3.6))
    _draw_forecasts(grid[0], errors, shown)
    grid[0, 0].legend(frameon=False)
    return figure


def _draw_forecasts(axes: Any, errors: Mapping[str, Floats], names: Sequence[str]) -> None:
    for k, (panel, name) in enumerate(zip(axes, names, strict=True)):
        for label, table in errors.items():
            horizons = np.arange(1, len(table) + 1)
            panel.plot(
                horizons, table[:, k], label=LABELS.get(label, label), **STYLES.get(label, {})
            )
        panel.set(title="Forecasts of held-out rows", xlabel="rows ahead")
        panel.set_ylabel(f"RMSE of {literal(name)}")
        panel.set_ylim(0, 1.05 * panel.get_ylim()[1])
        panel.xaxis.get_major_locator().set_params(integer=True, steps=[1, 2, 5, 10])


def _legend(panel: Any) -> None:
    panel.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
