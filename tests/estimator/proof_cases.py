"""Networks for the tests of proofs, and a plain LSTM written apart from the product's."""

from dataclasses import replace
from functools import cache

import numpy as np

from estimator.nn.network import Layer, Network
from estimator.observers.observer import Observer
from estimator.paper import WEIGHTS
from estimator.proof import Certificate, System, prove

NOISE = 0.02


def random_system(units, seed, scale=1.0, *, on_cell=True, inputs=1, outputs=1):
    random = np.random.default_rng(seed)

    def drawn(*shape):
        return random.uniform(-1, 1, shape) / np.sqrt(units)

    weights = drawn(4 * units, inputs), scale * drawn(4 * units, units), 2 * drawn(4 * units)
    measurement = np.eye(units)[:outputs] if on_cell else 2 * drawn(outputs, units)
    return System(*weights, measurement, on_cell, -np.ones(inputs), np.ones(inputs))


def bistable_system(measured):
    """The paper's network, in which neuron 0 has two resting points."""
    weights = WEIGHTS[:, :1], WEIGHTS[:, 1:4], WEIGHTS[:, 4]
    return System(*weights, np.eye(3)[measured], True, -np.ones(1), np.ones(1))


SYSTEMS = {
    "bistable": bistable_system([0]),
    "cell": random_system(4, 4, 0.9),
    "head": random_system(5, 1, 0.8, on_cell=False),
    "two outputs": random_system(4, 2, 0.6, on_cell=False, inputs=2, outputs=2),
    "two cells": bistable_system([0, 2]),
    "many outputs": random_system(3, 6, 0.8, on_cell=False, outputs=7),
    "off centre": replace(
        random_system(3, 3, 0.7), input_low=np.array([0.5]), input_high=np.array([2.0])
    ),
}


@cache
def proved(name):
    """The system of this name, and its observer."""
    system = SYSTEMS[name]
    certificate = prove(system, noise=NOISE)
    assert isinstance(certificate, Certificate), certificate
    layer = Layer(system.input_weight, system.recurrent_weight, system.bias, 0 * system.bias)
    network = Network((layer,), system.measurement, measures_cells=system.on_cell)
    return system, Observer(network, certificate)


def step(system, u, c, h):
    """The next (c, h), in the precision of `c`."""
    W, U, b, u = (
        np.asarray(a, c.dtype)
        for a in (system.input_weight, system.recurrent_weight, system.bias, u)
    )
    i, f, g, o = np.split(u @ W.T + h @ U.T + b, 4, axis=-1)
    i, f, o = ((1 + np.tanh(a / 2)) / 2 for a in (i, f, o))
    c = f * c + i * np.tanh(g)
    return c, o * np.tanh(c)


def extreme_inputs(system, random, rows):
    """Inputs that jump between the ends of their range, and rest there for a while."""
    shape = rows, len(system.input_low)
    upper = np.cumsum(random.random(shape) < 0.2, axis=0) % 2 == 1
    return np.where(upper, system.input_high, system.input_low)


def record(system, inputs, start=None, dtype=np.float64):
    """The cells and the exact outputs of a run from `start`, or from zero."""
    c = np.zeros(system.units, dtype) if start is None else np.asarray(start, dtype)
    h, cells, outputs = np.tanh(c), [], []
    for u in inputs:
        c, h = step(system, u, c, h)
        cells.append(c)
        outputs.append(system.measurement.astype(dtype) @ (c if system.on_cell else h))
    return np.array(cells, float), np.array(outputs, float)
