import numpy as np
import pytest

from rnnfsm.machine.autocorrelation import exact_autocorrelation, long_run, stationary_distribution
from rnnfsm.machine.mealy import Machine
from rnnlab.errors import InputError


def machine_of(next_state, output, inputs="01", outputs="01"):
    states = tuple(f"s{index}" for index in range(len(next_state)))
    return Machine(states, tuple(inputs), tuple(outputs), np.int32(next_state), np.int32(output))


NAND = machine_of([[1, 1], [1, 0]], [[0, 0], [0, 1]])


def test_the_papers_table_2():
    found = exact_autocorrelation(NAND, 0.5, 7)
    assert found == pytest.approx([1 / 3, 0, 1 / 6, 1 / 12, 1 / 8, 5 / 48, 11 / 96, 7 / 64])
    assert found.round(3).tolist() == [0.333, 0.0, 0.167, 0.083, 0.125, 0.104, 0.115, 0.109]


def test_the_order_of_the_alphabets_does_not_matter():
    swapped = machine_of([[1, 1], [0, 1]], [[1, 1], [0, 1]], inputs="10", outputs="10")
    expected = exact_autocorrelation(NAND, 0.2, 5)
    assert exact_autocorrelation(swapped, 0.2, 5) == pytest.approx(expected)


def test_a_periodic_chain_is_averaged_over_time():
    ring = machine_of([[1, 1], [2, 2], [0, 0]], [[1, 1], [0, 0], [0, 0]])
    assert exact_autocorrelation(ring, 0.3, 6) == pytest.approx(np.array([1, 0, 0, 1, 0, 0, 1]) / 3)


@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_a_simulation(seed):
    rng = np.random.default_rng(seed)
    next_state = np.column_stack([np.roll(np.arange(5), 1), rng.integers(5, size=(5, 2))])
    machine = machine_of(next_state, rng.integers(3, size=(5, 3)), "abc", "xyz")
    probabilities, values = rng.dirichlet([5, 5, 5]), rng.uniform(-1, 1, 3)
    state, rows = np.zeros(2000, int), []
    for symbols in rng.choice(3, (150, 2000), p=probabilities):
        rows.append(values[machine.output[state, symbols]])
        state = machine.next_state[state, symbols]
    rows = np.array(rows)
    measured = [np.mean(rows[50:140] * rows[50 + lag : 140 + lag]) for lag in range(6)]
    found = exact_autocorrelation(machine, probabilities, 5, values=values)
    assert found == pytest.approx(measured, abs=0.006)


def test_a_chain_that_mixes_slowly_is_not_cut_short():
    chain = np.array([[1 - 1e-13, 1e-13], [3e-13, 1 - 3e-13]])
    assert long_run(chain) == pytest.approx(np.array([[0.75, 0.25], [0.75, 0.25]]))


def test_two_traps_need_a_start():
    traps = machine_of([[1, 2], [1, 1], [2, 2]], [[0, 0], [0, 0], [1, 1]])
    assert stationary_distribution(traps, 0.25, start=0) == pytest.approx([0, 0.75, 0.25])
    with pytest.raises(InputError, match="where it starts"):
        exact_autocorrelation(traps, 0.25, 3)


def test_an_unspecified_transition_matters_only_if_its_input_occurs():
    partial = machine_of([[1, -1], [0, 0]], [[0, -1], [1, 1]])
    assert exact_autocorrelation(partial, 0.0, 2) == pytest.approx([0.5, 0, 0.5])
    with pytest.raises(InputError, match="s0 has no transition on input 1"):
        exact_autocorrelation(partial, 0.5, 2)


@pytest.mark.parametrize("probability", [1.5, float("nan"), [0.5, 0.6], [1.0]])
def test_bad_probabilities_are_refused(probability):
    with pytest.raises(InputError, match="probability"):
        exact_autocorrelation(NAND, probability, 2)
