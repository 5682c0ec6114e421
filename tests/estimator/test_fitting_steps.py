"""The mathematics of one step of a fit."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from estimator.fitting.barrier import barrier, barrier_hessian
from estimator.fitting.committee import Committee, surrogate
from estimator.fitting.constraint import Contraction
from estimator.fitting.descent import Objective, Point, descend
from estimator.fitting.jacobian import jacobian
from estimator.fitting.linearisation import linearise
from estimator.fitting.rows import hold_out
from estimator.fitting.trainer import Trainer
from estimator.fitting.weights import Weights, neutral_weights, random_weights
from estimator.fitting.windows import Recordings
from rnnlab.threads import one_thread


@pytest.fixture(autouse=True)
def _on_one_thread():
    with one_thread():
        yield


def normal(seed, *shape):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def any_weights(seed, inputs=2, units=3, outputs=2):
    count = 4 * units * (inputs + units + 1) + outputs * (units + 1)
    return Weights(0.5 * normal(seed, count), inputs, units)


def by_the_equations(weights, inputs, start):
    c, h = start.chunk(2)
    outputs, one = [], torch.ones(1)
    for u in inputs:
        i, f, g, o = (weights.gates @ torch.cat([u, h, one])).chunk(4)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        outputs.append(weights.head @ torch.cat([h, one]))
    return torch.stack(outputs)


def recordings_of(weights, starts, lengths):
    inputs = tuple(normal(rows, rows, weights.inputs).float() for rows in lengths)
    return Recordings(inputs, inputs).simulate(weights, starts)


@pytest.mark.parametrize(("inputs", "units", "outputs"), [(1, 1, 1), (2, 3, 2)])
def test_jacobian_equals_autograd_across_chunks(inputs, units, outputs):
    weights, u = any_weights(0, inputs, units, outputs), normal(1, 2, 48, inputs)
    starts = normal(2, 2, 2 * units)

    def simulate(start, vector):
        return by_the_equations(replace(weights, vector=vector), u[1], start)

    exact = torch.autograd.functional.jacobian(
        simulate, (starts[1], weights.vector), vectorize=True
    )
    torch.testing.assert_close(jacobian(weights, u, starts)[1], torch.cat(exact, dim=-1))
    torch.testing.assert_close(weights.simulate(u, starts)[1], simulate(starts[1], weights.vector))


def test_linearisation_predicts_small_steps_with_gaps_and_several_starts():
    weights, starts = any_weights(3), normal(4, 2, 6)
    recordings = recordings_of(weights, starts, (2100, 70))
    recordings.outputs[0][::3, 1] = torch.nan
    windows = recordings.windows(64)
    windows = replace(windows, trust=torch.linspace(0.5, 1, len(windows)))
    free = torch.arange(0, len(weights.vector), 2)
    linear = linearise(weights, free, starts, windows)
    step, start_step = 1e-3 * normal(5, len(free)), 1e-2 * normal(6, 2, 6)

    def residuals(sign):
        moved = replace(weights, vector=weights.vector.index_add(0, free, sign * step))
        return windows.residuals(moved, starts + sign * start_step)

    change = linear.change(step, start_step)
    torch.testing.assert_close(change, (residuals(1) - residuals(-1)) / 2, atol=2e-6, rtol=0)
    by_weights, by_start = linear.pull_back(change)
    both = by_weights @ step + (by_start * start_step).sum()
    assert both == pytest.approx(float(change @ change), rel=1e-4)


@pytest.mark.parametrize("lengths", [(100,), (2049,), (5000, 30, 700)])
@pytest.mark.parametrize("lead", [64, 512])
def test_windows_score_each_output_once(lengths, lead):
    rows = torch.arange(float(sum(lengths)))[:, None].split(lengths)
    windows = Recordings(rows, rows).windows(lead)
    scored = ~windows.outputs.isnan()
    assert windows.outputs[scored].tolist() == list(range(sum(lengths)))
    assert torch.equal(windows.inputs[scored], windows.outputs[scored])
    assert not scored[windows.origin < 0, :lead].any()


def test_validation_takes_a_fifth_of_each_output_and_training_the_rest():
    outputs = normal(0, 1000, 2).float()
    outputs[100:, 1] = torch.nan
    parts = Recordings((outputs,), (outputs,)).split()
    training, validation = (~part.outputs[0].isnan() for part in parts)
    assert validation.sum(0).tolist() == [200, 20]
    assert torch.equal(training ^ validation, ~outputs.isnan())


def test_the_last_fifth_is_held_out_across_recordings():
    rows = np.split(np.arange(1000.0)[:, None], [500, 900])
    fitting, test = hold_out([(part, part) for part in rows])
    assert [(u[0, 0], u[-1, 0]) for u, _ in fitting] == [(0, 499), (500, 799)]
    assert [(u[0, 0], u[-1, 0]) for u, _ in test] == [(800, 899), (900, 999)]


def test_barrier_hessian_is_exact_for_a_linear_matrix():
    basis, point = 0.1 * normal(0, 5, 3, 4), normal(1, 4)
    exact = torch.autograd.functional.hessian(lambda at: barrier(basis @ at), point)
    found = barrier_hessian(lambda at: basis @ at, point)
    torch.testing.assert_close(found, exact, rtol=1e-5, atol=1e-7)
    assert barrier(1.001 * torch.eye(3)) == torch.inf


def test_descent_recovers_a_network_and_the_start_of_each_recording():
    truth, starts = any_weights(7, 1, 2, 1), 0.3 * normal(8, 40, 4)
    windows = recordings_of(truth, starts, range(30, 70)).windows(64)
    weights = replace(truth, vector=truth.vector + 0.05 * normal(9, len(truth.vector)))
    point = Point(weights, torch.arange(len(truth.vector)), truth.vector[:0], 0 * starts)
    objective, damping = Objective(point.vector, None, ridge=1e-6), 1.0
    before = windows.residuals(point.weights, point.starts).norm()
    for _ in range(15):
        point, damping = descend(objective, point, windows, damping)
    assert windows.residuals(point.weights, point.starts).norm() < 0.01 * before


@pytest.mark.parametrize(("rate", "memory"), [(0.5, 100), (0.995, 2), (0.9999, 1000)])
def test_training_starts_inside_the_constraint(rate, memory):
    constraint = Contraction(np.array([-1.0, 0.0]), np.array([30.0, 0.0]), rate)
    weights = random_weights(neutral_weights(2, 4, 2, memory), np.random.default_rng(0))
    assert barrier(constraint.matrix(*constraint.start(weights))).isfinite()


def test_a_surrogate_keeps_the_values_and_the_smoothness():
    inputs = normal(0, 520, 2).unfold(0, 20, 1).mean(-1).float()
    other = surrogate(inputs, np.random.default_rng(1))
    assert torch.equal(other.sort(0).values, inputs.sort(0).values)
    assert (other - inputs).std() > inputs.std()
    assert other.diff(dim=0).std() < 2 * inputs.diff(dim=0).std()


def test_a_wild_member_does_not_sway_the_committee():
    sound, wild = any_weights(0), any_weights(1)
    members = [sound, sound, wild, sound]
    committee = Committee(members, members, recordings_of(sound, torch.zeros(2, 6), (300, 90)))
    assert committee.straying(sound) < 1e-12 < 1e-2 < committee.straying(wild)


@pytest.mark.parametrize(("first", "tied"), [(0.0, True), (-0.3, False)])
def test_the_zero_state_is_not_tied_to_a_cold_start(first, tied):
    outputs = first * torch.exp(-torch.arange(64.0) / 20)[:, None]
    trainer = Trainer(Recordings((normal(0, 64, 1).float(),), (outputs,)), memory=20)
    assert (next(trainer.path("free", 1, 0)).objective.anchor > 0) == tied
