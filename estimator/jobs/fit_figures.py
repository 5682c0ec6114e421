"""The figures of `lstm_fit` that are its own: the test simulation, and step responses."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from estimator.fitting.responses import Responses
from estimator.fitting.scores import LEFT_OUT, Scores
from rnnlab.figures import literal, new_figure
from rnnlab.logs import Log

SHOWN_SETTLED = 0.01  # a step response is drawn until it stays this near to its end


def simulation_figure(test: Scores, log: Log, times: Any | None) -> Figure:
    """Every test row of every output, with its error below, and the inputs."""
    names, axis = log.output_names, np.arange(len(test.measured)) if times is None else times
    heights = [2.5, 1] * len(names) + [1.5]
    size = 10, 0.75 * sum(heights) + 1.2
    figure, grid = new_figure(len(heights), size=size, sharex=True, height_ratios=heights)
    panels, dots = grid[:, 0], {"marker": ".", "linestyle": "", "rasterized": True}
    for k, name in enumerate(names):
        top, bottom, measured = panels[2 * k], panels[2 * k + 1], test.measured[:, k]
        top.plot(axis, measured, color="0.55", markersize=3, label="measured", **dots)
        top.plot(axis, test.simulated[:, k], "C1--", linewidth=1, label="from the zero state")
        top.plot(axis, test.primed[:, k], "C0", linewidth=1, label="after the rows read")
        top.axvspan(axis[0], axis[:LEFT_OUT][-1], color="0.92", zorder=0, label="read, not scored")
        top.set_ylabel(literal(log.label(name)))
        errors = (measured - test.primed[:, k])[LEFT_OUT:]
        bottom.plot(axis[LEFT_OUT:], errors, color="C0", markersize=2, **dots)
        bottom.axhline(0, color="0.7", linewidth=0.8)
        bottom.set_ylabel("error")
    _draw_inputs(panels[-1], axis, test.inputs, log)
    panels[-1].set_xlabel("test row" if times is None else literal(log.label(log.time_name)))
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=4, frameon=False)
    return figure


def steps_figure(responses: Responses, log: Log) -> Figure:
    """A panel for each output, with a line for each input's step."""
    changes, names = responses.steps * responses.sizes[:, None, None], log.output_names
    moving = abs(changes - changes[:, -1:]) > SHOWN_SETTLED * abs(changes).max(axis=(0, 1))
    rows = np.arange(
        min(np.flatnonzero(moving.any(axis=(0, 2))).max(initial=0) + 10, len(moving[0]))
    )
    dated = log.times is None or log.times.dtype.kind == "M" or len(log.times) < 2
    period = 1 if dated or log.times is None else np.median(np.diff(log.times))
    figure, grid = new_figure(len(names), size=(8, 2.2 * len(names) + 1.2), sharex=True)
    for k, (panel, name) in enumerate(zip(grid[:, 0], names, strict=True)):
        for change, size, cause in zip(changes, responses.sizes, log.input_names, strict=True):
            panel.plot(period * rows, change[rows, k], label=literal(f"{cause} + {size:.3g}"))
        panel.axhline(0, color="0.7", linewidth=0.8)
        panel.set_ylabel(literal(f"change of {log.label(name)}"))
    grid[0, 0].set_title("The network's step responses, from the inputs' means")
    grid[-1, 0].set_xlabel("rows" if dated else literal(log.label(log.time_name)))
    legend = grid[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=4, frameon=False)
    return figure


def _draw_inputs(panel: Any, axis: Any, inputs: Any, log: Log) -> None:
    """One input in its own units; several, each over its own range."""
    if inputs.shape[1] == 1:
        panel.plot(axis, inputs, color="0.3", linewidth=0.8)
        panel.set_ylabel(literal(log.label(log.input_names[0])))
        return
    for name, values in zip(log.input_names, inputs.T, strict=True):
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        label = literal(f"{log.label(name)}: {low:.4g} to {high:.4g}")
        panel.plot(axis, (values - low) / (high - low or 1), linewidth=0.8, label=label)
    panel.set(ylabel="inputs", yticks=[])
    panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.5), ncols=4, frameon=False)
