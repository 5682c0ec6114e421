"""The observer over one window of a log, with the exact derivatives of its errors by the weights.

This is a second, compiled copy of the LSTM's step and of the observer's recursion. A Gauss-Newton
step needs every row's derivative by every weight: carried forward with the state, they cost one
small matrix product a row, where autograd needs a backward pass for each row. A test holds the
errors to `Observer`'s, and the derivatives to finite differences.

The output gate is open. With v the output less the network's own, which is measured if the row is
seen and is otherwise v̂:

    c_t = cell(c_{t−1}, h_{t−1}, u_t) + K v_{t−1}         v̂_t = b_t + Σⱼ Aⱼ (v − b)_{t−j}
    ŷ_t = head·(h_t, 1) + v̂_t                             b_{t+1} = b_t + γ (v − b)_t
"""

from typing import Any

import numpy as np

from estimator.nn.network import Floats
from rnnlab.compiled import kernel

_OPTIONS: Any = {"fastmath": {"contract"}, "error_model": "numpy"}
_inner = kernel(**_OPTIONS, forceinline=True, _nrt=False)  # reference counts would double the time


@kernel(**_OPTIONS)
def window_errors(
    weights: tuple[Floats, ...],
    columns: tuple[Any, ...],
    integrator: tuple[float, int],
    window: tuple[Any, ...],
    errors: Floats,
    jacobian: Floats,
) -> None:
    """Fill `errors` (scored,) with ŷ − y, and `jacobian` (scored, free) with their derivatives.

    Args:
        weights: the gates i, f, g (3, n, m + n + 1), head (p, n + 1), K (n, p), A (p, order·p).
        columns: for each of those weights its column in `jacobian`, or −1 if it is held.
        integrator: γ, and the number of rows for which b stays at zero.
        window: inputs (rows, m), outputs (rows, p), and which outputs are seen and scored.
    """
    (n, p), lagged = weights[2].shape, weights[3].shape[1]
    width = jacobian.shape[1] // 32 * 32 + 32  # whole vectors, and a last column for held weights
    values = np.zeros((7, weights[0].shape[2] + p + 2 * lagged))
    slopes = np.zeros((2 * (n + p + lagged) + 2 * p, width), np.float32)
    _run(weights, columns, integrator, window, errors, jacobian, values, slopes)


@_inner
def _run(
    weights: tuple[Floats, ...],
    columns: tuple[Any, ...],
    integrator: tuple[float, int],
    window: tuple[Any, ...],
    errors: Floats,
    jacobian: Floats,
    values: Floats,
    slopes: Floats,
) -> None:
    gates, head, gain, ar = weights
    (inputs, outputs, seen, scored), (speed, hold) = window, integrator
    (n, p), m, lagged, free = gain.shape, inputs.shape[1], ar.shape[1], jacobian.shape[1]
    z, c, v, b = values[0, : m + n + 1], values[1, :n], values[2, :p], values[3, :p]
    past, through, row = values[4], values[5, :n], values[6, : n + p]
    # Each d_x holds the derivatives of x; d_old and d_new are those of (c, v).
    d_old, d_new, rest = slopes[: n + p], slopes[n + p : 2 * (n + p)], slopes[2 * (n + p) :]
    d_b, d_net, d_past = rest[:p], rest[p : 2 * p], rest[2 * p :]
    z[-1], newest, done = 1.0, 0, 0

    for t in range(len(inputs)):
        for j in range(m):
            z[j] = inputs[t, j]
        for k in range(n):
            i, f = _sigmoid(_dot(gates[0, k], z)), _sigmoid(_dot(gates[1, k], z))
            g = np.tanh(_dot(gates[2, k], z))
            if free:
                by = g * i * (1 - i), c[k] * f * (1 - f), i * (1 - g * g)
                for j in range(n):
                    row[j] = f if j == k else 0.0
                    for gate in range(3):
                        row[j] += by[gate] * gates[gate, k, m + j] * through[j]
                for j in range(p):
                    row[n + j] = gain[k, j]
                _combine(d_new[k], row, d_old)
                _scatter(d_new[k], columns[2][k], v, 1.0)
                for gate in range(3):
                    _scatter(d_new[k], columns[0][gate, k], z, by[gate])
            c[k] = f * c[k] + i * g + _dot(gain[k], v)
        for k in range(n):
            z[m + k] = np.tanh(c[k])
            through[k] = 1 - z[m + k] ** 2

        # The past is kept twice in a row, so that a ring of it is always one slice.
        recent, d_v = past[newest : newest + lagged], d_new[n:]
        for j in range(p):
            v[j] = b[j] + _dot(ar[j], recent)
            error = _dot(head[j], z[m:]) + v[j] - outputs[t, j]
            if free:
                for k in range(n):
                    row[k] = head[j, k] * through[k]
                _combine(d_net[j], row[:n], d_new)
                _scatter(d_net[j], columns[1][j], z[m:], 1.0)
                if scored[t, j] or not seen[t, j]:
                    _combine(d_v[j], ar[j], d_past[newest:])
                    _scatter(d_v[j], columns[3][j], recent, 1.0)
                    _add(d_v[j], d_v[j], d_b[j], 1.0)
            if scored[t, j]:
                errors[done] = error
                _add(jacobian[done], d_net[j], d_v[j], 1.0)
                done += 1
            if seen[t, j]:
                v[j] -= error
                _add(d_v[j], d_net[j], d_net[j], -2.0)
        newest = (newest - p) % lagged
        for j in range(p):
            for place in (newest + j, newest + j + lagged):
                past[place] = v[j] - b[j]
                _add(d_past[place], d_v[j], d_b[j], -1.0)
            if speed and t + 1 >= hold:
                b[j] += speed * past[newest + j]
                _add(d_b[j], d_b[j], d_past[newest + j], speed)
        d_old, d_new = d_new, d_old


@_inner
def _sigmoid(a: float) -> float:
    return 1 / (1 + np.exp(-a))


@_inner
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@_inner
def _combine(target: Floats, shares: Floats, rows: Floats) -> None:
    """target = shares · rows, four rows at a time: at these sizes, faster than a BLAS call."""
    for k in range(len(target)):
        target[k] = 0
    whole = len(shares) - len(shares) % 4
    for j in range(0, whole, 4):
        a, b = np.float32(shares[j]), np.float32(shares[j + 1])
        c, d = np.float32(shares[j + 2]), np.float32(shares[j + 3])
        for k in range(len(target)):
            target[k] += (
                a * rows[j, k] + b * rows[j + 1, k] + c * rows[j + 2, k] + d * rows[j + 3, k]
            )
    for j in range(whole, len(shares)):
        a = np.float32(shares[j])
        for k in range(len(target)):
            target[k] += a * rows[j, k]


@_inner
def _add(target: Floats, left: Floats, right: Floats, share: float) -> None:
    for k in range(len(target)):
        target[k] = left[k] + np.float32(share) * right[k]


@_inner
def _scatter(target: Floats, columns: Any, values: Floats, share: float) -> None:
    for k in range(len(columns)):
        target[columns[k]] += share * values[k]
