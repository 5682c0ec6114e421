"""The figure of a machine learned without inputs."""

import numpy as np
from matplotlib.figure import Figure

from rnnfsm.blind.correlations import LAGS, symbol_values
from rnnfsm.blind.learner import BlindResult
from rnnfsm.machine.autocorrelation import exact_autocorrelation, stationary_distribution
from rnnlab.figures import new_figure


def autocorrelation_figure(result: BlindResult) -> Figure:
    """The measured autocovariance beside the machine's, at each main input probability."""
    machine, found = result.machine, result.correlations
    symbols, lags = len(machine.outputs), np.arange(1, LAGS + 1)
    values = symbol_values(symbols) * (1 - result.flip * symbols / max(symbols - 1, 1))
    groups = np.argsort(found.probability)
    figure, (row,) = new_figure(1, len(groups), size=(2.5 + 2.8 * len(groups), 3.6), sharey=True)
    for axes, group in zip(row, groups, strict=True):
        p = found.probability[group]
        mean = stationary_distribution(machine, p) @ values[machine.output] @ [1 - p, p]
        exact = exact_autocorrelation(machine, p, LAGS, values=values)[1:] - mean**2
        measured, error = found.measured[group, 0, 1:], found.error[group, 0, 1:]
        axes.errorbar(lags, measured, 2 * error, fmt="o", color="0.3", label="recording, ± 2σ")
        axes.plot(lags, exact, ".-", color="C0", label="machine, with its noise", zorder=3)
        axes.set(xlabel="lag τ", title=f"P(input 1) ≈ {p:.2f}")
    row[0].set_ylabel("R(τ) − mean², outputs from −1 to 1")
    row[0].legend()
    return figure
