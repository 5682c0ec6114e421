"""The box holds every run, and the slopes' intervals hold every slope."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.norm_test import norm_test
from estimator.proof import reach
from estimator.proof.condition import slope_ranges
from tests.estimator.proof_cases import bistable_system, extreme_inputs, random_system, step


def varied_system(seed):
    """From tame to saturated, with dead gates and ranges that leave out zero."""
    random = np.random.default_rng(seed)
    system = random_system(1 + seed % 4, seed, 10 ** random.uniform(-1, 0.8), inputs=1 + seed % 2)
    alive = np.repeat(random.random(4) < 0.8, system.units)[:, None]
    low = random.uniform(-3, 1, len(system.input_low))
    return replace(
        system,
        input_weight=system.input_weight * alive * 10 ** random.uniform(-1, 0.5),
        recurrent_weight=system.recurrent_weight * alive,
        bias=system.bias * random.uniform(0, 2),
        input_low=low,
        input_high=low + random.uniform(0, 3, len(low)),
    )


def points(random, low, high):
    """Every corner of a box, and points on its faces and inside it."""
    corners = np.array(list(itertools.product([0, 1], repeat=len(low))))
    return low + np.vstack([corners, random.uniform(-1, 2, (600, len(low))).clip(0, 1)]) * (
        high - low
    )


def inside(box, c, h):
    cells = (box.cell_low <= c) & (c <= box.cell_high)
    return (cells & (box.hidden_low <= h) & (h <= box.hidden_high)).all()


@pytest.mark.parametrize("joint", [True, False])
def test_each_sweep_holds_every_step_from_the_box_before(joint):
    for seed in range(150):
        system, random = varied_system(seed), np.random.default_rng(seed)
        before, box = (reach(system, sweeps=k + seed % 5, joint=joint) for k in (1, 2))
        low, high = (
            np.r_[system.input_low, before.hidden_low],
            np.r_[system.input_high, before.hidden_high],
        )
        u, h = np.split(points(random, low, high), [len(system.input_low)], axis=1)
        for c in (box.cell_low, box.cell_high):
            assert inside(box, *step(system, u, c, h)), seed


def test_runs_from_zero_stay_in_the_box_and_wild_ones_enter_it():
    for seed in range(8):
        system, random = random_system(4, seed, 1.5), np.random.default_rng(seed)
        box = reach(system)
        c = np.vstack([np.zeros(4), random.normal(0, 30, (20, 4))])
        h = np.tanh(c)
        for u in extreme_inputs(system, random, 400):
            c, h = step(system, u, c, h)
            assert inside(box, c[0], h[0])
        assert inside(box, c, h)


def test_the_box_holds_a_resting_point_that_zero_never_leads_to():
    box = reach(bistable_system([0]))
    assert box.cell_low[0] < -1.1 and box.cell_high[0] > 1.2


def test_the_box_of_a_lone_neuron_is_exact():
    system = random_system(1, 0, 0.0)
    system = replace(system, input_weight=np.array([[0.0], [0], [2], [0]]), bias=np.zeros(4))
    box = reach(system)  # c tends to ½ tanh(2u) / (1 − ½)
    assert box.cell_high[0] == pytest.approx(np.tanh(2), rel=1e-4)
    assert box.hidden_low[0] == pytest.approx(-np.tanh(np.tanh(2)) / 2, rel=1e-4)


def test_bounding_the_gates_jointly_shrinks_the_box():
    system = random_system(8, 0, 0.9)
    joint, apart = reach(system), reach(system, joint=False)
    assert (joint.cell_high <= apart.cell_high).all()
    assert joint.cell_high.sum() < 0.8 * apart.cell_high.sum()


def test_the_intervals_hold_the_slopes_between_any_two_states():
    def sigmoid(a):
        return 1 / (1 + np.exp(-a))

    for seed in range(60):
        system, random = varied_system(seed), np.random.default_rng(seed)
        box, n = reach(system), system.units
        u = random.permutation(points(random, system.input_low, system.input_high))[:600]
        h, h_hat = (
            random.permutation(points(random, box.hidden_low, box.hidden_high))[:600]
            for _ in range(2)
        )
        c = random.permutation(points(random, box.cell_low, box.cell_high))[:600]
        a, a_hat = (
            (u @ system.input_weight.T + x @ system.recurrent_weight.T + system.bias)
            .reshape(-1, 4, n)
            .swapaxes(0, 1)
            for x in (h, h_hat)
        )
        a_hat = a_hat + 1e-6 * (abs(a - a_hat) < 1e-7)
        secant = (sigmoid(a) - sigmoid(a_hat)) / (a - a_hat)
        secant_g = (np.tanh(a[2]) - np.tanh(a_hat[2])) / (a - a_hat)[2]
        i, f, _, o = sigmoid(a_hat)
        slopes = [
            o,
            np.tanh(c) * secant[3],
            f,
            np.tanh(a[2]) * secant[0],
            c * secant[1],
            i * secant_g,
        ]
        middle, radius = slope_ranges(system, box)
        assert (abs(np.stack(slopes, 1) - middle) <= radius * (1 + 1e-6) + 1e-8).all(), seed


def test_the_norm_test_is_the_published_spectral_radius():
    system = replace(
        random_system(1, 0),
        input_weight=np.full((4, 1), 0.5),
        recurrent_weight=np.array([[0.2], [0.3], [-0.4], [0.1]]),
        bias=np.zeros(4),
    )
    i, f, o = 1 / (1 + np.exp(-np.array([0.7, 0.8, 0.6])))
    cell = i * np.tanh(0.9) / (1 - f)
    alpha = cell * 0.3 / 4 + i * 0.4 + np.tanh(0.9) * 0.2 / 4
    matrix = [[f, alpha], [o * f, o * alpha + np.tanh(cell) * 0.1 / 4]]
    assert norm_test(system) == pytest.approx(max(np.linalg.eigvals(matrix)))
