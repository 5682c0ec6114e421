"""The pair statistics of a recording, with their uncertainty."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rnnfsm.blind.rows import stretches
from rnnfsm.inference.rows import Rows

LAGS = 8
WINDOW = 64  # rows; the spread between windows gives the uncertainty
MIN_WINDOWS = 8
MAX_GROUPS = 3
MIN_VARIANCE = 1e-6  # of a probability that counts as varying
MIN_PROBABILITY = 0.05  # nearer to 0 or 1, a machine may take longer than a window to settle


@dataclass(frozen=True, eq=False)
class Correlations:
    """Statistics of the output's value `y`, for groups of rows with a similar input probability.

    The middle axis of `measured` and `error` holds, for `τ = 0 … LAGS`,

        0: the autocovariance `R(τ) − E[y]²`, and at `τ = 0` the mean `E[y]` in its place;
        1: the response `cov(p_t, y_{t+τ}) / var(p)`, what an input 1 adds to a later output.
    """

    probability: NDArray[np.float64]  # (groups,)
    measured: NDArray[np.float64]  # (groups, 2, LAGS + 1)
    error: NDArray[np.float64]  # likewise: one standard deviation, infinite if nothing is known


def symbol_values(symbols: int) -> NDArray[np.float64]:
    """The value of each output symbol. They add up to 0, so that noise only scales their means."""
    return np.linspace(-1, 1, symbols)


def measure(recording: Rows) -> Correlations:
    """The statistics of the largest groups of windows; a short recording may have none."""
    windows = stretches(recording, WINDOW)
    probability = recording.probability[windows]
    values = np.append(symbol_values(len(recording.output_names)), np.nan)[
        recording.outputs[windows]
    ]
    level, steady = probability.mean(axis=1), np.ptp(probability, axis=1) < 0.1
    group = 2 * np.rint(8 * level).astype(int) + steady
    sizes = np.bincount(group[np.minimum(level, 1 - level) >= MIN_PROBABILITY])
    largest = [g for g in np.argsort(-sizes, kind="stable")[:MAX_GROUPS] if sizes[g] >= MIN_WINDOWS]
    found = np.array([_statistics(values[group == g], probability[group == g]) for g in largest])
    measured, error = found.reshape(-1, 2, 2, LAGS + 1).swapaxes(0, 1).copy()
    return Correlations(np.array([level[group == g].mean() for g in largest]), measured, error)


def _statistics(
    values: NDArray[np.float64], probability: NDArray[np.float64]
) -> NDArray[np.float64]:
    """`(2, 2, LAGS + 1)`: the measurements of one group of windows, then their errors.

    A machine's statistics at the group's mean probability are exact if the rows' probabilities
    are independent. The error therefore includes the autocovariance of those.
    """
    mean = _mean(values)
    y, p = values - mean[0], probability - probability.mean()
    lagged = [(slice(WINDOW - lag), slice(lag, WINDOW)) for lag in range(LAGS + 1)]
    pairs = np.array([mean] + [_mean(y[:, a] * y[:, b]) for a, b in lagged[1:]]).T
    response = np.array([_mean(p[:, a] * y[:, b]) for a, b in lagged]).T
    variance, *covariances = (np.mean(p[:, a] * p[:, b]) for a, b in lagged)
    memory = np.abs(covariances).max()
    pairs[1] += 4 * memory
    response[1] += 4 * memory if variance > MIN_VARIANCE else np.inf
    return np.stack([pairs, response / max(variance, MIN_VARIANCE)], axis=1)


def _mean(samples: NDArray[np.float64]) -> tuple[float, float]:
    """The mean of `(windows, rows)` samples that may be NaN, and its standard error."""
    sums, counts = np.nansum(samples, axis=1), np.sum(~np.isnan(samples), axis=1)
    if not counts.any():
        return 0.0, np.inf
    mean = sums.sum() / counts.sum()
    return mean, (np.linalg.norm(sums - mean * counts) + WINDOW / 4) / counts.sum()
