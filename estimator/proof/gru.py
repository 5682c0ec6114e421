"""What a proof needs to know of a GRU: a box that holds it, and the slopes of its error.

    h⁺ = n + z (h − n)        n = tanh(W_n u + b_n + r m)        m = U_n h + b′

Its observer adds K r to h, which is never clipped, and clips the arguments of r and z to the values
that the plant's can take. A GRU's `Box` holds those limits in place of a cell's.
"""

from collections.abc import Iterator

import numpy as np

from estimator.proof.system import CELL_ROUNDING, ROUNDING, Array, System, sigmoid


def limits(system: System) -> Iterator[tuple[Array, ...]]:
    """Ever smaller limits on the arguments of (r, z) and on h, since h tends to the range of n."""
    n = system.units
    W, U, b = system.input_weight, system.recurrent_weight, system.bias
    driven = image(W, np.array([system.input_low, system.input_high]), b)
    hidden = np.outer([-1, 1], np.ones(n))
    while True:
        gates = driven[:, : 2 * n] + image(U[: 2 * n], hidden)
        yield *gates, *hidden
        reset, leak = sigmoid(gates[:, :n]), sigmoid(-gates[1, n:])
        if system.reset_first:
            fed = image(U[2 * n :], product(reset, hidden), system.reset_bias)
        else:
            fed = product(reset, image(U[2 * n :], hidden, system.reset_bias))
        new = _with_zero(np.tanh(driven[:, 2 * n :] + fed)) + np.outer(
            [-2, 2], CELL_ROUNDING / leak
        )
        hidden = new.clip(*hidden)


def slopes(system: System, gates: Array, hidden: Array) -> Array:
    """The intervals (2, 6, n) of the slopes that `condition.py` lists for a GRU.

    The clips scale the slopes of r and z by a factor in [0, 1]. The argument of n is not clipped,
    so tanh′ is anywhere in [0, 1].
    """
    n = system.units
    nearest = sigmoid(np.clip(0, *gates))
    (r, z), (steep_r, steep_z) = np.hsplit(sigmoid(gates), 2), np.split(nearest * (1 - nearest), 2)
    by_update, none = np.outer([-1, 1], (hidden[1] - hidden[0]) * steep_z), np.zeros((2, n))
    if system.reset_first:
        by_new = np.outer([-0.5, 0.5], 1 - z[0])
        return np.stack([r, _with_zero(hidden) * steep_r, z, by_update, by_new, none], axis=1)
    m = image(system.recurrent_weight[2 * n :], hidden, system.reset_bias)
    return np.stack([_with_zero(r), _with_zero(m) * steep_r, z, by_update, none, none], axis=1)


def image(weight: Array, interval: Array, bias: Array = 0.0) -> Array:
    """The interval (2, rows) of weight · x + bias, with room for rounding in float32."""
    radius = abs(weight) @ (interval[1] - interval[0]) / 2
    radius += ROUNDING * (1 + abs(bias) + abs(weight) @ abs(interval).max(axis=0))
    return weight @ interval.mean(axis=0) + bias + np.outer([-1, 1], radius)


def product(left: Array, right: Array) -> Array:
    """The interval (2, n) of a product of two intervals."""
    corners = left[:, None] * right[None]
    return np.array([corners.min(axis=(0, 1)), corners.max(axis=(0, 1))])


def _with_zero(interval: Array) -> Array:
    return np.array([np.minimum(interval[0], 0), np.maximum(interval[1], 0)])
