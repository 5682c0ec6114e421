"""The CasADi functions and their C, against the Python observer."""

import shutil
import subprocess
import sys
from dataclasses import replace

import casadi
import numpy as np
import pytest
import torch

from estimator.nn.network import Disturbance
from estimator.nn.weights import read_network
from estimator.observers.export import to_casadi
from estimator.observers.gains import Kalman, Schedule
from estimator.observers.observer import Observer
from estimator.observers.proving import proof_system
from estimator.proof import prove
from rnnlab.errors import InputError

SCALING = {
    "input_mean": [5, 0],
    "input_scale": [2, 1],
    "output_mean": [1, 30],
    "output_scale": [3, 4],
}


def network_of(layer, **options):
    torch.manual_seed(0)
    recurrent = layer()
    recurrent.weight_hh_l0.data /= 2
    head = torch.nn.Linear(recurrent.proj_size or recurrent.hidden_size, 2)
    return read_network(torch.nn.ModuleDict({"rnn": recurrent, "head": head}), **SCALING, **options)


def proved(**options):
    network = network_of(lambda: torch.nn.LSTM(2 * (options.get("lags", 0) + 1), 3), **options)
    system = proof_system(network, *network.feature_range([4, -0.5], [6, 0.5]))
    return Observer(network, prove(system))


def scheduled(layer, **options):
    network, random = network_of(layer, **options), np.random.default_rng(0)
    size, features = network.size, 2 * (network.lags + 1)
    shapes = (size,), (size + features + 1, 5), (5, size), (3, 10, size)
    arrays = [random.normal(0, 0.2, shape) for shape in shapes]
    limits = np.outer([-0.4, 0.4], np.ones(size))
    return Observer(network, Schedule(*arrays, limits, -np.ones(features), np.ones(features)))


def disturbed():
    """Dead times, and a disturbance on the outputs and the cells."""
    random = np.random.default_rng(0)
    model = Disturbance(np.diag([1, 1, 0.5]), np.eye(2, 3), random.normal(0, 0.1, (3, 3)), hold=4)
    network = network_of(lambda: torch.nn.LSTM(4, 3), lags=1)
    network = replace(network, delays=(3, 0), disturbance=model)
    return Observer(network, random.normal(0, 0.1, (6, 2)))


OBSERVERS = {
    "disturbed": disturbed,
    "proved": proved,
    "proved on cells, with lags": lambda: proved(cells=[0, 2], lags=1),
    "scheduled, with lags and a skip": lambda: scheduled(
        lambda: torch.nn.LSTM(6, 4), lags=2, skip=True
    ),
    "scheduled GRU": lambda: scheduled(lambda: torch.nn.GRU(2, 4, 2)),
    "scheduled projection": lambda: scheduled(lambda: torch.nn.LSTM(2, 4, 2, proj_size=3)),
    "constant gain": lambda: Observer(
        network_of(lambda: torch.nn.LSTM(2, 3)), np.full((3, 2), 0.1)
    ),
    "open loop": lambda: Observer(network_of(lambda: torch.nn.LSTM(2, 3))),
}


def log(first_measured=0):
    """Some inputs are out of range, and the outputs are wild enough to reach the clamps."""
    random = np.random.default_rng(1)
    inputs, outputs = random.normal([5, 0], [0.6, 0.3], (40, 2)), random.normal([1, 30], 6, (40, 2))
    outputs[1:][random.random((39, 2)) < 0.3] = outputs[:first_measured] = np.nan
    inputs[[0, 7, 8], [0, 1, 1]] = np.nan
    return inputs, outputs


def assert_tracks_alike(observer, step, memory, inputs, outputs):
    expected = observer.run(inputs, outputs)
    for t, row in enumerate(zip(inputs, outputs, strict=True)):
        memory, x, prediction = step(memory, *row)
        assert np.allclose(
            x.full().ravel()[: observer.network.size], expected.states[t], atol=1e-9
        ), t
        assert np.allclose(prediction.full().ravel(), expected.predictions[t], atol=1e-9), t


@pytest.mark.parametrize("name", OBSERVERS)
def test_the_step_is_the_python_observers(name):
    observer = OBSERVERS[name]()
    exported = to_casadi(observer)
    inputs, outputs = log()
    from_rest = np.vstack([observer.run(inputs).predictions[:2], outputs[2:]])
    for measured in (outputs, log(first_measured=3)[1], from_rest):
        assert_tracks_alike(observer, exported.step, exported.start, inputs, measured)


@pytest.mark.parametrize("name", OBSERVERS)
def test_the_model_continues_with_the_observers_forecast(name):
    observer = OBSERVERS[name]()
    exported = to_casadi(observer)
    inputs = np.random.default_rng(2).uniform([4.8, -0.1], [5.2, 0.1], (20, 2))
    outputs, memory = observer.run(inputs).predictions + 0.01, exported.start
    for u, y in zip(inputs[:12], outputs, strict=False):
        observer.step(u, y)
        memory, x, _ = exported.step(memory, u, y)
    forecast = exported.model.mapaccum(8)(x, inputs[12:].T)[1]
    assert np.allclose(forecast.full().T, observer.forecast(inputs[12:]), atol=1e-9)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler, cc")
@pytest.mark.parametrize("name", ["proved on cells, with lags", "scheduled GRU", "disturbed"])
def test_the_generated_c_is_the_python_observer(name, tmp_path):
    observer = OBSERVERS[name]()
    exported = to_casadi(observer)
    exported.write_c(tmp_path / "c")
    library = str(tmp_path / "observer.so")
    subprocess.run(
        ["cc", "-shared", "-fPIC", tmp_path / "c/observer.c", "-o", library, "-lm"], check=True
    )
    assert "observer_model" in (tmp_path / "c/observer.h").read_text()
    start, step, model = (
        casadi.external(f"observer_{f}", library) for f in ("start", "step", "model")
    )
    assert_tracks_alike(observer, step, start.call([])[0], *log())
    point = np.full(model.size1_in(0), 0.1), [5, 0]
    assert np.allclose(model(*point)[1].full(), exported.model(*point)[1].full())


def test_a_kalman_filter_is_refused():
    network = network_of(lambda: torch.nn.LSTM(2, 3))
    observer = Observer(network, Kalman(np.zeros(6), np.eye(6), np.eye(6), np.ones(2)))
    with pytest.raises(InputError, match="Kalman"):
        to_casadi(observer)


def test_a_missing_casadi_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "casadi", None)
    monkeypatch.delitem(sys.modules, "estimator.observers.export")
    with pytest.raises(ImportError, match=r'pip install "\.\[casadi\]"'):
        __import__("estimator.observers.export")
