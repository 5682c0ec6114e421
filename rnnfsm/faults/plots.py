"""The figures of a tracked recording."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from rnnfsm.machine.mealy import UNDEFINED, Machine
from rnnlab.figures import literal, new_figure

if TYPE_CHECKING:
    from rnnfsm.faults.output_check import OutputCheck
    from rnnfsm.faults.tracker import Tracking

BINS = 200
CLOSE_UP = 120  # rows
MAX_PANELS = 6
BLUE, RED, GREY, AMBER = "#1f6fb4", "#c62828", "#c9ced6", "#e69500"


def plot_timeline(machine: Machine, tracking: "Tracking", axis: str = "row") -> Figure:
    """The whole recording above; below, the states around the first thing that went wrong."""
    figure, axes = new_figure(2, 1, size=(11, 6.5), height_ratios=(2, 3))
    whole, close = axes[:, 0]
    rows = len(tracking.states)
    edges = np.linspace(0, rows, min(BINS, rows) + 1).astype(int)

    def percent(marks: NDArray[np.bool_]) -> NDArray[np.float64]:
        return 100 * np.add.reduceat(marks, edges[:-1], dtype=int) / np.diff(edges)

    unknown, departs = tracking.states == UNDEFINED, tracking.mismatch == 1
    whole.stairs(percent(unknown), edges, fill=True, color=GREY, label="state not known")
    whole.stairs(percent(departs), edges, color=RED, label="departures")
    if len(tracking.slips):
        slips = edges[np.unique(np.searchsorted(edges, tracking.slips, side="right")) - 1]
        whole.plot(slips, np.zeros(len(slips)), "^", color=AMBER, clip_on=False, label="slips")
    for number, fault in enumerate(tracking.faults):
        label = literal(f"fault: input {fault.input[:24]} in state {fault.state[:24]}")
        whole.axvline(fault.first_row, color=f"C{(0, 2, 4, 5, 9)[number]}", ls="--", label=label)
    whole.set(xlim=(0, rows), ylim=(0, None), ylabel="% of rows", title=tracking.verdict)
    whole.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

    centre = int(departs.argmax()) if tracking.reason_row is None else tracking.reason_row
    first = max(0, min(centre - CLOSE_UP // 3, rows - CLOSE_UP))
    near = np.arange(first, min(first + CLOSE_UP, rows))
    whole.axvspan(near[0], near[-1] + 1, color=BLUE, alpha=0.12)
    shown, level = np.unique(tracking.states[near], return_inverse=True)
    close.step(near, np.where(unknown[near], np.nan, level), ".-", where="mid", color=BLUE, lw=0.7)
    close.plot(near[unknown[near]], level[unknown[near]], ".", color="grey")
    close.plot(near[departs[near]], level[departs[near]], "x", color=RED, ms=9, label="departure")
    ticks = np.arange(0, len(shown), -(-len(shown) // 30))
    names = ["not known" if s == UNDEFINED else literal(machine.states[s][:24]) for s in shown]
    close.set_yticks(ticks, [names[tick] for tick in ticks], fontsize=8)
    close.set(xlabel=axis, ylabel="state before the input")
    close.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for panel in (whole, close):
        panel.ticklabel_format(axis="x", style="plain", useOffset=False)
    return figure


def plot_autocorrelation(check: "OutputCheck") -> Figure:
    """The recorded autocorrelation against the machine's, for the outputs that differ most."""
    gaps = np.abs(check.recorded - check.expected) / (check.spread + 1e-9)
    worst = np.sort(np.argsort(-gaps.max(axis=1))[:MAX_PANELS])
    columns = min(len(worst), 3)
    rows = -(-len(worst) // columns)
    figure, axes = new_figure(rows, columns, size=(4 * columns, 3.2 * rows))
    for panel in axes.flat[len(worst) :]:
        panel.remove()
    for panel, group in zip(axes.flat, worst, strict=False):
        expected, margin = check.expected[group], 3 * check.spread[group]
        panel.errorbar(check.lags, expected, margin, color=BLUE, capsize=3, label="machine, ±3σ")
        panel.plot(check.lags, check.recorded[group], "o", color=RED, ms=4, label="recorded")
        name = literal(", ".join(check.groups[group])[:36])
        panel.set(title=f"output {name}", xlabel="lag τ", ylabel="R(τ)")
    axes[0, 0].legend(fontsize=8)
    figure.suptitle(f"{check.verdict}: p = {check.p_value:g}")
    return figure
