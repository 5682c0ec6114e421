from itertools import product

import numpy as np
import pytest

from rnnfsm import compare, exact_autocorrelation, minimise, random_machine, simulate_blind
from rnnfsm.blind.correlations import LAGS, Correlations, measure
from rnnfsm.blind.family import Family, graphs
from rnnfsm.blind.halving import LANES, fit_flip, log_likelihood
from rnnfsm.blind.rows import prepare
from rnnfsm.blind.sieve import KEEP_AT_LEAST, losses_of, sift
from rnnfsm.inference.rows import Rows
from rnnfsm.machine.algebra import recurrent_classes
from rnnfsm.machine.autocorrelation import stationary_distribution
from rnnfsm.verdict.forecast import forecast
from rnnlab.recording import Recording

BITS = ("0", "1")


def family_of(machine):
    return Family(np.int8([machine.next_state]), np.int8([machine.output]))


def test_the_graphs_are_as_many_as_the_strongly_connected_binary_automata():
    assert [len(graphs(states)) for states in range(1, 6)] == [1, 6, 52, 892, 21291]


def test_distinct_keeps_one_of_each_minimal_strongly_connected_machine():
    tables = np.int8(list(product(range(2), repeat=8))).reshape(-1, 2, 2, 2)
    everything = Family(tables[:, 0], tables[:, 1])
    kept = everything.distinct()
    kept = [kept.machine(index, BITS) for index in range(len(kept))]
    for index in range(len(everything)):
        machine = everything.machine(index, BITS)
        sound = len(recurrent_classes(machine)[0]) == len(minimise(machine).states) == 2
        if sound:
            assert sum(compare(machine, other).equivalent for other in kept) == 1
    assert len(kept) == 54


def test_growing_reaches_a_machine_with_one_more_state():
    alternate = Family(np.int8([[[0, 1], [1, 0]]]), np.int8([[[0, 0], [0, 1]]]))
    grown = alternate.grown(2).distinct()
    assert len(grown) > 10
    for index in range(len(grown)):
        assert len(minimise(grown.machine(index, BITS)).states) == 3


@pytest.mark.parametrize("seed", range(3))
def test_the_sieves_loss_vanishes_on_exact_statistics_under_noise(seed):
    machine, p, contrast = random_machine(4, seed=seed), 0.3, 0.8
    values = contrast * np.array([-1, 1])
    mean = stationary_distribution(machine, p) @ values[machine.output] @ [1 - p, p]
    pairs = np.append(mean, exact_autocorrelation(machine, p, LAGS, values=values)[1:] - mean**2)
    error = np.array([[np.full(LAGS + 1, 0.01), np.full(LAGS + 1, np.inf)]])
    exact = Correlations(np.array([p]), np.array([[pairs, 0 * pairs]]), error)
    family = family_of(machine)
    outputs = np.concatenate([family.output, 1 - family.output])
    right, inverted = losses_of(family.next_state, outputs, 2, exact, np.inf)[0]
    assert right == pytest.approx(0, abs=1e-6)
    assert inverted > 1


@pytest.mark.parametrize("schedule", ["steady", "blocks", "rows", "pattern"])
def test_the_sieve_keeps_the_true_machine(schedule):
    machine, rows = random_machine(4, seed=5), 12_000
    probability = {
        "steady": np.full(rows, 0.3),
        "blocks": np.repeat([0.2, 0.7], rows // 2),
        "rows": np.random.default_rng(0).uniform(0.1, 0.9, rows),
        "pattern": np.tile([0.1, 0.1, 0.9], rows // 3),
    }[schedule]
    outputs = simulate_blind(machine, probability, flip=0.05)
    kept = sift(4, 2, measure(prepare(Recording.from_arrays(None, outputs), probability)))
    true = family_of(machine)
    joined = Family(
        np.vstack([kept.next_state, true.next_state]), np.vstack([kept.output, true.output])
    )
    assert len(joined.distinct()) == len(kept.distinct())
    assert schedule == "pattern" or len(kept) < 10 * KEEP_AT_LEAST


@pytest.mark.parametrize("seed", range(3))
def test_the_likelihood_is_the_sum_over_all_inputs(seed):
    rng, machine, flip = np.random.default_rng(seed), random_machine(3, 2, 3, seed=seed), 0.1
    outputs, probability = np.array([0, 2, -1, 1, 1, 0, 2]), rng.random(7)
    links, names = np.int8(np.arange(7) == 0), (("",), machine.outputs)
    recording = Rows(0 * outputs, outputs, links, np.arange(7), *names, input_prob=probability)
    total = 0.0
    for state, *inputs in product(range(3), *[range(2)] * 7):
        chance = 1 / 3
        for bit, p, seen in zip(inputs, probability, outputs, strict=True):
            right = machine.output[state, bit] == seen
            chance *= (p if bit else 1 - p) * (1 if seen < 0 else 1 - flip if right else flip / 2)
            state = machine.next_state[state, bit]
        total += chance
    found = log_likelihood(family_of(machine), recording, np.full(LANES, flip))
    assert found == pytest.approx(np.full((1, LANES), np.log(total)))
    chances = forecast(machine, flip, recording).chances
    assert chances[np.arange(7), outputs][outputs >= 0].prod() == pytest.approx(total)


@pytest.mark.parametrize("flip", [0, 0.01, 0.15])
def test_the_noise_rate_is_found(flip):
    machine, probability = random_machine(3, seed=1), np.tile([0.05, 0.95, 0.95], 5000)
    recording = prepare(
        Recording.from_arrays(None, simulate_blind(machine, probability, flip=flip)), probability
    )
    assert fit_flip(family_of(machine), recording)[1] == pytest.approx([flip], abs=flip / 4 + 1e-3)
