"""Lay out a network and its gain as the arrays that `kernels.track` takes."""

import numpy as np
from numpy.typing import ArrayLike

from estimator.nn.network import Floats, Network
from estimator.observers.gains import Gain, Kalman, Schedule
from estimator.observers.kernels import Arrays
from estimator.proof import Certificate

_NONE = np.zeros((0, 0))


def _plain(array: ArrayLike) -> Floats:
    """A writable float64 copy in C order: the one type that the kernel is compiled for."""
    return np.array(array, np.float64, order="C")


def network_arrays(network: Network) -> Arrays:
    """Gates (each layer's rows, then its bias), projections, readout, scaling, and three sizes."""
    matrices = network.matrices
    gates = [part for pair in zip(matrices.gates, matrices.biases, strict=True) for part in pair]
    scaling = [
        network.input_scaling.table(network.inputs),
        network.output_scaling.table(network.outputs),
    ]
    return (
        _plain(np.vstack(gates)),
        _plain(np.vstack(matrices.projections or [_NONE])),
        _plain(np.vstack([matrices.readout, matrices.offset]).T),
        _plain(np.hstack(scaling)),
        len(network.layers),
        network.cells,
        network.size,
    )


def gain_arrays(network: Network, gain: Gain) -> Arrays:
    """Kᵀ, the box, the inputs' range, the schedule and the noise; each is empty where unused."""
    predictor, box, reach = np.zeros((network.outputs, 0)), _NONE, _NONE
    schedule, noise = (_NONE, _NONE, np.zeros((0, 0, 0)), _NONE), np.zeros(0)
    if isinstance(gain, Certificate):
        predictor, box = gain.gain.T, box_table(gain)
        reach = np.array([gain.input_low, gain.input_high])
    elif isinstance(gain, Schedule):
        schedule = (gain.mixing, gain.opening, gain.stages, gain.limits)
    elif isinstance(gain, Kalman):
        noise = gain.noise
    elif gain is not None:
        predictor = gain.T
    return _plain(predictor), _plain(box), _plain(reach), (*map(_plain, schedule),), _plain(noise)


def box_table(certificate: Certificate) -> Floats:
    """A certificate's box as `equations.clamped_hidden` takes it, (4, units)."""
    box = certificate.box
    return np.array([box.cell_low, box.cell_high, box.hidden_low, box.hidden_high])


def fresh_memory(network: Network, gain: Gain) -> Arrays:
    """What an observer holds before its first row.

    Vectors: z from rest, z from the mid-run guess, working space, the residual, and K r.
    Counts: rows, and rows with a measurement. For a Kalman filter: P, Q and working space.
    """
    length = len(network.matrices.readout) + 1
    basis = len(gain.opening) if isinstance(gain, Schedule) else 0
    vectors = np.zeros((5, 5 * network.layers[0].units + 2 * (length + basis) + network.outputs))
    vectors[:2, length - 1] = 1.0
    if isinstance(gain, Schedule | Kalman):
        vectors[1, : network.size] = gain.start
    kalman = np.zeros((4, 0, 0))
    if isinstance(gain, Kalman):
        kalman = _plain([gain.covariance, gain.process, gain.process, gain.process])
    return vectors, np.zeros(2, np.int64), kalman
