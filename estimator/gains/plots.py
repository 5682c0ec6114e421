"""Figures of a tracked log: its first states, and errors by row and by horizon."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from estimator.gains.tracker import Tracking
from estimator.gains.trials import state_error
from estimator.nn.network import Floats
from rnnlab.figures import literal, new_figure

SHOWN_ROWS, SHOWN_STATES = 300, 6
LABELS = {"gain": "gain", "ekf": "EKF", "open_loop": "open loop"}
STYLES: dict[str, dict[str, Any]] = {
    "gain": {"color": "C0", "linewidth": 2.2},
    "ekf": {"color": "C1"},
    "open_loop": {"color": "0.35", "linestyle": "--"},
    "ARX": {"color": "C3"},
    "persistence": {"color": "C2", "linestyle": ":"},
}


def states_figure(tracking: Tracking, truth: Floats | None = None) -> Figure:
    """The first rows: the liveliest states, and their error or its bound."""
    network, rows = tracking.observer.network, slice(SHOWN_ROWS)
    count = 1 + (truth is not None or tracking.bound is not None)
    figure, grid = new_figure(count, size=(8, 2.6 * count + 0.6), sharex=True)
    top, bottom, letter = grid[0, 0], grid[-1, 0], "c" if network.cells else "h"
    states = tracking.states[rows, : network.cells or None]
    for colour, k in enumerate(np.sort(np.argsort(-states.std(axis=0))[:SHOWN_STATES])):
        top.plot(states[:, k], color=f"C{colour}", label=f"{letter}{k}")
        if truth is not None:
            top.plot(truth[rows, k], ":", color="black", linewidth=1)
    top.set_ylabel("estimate" if truth is None else "estimate (true: dots)")
    if truth is not None:
        error = state_error(network, truth[rows], tracking.states[rows])
        bottom.semilogy(np.maximum(error, 1e-16), label="error")
    if tracking.bound is not None:
        bottom.semilogy(tracking.bound[rows], color="C3", label="bound")
    if count > 1:
        bottom.set_ylabel(f"error in {letter}")
    for panel in grid.flat:
        panel.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    bottom.set_xlabel("row")
    return figure


def comparison_figure(tracking: Tracking, names: Sequence[str]) -> Figure:
    """Gain, EKF and open loop: state error on simulated copies, and forecasts of measured rows."""
    comparison = tracking.comparison
    figure, (first, *others) = _panels(1 + len(names) * bool(comparison.forecast))
    for name, errors in comparison.startup.items():
        first.semilogy(errors, label=LABELS[name], **STYLES[name])
    first.set(title="Simulated copies, caught mid-run", xlabel="row", ylabel="state error")
    first.legend(frameon=False)
    _draw_forecasts(others, comparison.forecast, names)
    return figure


def forecast_figure(errors: Mapping[str, Floats], names: Sequence[str]) -> Figure:
    """RMSE (horizon, outputs) by horizon: a line for each label, a panel for each output."""
    figure, panels = _panels(len(names))
    _draw_forecasts(panels, errors, names)
    panels[0].legend(frameon=False)
    return figure


def _panels(count: int) -> tuple[Figure, list[Any]]:
    columns = min(count, max(3, round(count**0.5)))
    rows = -(-count // columns)
    figure, grid = new_figure(rows, columns, size=(4.5 * columns, 3.4 * rows))
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def _draw_forecasts(axes: Any, errors: Mapping[str, Floats], names: Sequence[str]) -> None:
    for k, (panel, name) in enumerate(zip(axes, names, strict=False)):
        for label, table in errors.items():
            horizons = np.arange(1, len(table) + 1)
            panel.plot(
                horizons, table[:, k], label=LABELS.get(label, label), **STYLES.get(label, {})
            )
        panel.set(title="Forecasts of held-out rows", xlabel="rows ahead")
        panel.set_ylabel(f"RMSE of {literal(name)}")
        panel.set_ylim(0, 1.05 * panel.get_ylim()[1])
        panel.xaxis.get_major_locator().set_params(integer=True, steps=[1, 2, 5, 10])
