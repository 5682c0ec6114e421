"""The figures of the paper's experiment."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from rnnfsm.paper.experiment import Emulation
from rnnfsm.paper.scoring import best_line
from rnnlab.figures import new_figure

LOSS_POINTS = 100
PATH_ROWS = 30


def loss_figure(result: Emulation) -> Figure:
    """The loss of every start, averaged over stretches of updates."""
    figure, ((axes,),) = new_figure(size=(7, 4))
    stretches = np.array_split(np.arange(len(result.loss)), min(LOSS_POINTS, len(result.loss)))
    updates = [stretch[-1] + 1 for stretch in stretches]
    loss = np.array([result.loss[stretch].mean(axis=0) for stretch in stretches])
    axes.semilogy(updates, loss, color="0.8", linewidth=0.6)[0].set_label("every start")
    axes.semilogy(updates, loss[:, result.start], color="C0", label="the chosen start")
    axes.set(xlabel="update", ylabel="E", title="Autocorrelation loss")
    axes.legend()
    return figure


def autocorrelation_figure(result: Emulation) -> Figure:
    """The chosen network's `R(τ)` against its target."""
    panels = len(result.probabilities)
    figure, (row,) = new_figure(1, panels, size=(2 + 2.8 * panels, 3.6), sharey=True)
    curves = zip(row, result.probabilities, result.target, result.autocorrelation, strict=True)
    for axes, probability, target, measured in curves:
        axes.plot(target, "o--", color="0.3", fillstyle="none", markersize=9, label="machine")
        axes.plot(measured, ".-", color="C0", label="network")
        axes.set(xlabel="lag τ", title=f"P(input 1) = {probability}")
    row[0].set_ylabel("R(τ)")
    row[0].legend()
    return figure


def states_figure(result: Emulation) -> Figure:
    """The paper's Figure 2, beside the same network before training."""
    figure, (row,) = new_figure(1, 2, size=(9, 4.4))
    responses = {"Trained": result.response, "Untrained": result.untrained_response}
    for axes, (name, response) in zip(row, responses.items(), strict=True):
        points = response.states[result.start]
        _scatter(axes, points, result.true_states)
        share, normal, offset = best_line(points, result.true_states)
        centre = points.mean(axis=0)
        through = centre + normal * (offset - normal @ centre) / (normal @ normal)
        along = np.array([normal[1], -normal[0]]) / np.linalg.norm(normal)
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        axes.axline(tuple(through), tuple(through + along), color="0.3", linestyle="--")
        axes.set_title(f"{name}: a line tells the state on {share:.1%} of rows", fontsize=11)
    return figure


def transitions_figure(result: Emulation) -> Figure:
    """The paper's Figure 3: the path of the network's state over a few rows."""
    figure, ((axes,),) = new_figure(size=(5.5, 4.6))
    points = result.response.states[result.start, :PATH_ROWS]
    _scatter(axes, points, result.true_states[:PATH_ROWS])
    arrow = {"arrowstyle": "->", "color": "0.4", "connectionstyle": "arc3,rad=0.12", "alpha": 0.6}
    for before, after in pairwise(points):
        axes.annotate("", tuple(after), tuple(before), arrowprops=arrow)
    axes.set_title(f"State transitions over {PATH_ROWS} rows")
    return figure


def _scatter(axes: Axes, points: NDArray[np.float32], states: NDArray[np.int32]) -> None:
    for state, marker in enumerate("ox"):
        x, y = points[states == state].T
        axes.plot(x, y, marker, fillstyle="none", label=f"machine in s = {state}")
    axes.set(xlabel="state unit $y^3$", ylabel="state unit $y^4$")
    axes.margins(0.12)
    axes.locator_params(nbins=5)
    axes.legend()
