"""The observers of `gains`, compiled, one row after another.

The neurons' equations come from `equations`; here they are looped over in place. The working
vector is z = (x, features, 1). `layout` lays out the tuples of arrays that `track` takes.

numba's cache watches this file alone: after a change to `equations` or `scalar`, touch it.
"""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from estimator.nn.equations import (
    clamped_hidden,
    clip,
    confine,
    gru_hidden,
    lstm_cell,
    lstm_hidden,
    sigmoid,
)
from estimator.nn.network import Floats
from estimator.observers import scalar
from rnnlab.compiled import kernel

Arrays = tuple[Any, ...]

AT_REST = 1e-6  # a first residual below this is rounding: the log does start from a zero state
NUDGE = 1e-7  # the step of the finite differences that give the Kalman filter its Jacobian

# Nothing here allocates, so numba's reference counts (`_nrt`) are off: they cost a third of a row.
_FAST: Any = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False}
_INNER: Any = _FAST | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_helper = njit(**_INNER)

for _equation in (sigmoid, clip, lstm_cell, lstm_hidden, gru_hidden, clamped_hidden, confine):
    register_jitable(**_FAST, forceinline=True)(_equation)


@_helper
def _copy(target: Floats, source: Floats) -> None:
    for k in range(len(target)):
        target[k] = source[k]


@_helper
def _fill(target: Floats, value: float) -> None:
    for k in range(len(target)):
        target[k] = value


@_helper
def _add_product(total: Floats, vector: Floats, matrix: Floats) -> None:
    """total += vector · matrix, four rows at a time: at these sizes, faster than a BLAS call."""
    whole = len(vector) - len(vector) % 4
    for j in range(0, whole, 4):
        a, b, c, d = vector[j], vector[j + 1], vector[j + 2], vector[j + 3]
        for k in range(len(total)):
            total[k] += (a * matrix[j, k] + b * matrix[j + 1, k]) + (
                c * matrix[j + 2, k] + d * matrix[j + 3, k]
            )
    for j in range(whole, len(vector)):
        a = vector[j]
        for k in range(len(total)):
            total[k] += a * matrix[j, k]


@_helper
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@_helper
def _advance(network: Arrays, z: Floats, work: Floats, kick: Floats, box: Floats) -> None:
    """`equations.advance` on z. An empty `kick` or `box` is left out."""
    gates, projections, _, _, layers, cells, size = network
    units, hidden = gates.shape[1] // 4, (size - cells) // layers
    arguments, wide = work[: 4 * units], work[4 * units : 5 * units]
    i, f, g, o = work[:units], work[units:], work[2 * units :], work[3 * units :]
    below, row = z[size:-1], 0
    for layer in range(layers):
        c, h = z[layer * units :], z[cells + layer * hidden : cells + (layer + 1) * hidden]
        _copy(arguments, gates[row + len(below) + hidden])
        _add_product(arguments, below, gates[row:])
        _add_product(arguments, h, gates[row + len(below) :])
        below, row = h, row + len(below) + hidden + 1
        if cells == 0:
            for k in range(units):
                h[k] = gru_hidden(scalar, i[k], f[k], g[k], o[k], h[k])
            continue
        for k in range(units):
            c[k] = lstm_cell(scalar, i[k], f[k], g[k], c[k])
        for k in range(len(kick)):
            c[k] += kick[k]
        full = wide if len(projections) else h
        if len(box):
            for k in range(units):
                limits = box[0, k], box[1, k], box[2, k], box[3, k]
                full[k] = clamped_hidden(scalar, o[k], c[k], limits)
        else:
            for k in range(units):
                full[k] = lstm_hidden(scalar, o[k], c[k])
        if len(projections):
            _fill(h, 0.0)
            _add_product(h, wide, projections[layer * units :])


@_helper
def _read(features: Floats, values: Floats, scaling: Floats, first: bool) -> None:
    """Move the lagged inputs along, and put the new ones in front."""
    count = len(values)
    for k in range(len(features) - 1, -1, -1):
        if k < count or first:
            j = k % count
            features[k] = (values[j] - scaling[0, j]) / scaling[1, j]
        else:
            features[k] = features[k - count]


@_helper
def _correct(schedule: Arrays, z: Floats, residual: Floats, work: Floats, counts: Any) -> None:
    """x += (r ⊗ φ) · stages[n], as in `gains.Schedule`."""
    mixing, opening, stages, limits = schedule
    basis, size = opening.shape
    phi, weights, moved = work[:basis], work[basis : 2 * basis], work[2 * basis : 2 * basis + size]
    _fill(phi, 0.0)
    _add_product(phi, z, mixing)
    for k in range(basis):
        phi[k] = scalar.tanh(phi[k])
    _copy(moved, z)
    if counts[0] == 0:
        _add_product(moved, phi, opening)
    stage = stages[min(counts[1], len(stages) - 1)]
    for output in range(len(residual)):
        for k in range(basis):
            weights[k] = residual[output] * phi[k]
        _add_product(moved, weights, stage[output * basis :])
    for k in range(size):
        z[k] = confine(scalar, moved[k], z[k], limits[0, k], limits[1, k])


@njit(**_INNER | {"_nrt": True})  # np.dot asks for it
def _spread(network: Arrays, kalman: Floats, z: Floats, work: Floats) -> None:
    """P ← A P Aᵀ + Q, where A is the Jacobian of the step that z is about to take."""
    covariance, process, jacobian, product = kalman[0], kalman[1], kalman[2], kalman[3]
    centre, nudged = work[-len(z) :], work[-2 * len(z) : -len(z)]
    _copy(centre, z)
    _advance(network, centre, work, work[:0], process[:0])
    for j in range(len(jacobian)):
        _copy(nudged, z)
        nudged[j] += NUDGE
        _advance(network, nudged, work, work[:0], process[:0])
        for k in range(len(jacobian)):
            jacobian[j, k] = (nudged[k] - centre[k]) / NUDGE
    np.dot(covariance, jacobian, product)
    np.dot(jacobian.T, product, covariance)
    for j in range(len(jacobian)):
        for k in range(j + 1):
            covariance[j, k] = covariance[k, j] = covariance[j, k] + process[j, k]


@_helper
def _condition(
    covariance: Floats, readout: Floats, z: Floats, measured: float, noise: float, work: Floats
) -> None:
    """The Kalman update of x and P by one measurement."""
    size = len(covariance)
    link = work[:size]
    _fill(link, 0.0)
    _add_product(link, readout[:size], covariance)
    variance = _dot(link, readout) + noise
    residual = measured - _dot(readout, z)
    for j in range(size):
        gain = link[j] / variance
        z[j] += gain * residual
        for k in range(size):
            covariance[j, k] -= gain * link[k]


@kernel(**_FAST)
def track(
    network: Arrays,
    gain: Arrays,
    memory: Arrays,
    inputs: Floats,
    outputs: Floats,
    states: Floats,
    predictions: Floats,
) -> int:
    """Fill `states` and `predictions`, and move `memory` on. Inputs and outputs in plant units.

    Returns the first row with a value that is not finite, having changed nothing, or else −1.
    """
    for row in range(len(inputs)):
        for k in range(inputs.shape[1]):
            if not abs(inputs[row, k]) < np.inf:
                return row
        for k in range(outputs.shape[1]):
            if abs(outputs[row, k]) == np.inf:
                return row

    readout, scaling, size = network[2], network[3], network[6]
    predictor, box, reach, schedule, noise = gain
    vectors, counts, kalman = memory
    z, mid_run, work = vectors[0, : readout.shape[1]], vectors[1, : readout.shape[1]], vectors[2]
    residual, kick = vectors[3, : len(readout)], vectors[4, : predictor.shape[1]]
    features, scheduled, filtered = z[size:-1], len(schedule[2]) > 0, len(noise) > 0
    count = inputs.shape[1]

    for row in range(len(inputs)):
        _read(features, inputs[row], scaling, counts[0] == 0)
        undecided = counts[1] == 0 and (scheduled or filtered)
        if undecided:
            _copy(mid_run[size:], z[size:])
        if filtered:
            _spread(network, kalman, mid_run if undecided else z, work)
        clamps = len(box)
        for k in range(reach.shape[1]):
            if not reach[0, k] <= features[k] <= reach[1, k]:
                clamps = 0
        _advance(network, z, work, kick, box[:clamps])
        if undecided:
            _advance(network, mid_run, work, kick, box[:clamps])

        measured, largest = False, 0.0
        for k in range(len(readout)):
            mean, scale = scaling[0, count + k], scaling[1, count + k]
            predictions[row, k] = _dot(readout[k], z) * scale + mean
            residual[k] = (outputs[row, k] - predictions[row, k]) / scale
            if residual[k] != residual[k]:
                residual[k] = 0.0
            else:
                measured, largest = True, max(largest, abs(residual[k]))

        if undecided and largest > AT_REST:
            for k in range(len(readout)):
                if outputs[row, k] == outputs[row, k]:
                    residual[k] += _dot(readout[k], z) - _dot(readout[k], mid_run)
            _copy(z, mid_run)
        if scheduled and largest > (AT_REST if undecided else 0.0):
            _correct(schedule, z, residual, work, counts)
        for k in range(len(noise)):
            value = (outputs[row, k] - scaling[0, count + k]) / scaling[1, count + k]
            if value == value:
                _condition(kalman[0], readout[k], z, value, noise[k], work)
        _fill(kick, 0.0)
        _add_product(kick, residual, predictor)
        _copy(states[row], z)
        counts[0] += 1
        counts[1] += measured
    return -1
