"""`bound` rests on what the user stated, and on nothing that a log only seems to show."""

from dataclasses import replace

import numpy as np
import pytest

from estimator import Observer, read_network, track
from estimator.gains.trials import state_error
from estimator.nn.network import Disturbance
from estimator.nn.weights import state_dict
from estimator.observers.proving import prove_network


@pytest.fixture(scope="module")
def network():
    """Inputs of 30 hold the forget gates open, and the cells then grow without limit."""
    rng = np.random.default_rng(0)
    weights = {"weight_ih_l0": np.repeat([0.4, 0.4, 1.0, 0.2], 2)[:, None]}
    weights |= {"weight_hh_l0": 0.1 * rng.normal(size=(8, 2)), "head.weight": np.ones((1, 2))}
    return read_network(weights)


def recorded(network, before=0.0, rows=400):
    rng = np.random.default_rng(1)
    inputs = np.r_[np.full(600, before), rng.uniform(-1, 1, rows // 4).repeat(4)]
    run = Observer(network).run(inputs)
    outputs = run.predictions + rng.uniform(-1e-3, 1e-3, run.predictions.shape)
    return inputs[600:], outputs[600:], run.states[600:]


def assert_bounded(tracking, states, last):
    errors = state_error(tracking.observer.network, states, tracking.states)
    assert (errors <= tracking.bound).all()
    assert tracking.bound[-1] < last


def test_a_stored_range_says_nothing_of_the_inputs_before_a_log(network):
    inputs, outputs, states = recorded(network, before=30.0)
    assert states[0, 0] > 200
    for options in ({}, {"noise_bound": 1e-3}, {"input_range": (-1, 1), "disturbance": False}):
        stored = track(network, inputs, outputs, **options).observer
        assert_bounded(track(stored, inputs, outputs, noise_bound=1e-3), states, 0.05)


@pytest.mark.parametrize(
    "written",
    [
        lambda u: u.round(2),
        lambda u: u.round(1),
        lambda u: np.trunc(100 * u) / 100,
        lambda u: np.floor(u * 51) / 51,
    ],
)
def test_rounded_inputs_are_allowed_for(network, written):
    inputs, outputs, states = recorded(network)
    assert_bounded(track(network, written(inputs), outputs, noise_bound=1e-3), states, 5)


def test_inputs_that_are_stated_to_be_exact_get_a_tight_bound(network):
    inputs = recorded(network)[0].round(1)
    run = Observer(network).run(inputs)
    tracking = track(network, inputs, run.predictions, noise_bound=0, input_error=0)
    assert_bounded(tracking, run.states, 1e-3)


def test_with_a_disturbance_any_constant_offset_is_allowed_for_and_a_change_stops_it(network):
    inputs, outputs, states = recorded(network, before=30.0, rows=800)
    tracking = track(network, inputs, outputs + 0.3, noise_bound=1e-3, disturbance=True)
    assert tracking.guarantee == "proved"
    assert_bounded(tracking, states, 0.01)
    assert abs(outputs + 0.3 - tracking.predictions)[-50:].max() < 0.003
    outputs[700:] += 0.05
    assert track(tracking.observer, inputs, outputs, noise_bound=1e-3).bound_stopped.startswith(
        "row 700"
    )


def test_a_marker_is_a_missing_reading_and_a_missing_input_ends_the_bound(network):
    inputs, outputs, states = recorded(network)
    outputs[200], inputs[390] = -9999, np.nan
    tracking = track(network, inputs, outputs, noise_bound=1e-3)
    assert (state_error(network, states, tracking.states) <= tracking.bound)[:390].all()
    assert tracking.bound_stopped == "row 390: an input is missing"


def test_a_disturbance_that_acts_on_the_cells_as_a_fits_does_is_bounded_too(network):
    weights = state_dict(network)
    weights["weight_hh_l0"][2:4] = 0
    alone, gain = read_network(weights), np.array([[0.05], [0.05], [0.03]])
    pushed = replace(alone, disturbance=Disturbance(np.eye(1), np.eye(1), gain[:2], hold=20))
    proof = prove_network(pushed, np.array([[-1.1], [1.1]]), gain=gain)
    inputs, outputs, states = recorded(alone, before=30.0)
    assert_bounded(track(Observer(pushed, proof), inputs, outputs, noise_bound=1e-3), states, 0.05)
