"""Each part of the learner against an exact answer."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from scipy.stats import binom

import rnnfsm
from rnnfsm.learning import sampler
from rnnfsm.learning.audit.misses import excess
from rnnfsm.learning.clusters import cluster
from rnnfsm.learning.dense import crystallise, may_crystallise
from rnnfsm.learning.fit import harden, lay_over
from rnnfsm.learning.latch import latches
from rnnfsm.learning.merge import merge
from rnnfsm.learning.network import Predictor, Trainer
from rnnfsm.learning.polish import polish
from rnnfsm.learning.prior import log_prior
from rnnfsm.learning.rivals import miss_price, retarget_losses
from rnnfsm.learning.rows import prepare
from rnnfsm.learning.split import past_clues, split
from rnnfsm.learning.tally import tally_targets
from rnnfsm.learning.twins import twins
from rnnfsm.machine.simulation import replay
from rnnlab.errors import InputError
from rnnlab.monitor import SILENT
from rnnlab.recording import Recording


@pytest.fixture
def random():
    return np.random.default_rng(0)


def recording(machine, count=6000):
    simulation = rnnfsm.simulate(machine, count, flip=0.05)
    return prepare(simulation.trace, reset=False), simulation.states.astype(int)


def purity(labels, states):
    shared = np.zeros((labels.max() + 1, states.max() + 1))
    np.add.at(shared, (labels, states), 1)
    return shared.max(axis=1).sum() / len(states)


@pytest.mark.parametrize("buffer", [4, 1000], ids=["checkpoints", "whole"])
def test_paths_follow_the_exact_posterior(buffer, random, monkeypatch):
    monkeypatch.setattr(sampler, "BUFFER", buffer)
    rows = prepare(Recording.from_arrays([0, 0, 0], [0, 1, 1]), reset=False)
    emission, landing = np.array([[0.8, 0.3], [0.2, 0.7]]), np.array([[0.4, 0.6]])
    edges = np.array([0, 1]), np.array([1, 1]), np.array([0.7, 0.5])
    model = sampler.Model(emission, np.full((3, 2), 0.5), np.array([0.3, 0.5]), landing, *edges)
    step = np.array([[0, 0.7], [0, 0.5]]) + model.leak[:, None] * landing
    joint = {
        (a, b, c): 0.5 * emission[0, a] * step[a, b] * emission[1, b] * step[b, c] * emission[1, c]
        for a, b, c in product((0, 1), repeat=3)
    }
    paths = [sampler.draw_path(rows, model, random) for _ in range(1500)]
    total = sum(joint.values())
    assert paths[0].loss == pytest.approx(-np.log(total), rel=1e-5)
    for states, chance in joint.items():
        drawn = [path.surprise for path in paths if tuple(path.states) == states]
        assert len(drawn) / len(paths) == pytest.approx(chance / total, abs=0.035)
        assert drawn == pytest.approx([-np.log(chance / total)] * len(drawn), rel=1e-4)


@pytest.mark.parametrize("width", [3, 32])
def test_predicted_probabilities_sum_to_one(width, random):
    rows = prepare(Recording.from_arrays(random.integers(width, size=500), [0] * 500), reset=False)
    cell, _, chance, left = tally_targets(rows, np.arange(500) // 2 % 4).predictive(1.3)
    assert np.bincount(cell, chance, len(left)) + left == pytest.approx(1) and left.min() > 0


def test_surprise_is_the_binomial_tail():
    assert excess([30, 5], 200, 0.05) == pytest.approx([-binom.logsf(29, 200, 0.05), 0])


def test_a_rival_s_loss_is_that_of_running_the_changed_machine(random):
    # Input 0 resets, so every run rejoins the path before a jump would pay.
    machine = rnnfsm.random_machine(4, 3, 2, seed=3)
    machine.next_state[:] = [[0, 1, 2], [0, 3, 1], [0, 0, 3], [0, 2, 1]]
    inputs = random.integers(1, 3, 300) * (np.arange(300) % 5 > 0)
    states = replay(machine, inputs, 0).astype(int)
    outputs = machine.output[states, inputs] ^ (np.arange(300) % 17 == 9)
    rows = prepare(Recording.from_arrays(inputs, outputs), reset=False)
    fit = lay_over(rows, harden(rows, states), random)
    cells, losses = retarget_losses(fit, np.ones(300, bool))
    for (line, rival), loss in np.ndenumerate(losses):
        target = fit.tables.target.copy()
        target.flat[cells[line]] = rival
        path = replay(replace(machine, next_state=target), rows.inputs, fit.states[0])
        extra = (fit.tables.output[path, rows.inputs] != rows.outputs).sum() - fit.misses.sum()
        if cells[line] % 3 and loss < 60 and (fit.tables.target >= 0)[path, rows.inputs].all():
            assert loss == pytest.approx(extra * miss_price(fit), abs=1e-6)
    assert np.count_nonzero((losses > 0) & (losses < 60)) > 5


def test_merging_folds_whole_copies_and_keeps_true_states_apart():
    rows, states = recording(rnnfsm.random_machine(8, 2, 2, seed=0))
    merged = merge(rows, states * 3 + np.arange(len(rows)) % 3)
    assert (merged.max() + 1, purity(merged, states)) == (8, 1)


def test_splitting_separates_two_states_by_their_incoming_edges(random):
    rows, states = recording(rnnfsm.random_machine(6, 3, 3, seed=1))
    labels = np.minimum(states, 4)
    assert purity(split(rows, labels, past_clues(rows, labels, random), random), states) > 0.99


def test_a_latch_finds_a_bit_that_is_set_long_before_it_shows(random):
    inputs = random.choice(5, 6000, p=[0.05, 0.05, 0.1, 0.4, 0.4])
    bit = np.append(0, inputs[np.maximum.accumulate((inputs < 2) * np.arange(6000))] == 1)[:-1]
    rows = prepare(Recording.from_arrays(inputs, bit * (inputs == 2)), reset=False)
    assert purity(next(latches(rows, np.zeros(6000, int), random)), bit) > 0.99


def test_a_missing_twin_is_proposed(random):
    base = rnnfsm.random_machine(5, 3, 3, seed=4)
    lines = [*range(5), base.next_state[0, 0]]
    target, output = base.next_state[lines], base.output[lines]
    target[0, 0], output[5, 1] = 5, (output[5, 1] + 1) % 3
    rows, states = recording(
        replace(base, states=tuple("abcdef"), next_state=target, output=output)
    )
    merged = lay_over(rows, harden(rows, np.array(lines)[states]), random)
    assert purity(merged.states, states) < 0.98
    assert (
        purity(polish(lay_over(rows, next(twins(merged)), random), random).states, states) > 0.999
    )


def test_a_twin_is_found_behind_a_loop(random):
    """State 2 is state 1 after input 1, and differs from it only in its output on input 2."""
    target, output = [[1, 0, 0], [1, 2, 0], [2, 2, 0]], [[0, 1, 1], [1, 0, 0], [1, 0, 2]]
    tables = np.array([target, output], np.int32)
    rows, states = recording(rnnfsm.Machine(tuple("abc"), tuple("012"), tuple("012"), *tables))
    merged = lay_over(rows, harden(rows, np.minimum(states, 1)), random)
    assert next(twins(merged), None) is None
    assert purity(lay_over(rows, next(twins(merged, loop=1)), random).states, states) > 0.999


def test_a_timestamp_is_refused_in_a_short_recording_too():
    with pytest.raises(InputError, match="timestamp"):
        rnnfsm.learn(np.arange(500), np.arange(500) % 2)


def test_the_prior_fills_in_a_regular_machine_and_not_a_random_one(random):
    bits, cells = np.arange(8)[:, None] >> np.arange(3) & 1 == 1, np.array([3, 20, 45, 62])

    def chances(target):
        hidden = target.copy()
        hidden.flat[cells] = -1
        odds = np.exp(log_prior(hidden, np.zeros_like(target), bits, cells, random))
        return odds[np.arange(4), target.flat[cells]] / odds.sum(axis=1)

    assert chances(random.integers(8, size=(8, 2))[:, np.arange(8) % 2]).min() > 0.8
    assert chances(random.integers(8, size=(8, 8))).max() < 0.4


def test_the_network_s_clusters_and_the_dense_stage_each_raise_purity(random):
    rows, states = recording(rnnfsm.random_machine(20, 3, 3, seed=0))
    trainer = Trainer(rows, random, torch.device("cpu"))
    untrained = purity(cluster(trainer.hidden_states(rows), 40, random), states)
    trainer.train(rows, 120, SILENT)
    labels = cluster(trainer.hidden_states(rows), 40, random)
    assert may_crystallise(rows) and untrained + 0.1 < purity(labels, states) < 0.95
    assert purity(crystallise(rows, labels, 0.2, random, SILENT), states) > 0.95


def test_a_prediction_never_sees_its_own_output():
    network = Predictor(np.zeros((2, 0), bool), 2)
    inputs, links = torch.zeros(1, 8, dtype=torch.long), torch.tensor([[1] + [0] * 7])
    changed = inputs.clone()
    changed[0, [5, 7]] = 1
    differs = (network(inputs, inputs, links)[1] != network(inputs, changed, links)[1]).any(dim=2)
    assert differs[0].tolist() == [False] * 6 + [True] * 2
