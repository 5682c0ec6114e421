"""The autocorrelation loss of every machine of one size: a sieve whose cost ignores the rows.

The loss is the paper's, each term divided by its sampling error. Noise scales the mean and the
responses by a contrast `c`, and the autocovariances by `c²`; both scales are fitted.
"""

import numpy as np
from numpy.typing import NDArray

from rnnfsm.blind.correlations import Correlations, symbol_values
from rnnfsm.blind.family import Family, Table, graphs, output_tables
from rnnfsm.machine.autocorrelation import long_run, step_matrix
from rnnlab.compiled import kernel

KEEP_AT_LEAST, KEEP_AT_MOST = 2000, 250_000
TOLERANCE = 4.0  # a machine within this mean squared error, in standard deviations, is kept
MIN_CONTRAST = 0.4
CHUNK = 1 << 18


def sift(states: int, symbols: int, correlations: Correlations) -> Family:
    """The machines of `states` states that the pair statistics do not rule out, best first."""
    next_state, output = graphs(states), output_tables(states, symbols)
    tolerated = TOLERANCE * np.isfinite(correlations.error).sum()
    kept, losses, cutoff = np.empty(0, np.int64), np.empty(0), np.inf
    step = max(1, CHUNK // len(output))
    for first in range(0, len(next_state), step):
        loss = losses_of(next_state[first : first + step], output, symbols, correlations, cutoff)
        passed = np.flatnonzero(loss < cutoff)
        kept = np.append(kept, first * len(output) + passed)
        losses = np.append(losses, loss.ravel()[passed])
        if len(losses) > KEEP_AT_LEAST:
            least, most = KEEP_AT_LEAST, min(KEEP_AT_MOST, len(losses))
            bounds = np.partition(np.append(losses, np.inf), [least, most])[[least, most]]
            cutoff = min(cutoff, np.clip(tolerated, *bounds))
            kept, losses = kept[losses <= cutoff], losses[losses <= cutoff]
    graph, table = np.divmod(kept[np.argsort(losses, kind="stable")], len(output))
    return Family(next_state[graph], output[table])


def losses_of(
    next_state: Table, output: Table, symbols: int, correlations: Correlations, cutoff: float
) -> NDArray[np.float64]:
    """`(graphs, output tables)` losses. One that reaches `cutoff` is not summed to its end."""
    inputs = np.column_stack([1 - correlations.probability, correlations.probability])
    by_group = np.repeat(next_state[:, None], len(inputs), axis=1)
    shares = long_run(step_matrix(by_group, inputs[:, None]))[:, :, 0].copy()
    values = np.ascontiguousarray(symbol_values(symbols)[output])
    loss = np.empty((len(next_state), len(output)))
    measured, weight = correlations.measured, correlations.error**-2
    _fill_losses(next_state, shares, values, inputs, measured, weight, cutoff, loss)
    return loss


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _fill_losses(
    next_state: Table,  # (graphs, states, 2)
    shares: NDArray[np.float64],  # (graphs, groups, states)
    values: NDArray[np.float64],  # (tables, states, 2)
    inputs: NDArray[np.float64],  # (groups, 2)
    measured: NDArray[np.float64],
    weight: NDArray[np.float64],
    cutoff: float,
    loss: NDArray[np.float64],
) -> None:
    states = next_state.shape[1]
    expected, earlier = np.empty(states), np.empty(states)
    for graph in range(len(next_state)):
        for table in range(len(values)):
            linear, square, total = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), 0.0
            for group in range(len(inputs)):
                q, p = inputs[group, 0], inputs[group, 1]
                mean = 0.0
                for lag in range(measured.shape[2]):
                    # expected[s] becomes the mean output, `lag` rows after the state s
                    pair = response = 0.0
                    for s in range(states):
                        zero, one = values[table, s, 0], values[table, s, 1]
                        if lag == 0:
                            after_zero, after_one, zero, one = zero, one, 1.0, 1.0
                        else:
                            after_zero = expected[next_state[graph, s, 0]]
                            after_one = expected[next_state[graph, s, 1]]
                        share = shares[graph, group, s]
                        pair += share * (q * zero * after_zero + p * one * after_one)
                        response += share * (after_one - after_zero)
                        earlier[s] = q * after_zero + p * after_one
                    for s in range(states):
                        expected[s] = earlier[s]
                    seen, trust = measured[group, 0, lag], weight[group, 0, lag]
                    if lag == 0:
                        mean, linear = pair, _add(linear, pair, seen, trust)
                    else:
                        square = _add(square, pair - mean * mean, seen, trust)
                    linear = _add(linear, response, measured[group, 1, lag], weight[group, 1, lag])
                    total = _residual(linear, MIN_CONTRAST) + _residual(square, MIN_CONTRAST**2)
                    if total >= cutoff:
                        break
                if total >= cutoff:
                    break
            loss[graph, table] = total


Sums = tuple[float, float, float]  # the weighted sums of model², model × seen and seen²


@kernel()
def _add(sums: Sums, model: float, seen: float, weight: float) -> Sums:
    return sums[0] + weight * model**2, sums[1] + weight * model * seen, sums[2] + weight * seen**2


@kernel(error_model="numpy")
def _residual(sums: Sums, least: float) -> float:
    """The least `Σ weight (c model − seen)²` for a scale `c` between `least` and 1."""
    scale = min(max(sums[1] / (sums[0] + 1e-30), least), 1.0)
    return scale * (scale * sums[0] - 2 * sums[1]) + sums[2]
