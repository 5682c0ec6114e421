"""The figures of the paper's experiment."""

from itertools import cycle, pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from numpy.typing import NDArray

from rnnfsm.paper.experiment import Emulation
from rnnfsm.paper.scoring import best_line, plane
from rnnlab.figures import literal, new_figure

LOSS_POINTS = 100
PATH_ROWS = 30
PANELS_IN_A_ROW = 5


def loss_figure(result: Emulation) -> Figure:
    """The loss of every start, averaged over stretches of updates."""
    figure, ((axes,),) = new_figure(size=(7, 4))
    stretches = np.array_split(np.arange(len(result.loss)), min(LOSS_POINTS, len(result.loss)))
    updates = [stretch[-1] + 1 for stretch in stretches]
    loss = np.array([result.loss[stretch].mean(axis=0) for stretch in stretches])
    axes.plot(updates, loss, color="0.8", linewidth=0.6)[0].set_label("every start")
    axes.plot(updates, loss[:, result.start], color="C0", label="the chosen start")
    if (loss > 0).all():
        axes.set_yscale("log")
        axes.minorticks_off()
        axes.yaxis.set_major_formatter("{x:g}")  # typesetting powers takes longer than the figure
    axes.set(xlabel="update", ylabel="E", title="Autocorrelation loss")
    axes.legend(loc="upper right")
    return figure


def autocorrelation_figure(result: Emulation) -> Figure:
    """The chosen network's `R(τ)` against its target, under each distribution of the input."""
    count, names = len(result.autocorrelation), result.machine.inputs
    rows, columns = -(-count // PANELS_IN_A_ROW), min(count, PANELS_IN_A_ROW)
    figure, grid = new_figure(rows, columns, size=(2 + 2.8 * columns, 3.6 * rows), sharey=True)
    curves = zip(
        result.target.distributions, result.target.values, result.autocorrelation, strict=True
    )
    for axes, (chances, target, measured) in zip(grid.flat, curves, strict=False):
        axes.plot(target, "o--", color="0.3", fillstyle="none", markersize=9, label="machine")
        axes.plot(measured, ".-", color="C0", label="network")
        symbol = chances.argmax() if len(names) > 2 else -1
        axes.set(xlabel="lag τ", title=f"P(input {literal(names[symbol])}) = {chances[symbol]:.2g}")
        axes.xaxis.get_major_locator().set_params(integer=True)
    for axes in grid.flat[count:]:
        axes.remove()
    grid[0, 0].set_ylabel("R(τ)")
    grid[0, 0].legend()
    return figure


def states_figure(result: Emulation) -> Figure:
    """The paper's Figure 2, beside the same network before training."""
    figure, (row,) = new_figure(1, 2, size=(9, 4.4))
    responses = {"Trained": result.response, "Untrained": result.untrained_response}
    for axes, (title, response) in zip(row, responses.items(), strict=True):
        points = _scatter(axes, response.states[result.start], result.true_states)
        if result.score.separation is not None:
            share, normal, offset = best_line(points, result.true_states)
            centre = points.mean(axis=0)
            through = centre + normal * (offset - normal @ centre) / (normal @ normal)
            along = np.array([normal[1], -normal[0]]) / np.linalg.norm(normal)
            axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
            axes.axline(tuple(through), tuple(through + along), color="0.3", linestyle="--")
            title += f": a line tells the state on {share:.1%} of rows"
        axes.set_title(title, fontsize=11)
    return figure


def transitions_figure(result: Emulation) -> Figure:
    """The paper's Figure 3: the path of the network's state over a few rows."""
    figure, ((axes,),) = new_figure(size=(5.5, 4.6))
    states = result.response.states[result.start, :PATH_ROWS]
    points = _scatter(axes, states, result.true_states[:PATH_ROWS])
    arrow: Any = {"arrowstyle": "->", "connectionstyle": "arc3,rad=0.12", "mutation_scale": 10}
    arrow |= {"color": "0.4", "alpha": 0.6, "in_layout": False}
    for before, after in pairwise(points):
        tip = after + 0.04 * (before - after)  # clear of the marker
        axes.add_artist(FancyArrowPatch(before, tip, shrinkA=0, shrinkB=0, **arrow))
    axes.set_title(f"State transitions over {PATH_ROWS} rows")
    return figure


def _scatter(
    axes: Axes, states: NDArray[np.float32], true_states: NDArray[np.int32]
) -> NDArray[np.float32]:
    """Draw the network's states in a plane, marked by the machine's. Returns the points."""
    points = plane(states)
    for state, marker in zip(np.unique(true_states), cycle("ox^+sdv"), strict=False):
        x, y = points[true_states == state].T
        axes.plot(x, y, marker, fillstyle="none", label=f"machine in s = {state}")
    labels = {1: ("state unit", ""), 2: ("state unit y³", "state unit y⁴")}
    across, up = labels.get(states.shape[1], ("first principal component", "second"))
    axes.set(xlabel=across, ylabel=up)
    axes.margins(0.12)
    axes.locator_params(nbins=5)
    if true_states.max() < 8:
        axes.legend()
    return points
