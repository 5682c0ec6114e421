"""`learn` finds the exact machine, from recordings of every shape."""

import numpy as np
import pytest

import rnnfsm
from rnnfsm.inference import rows as limits
from rnnfsm.machine.mealy import UNDEFINED, Machine, numbered
from rnnlab.errors import InputError


def from_tables(target, output):
    target, output = np.array(target, np.int32), np.array(output, np.int32)
    names = numbered(len(target)), numbered(target.shape[1], ""), numbered(output.max() + 1, "")
    return Machine(*names, target, output)


def learned(machine, rows, flip=0.05, reset=False, **simulation):
    trace = rnnfsm.simulate(machine, rows, flip=flip, **simulation).trace
    return rnnfsm.learn(trace.inputs, trace.outputs, starts=trace.starts, reset=reset)


def assert_exact(result, machine, reset=False):
    assert rnnfsm.compare(result.machine, machine, reset=reset)
    assert (len(result.machine.states), result.verdict) == (len(machine.states), "explained")


SMALL = rnnfsm.random_machine(4, 2, 3, seed=1)
MACHINES = {
    "random": rnnfsm.random_machine(12, 3, 3, seed=2),
    "never synchronised": from_tables([[1, 2], [2, 0], [0, 1]], [[0, 1], [0, 0], [1, 0]]),
    "delay": from_tables(np.arange(16).reshape(8, 2) % 8, np.arange(16).reshape(8, 2) // 8),
    "counter": from_tables(
        [[s, (s + 1) % 20] for s in range(20)], [[0, s == 19] for s in range(20)]
    ),
}


@pytest.mark.parametrize("name", MACHINES)
def test_the_machine_is_exact_and_the_noise_is_measured(name):
    result = learned(MACHINES[name], 8000)
    assert_exact(result, MACHINES[name])
    assert result.flip == pytest.approx(0.05, abs=0.01)
    assert result.machine.counts.sum() == 8000 and result.held_out_rows == 800


def test_the_path_and_the_mismatches_are_the_true_ones():
    simulation = rnnfsm.simulate(SMALL, 3000, flip=0.05)
    result = rnnfsm.learn(simulation.trace.inputs, simulation.trace.outputs)
    known = result.states != UNDEFINED
    assert known.mean() > 0.98
    assert len(set(zip(result.states[known], simulation.states[known], strict=True))) == 4
    assert np.array_equal(result.mismatch[known], simulation.flipped[known])


def test_plain_lists_with_unknown_values():
    trace = rnnfsm.simulate(SMALL, 3000, flip=0.02).trace
    inputs = [None if t % 97 == 0 else int(x) for t, x in enumerate(trace.inputs.codes)]
    outputs = [np.nan if t % 7 == 0 else int(y) for t, y in enumerate(trace.outputs.codes)]
    result = rnnfsm.learn(inputs, outputs)
    assert_exact(result, SMALL)
    assert (result.states[::97] == UNDEFINED).all() and (result.mismatch[::7] == -1).all()


def test_episodes_with_a_reset_give_the_initial_state_and_the_way_to_a_sink():
    machine = from_tables([[1, 0], [2, 0], [2, 3], [3, 3]], [[0, 1], [1, 1], [2, 0], [0, 0]])
    result = learned(machine, 4000, reset=True, episode_length=8)
    assert_exact(result, machine, reset=True)
    assert result.machine.initial == 0


def test_episodes_without_a_reset_start_anywhere():
    trace = rnnfsm.simulate(SMALL, 8000, flip=0.02).trace
    kept = np.arange(8000) % 50 < 25
    inputs, outputs = trace.inputs.codes[kept], trace.outputs.codes[kept]
    result = rnnfsm.learn(inputs, outputs, starts=np.arange(0, 4000, 25))
    assert_exact(result, SMALL)
    assert result.machine.initial is None


def test_start_up_states_are_left_out():
    trace = rnnfsm.simulate(SMALL, 3000).trace
    outputs = trace.outputs.codes.copy()
    outputs[:12] = [7, 8, 9] * 4
    assert_exact(rnnfsm.learn(trace.inputs.codes, outputs), SMALL)


def test_an_output_seen_only_at_the_end_of_episodes_is_kept():
    inputs, outputs = ["open", "read", "close"] * 200, ["ok", "data", "bye"] * 200
    machine = rnnfsm.learn(inputs, outputs, starts=np.arange(0, 600, 3), reset=True).machine
    assert {machine.outputs[code] for code in machine.output[machine.defined]} == set(outputs)


def test_a_transition_never_seen_stays_undefined():
    weights = np.ones((4, 2))
    weights[0, 1] = 0
    machine = from_tables([[1, 3], [2, 0], [3, 1], [0, 2]], [[0, 1], [1, 2], [2, 0], [1, 1]])
    result = learned(machine, 3000, flip=0, weights=weights)
    assert result.verdict == "partial" and result.untried[0].startswith("1, from s")
    assert np.count_nonzero(~result.machine.defined) == 1


def test_one_seed_gives_one_result():
    first, second = (learned(SMALL, 400, flip=0.15) for _ in range(2))
    assert np.array_equal(first.states, second.states) and first.reason == second.reason


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ([0, 1], [0], "2 inputs but 1 outputs"),
        ([None, 1], [0, None], "no row has both"),
        ([f"at {t}" for t in range(5000)], [0, 1] * 2500, "5,000 values"),
    ],
)
def test_bad_input_is_named(inputs, outputs, message):
    with pytest.raises(InputError, match=message):
        rnnfsm.learn(list(inputs), outputs)


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    with pytest.raises(InputError, match="limit of 10"):
        rnnfsm.learn([0] * 11, [0] * 11)


@pytest.mark.parametrize("seed", range(24))
def test_any_tiny_recording_gets_a_result(seed):
    random = np.random.default_rng(seed)
    rows = int(random.choice([1, 2, 3, 12]))
    inputs, outputs = random.choice([0, 1, 2, np.nan], (2, rows))
    inputs[-1] = outputs[-1] = 0
    starts = np.flatnonzero(random.random(rows) < seed % 3 / 2)
    result = rnnfsm.learn(inputs, outputs, starts=starts, reset=seed % 2 == 0)
    assert result.verdict == "insufficient" and len(result.states) == rows
