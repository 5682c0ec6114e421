import numpy as np
import pytest

from rnnfsm import minimise, random_machine, simulate
from rnnfsm.machine.algebra import recurrent_classes
from rnnfsm.machine.simulation import replay
from rnnlab.errors import InputError
from rnnlab.recording import Recording, as_signals
from tests.rnnfsm.machine_makers import from_rows


def spelled(symbols):
    return [symbols.alphabet[code] if code >= 0 else None for code in symbols.codes]


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 1, 2), (40, 2, 2), (200, 4, 3)])
def test_random_machines_are_strongly_connected_and_minimal(shape):
    machine = random_machine(*shape, seed=1)
    assert len(recurrent_classes(machine)[0]) == len(minimise(machine).states) == shape[0]


def test_exactly_the_flipped_outputs_are_wrong():
    machine = random_machine(9, 3, 4)
    run = simulate(machine, 100_000, flip=0.1, weights=[2, 1, 1])
    inputs = run.trace.inputs.codes
    assert np.array_equal(replay(machine, inputs, run.states[0]), run.states)
    assert np.array_equal(
        machine.output[run.states, inputs] != run.trace.outputs.codes, run.flipped
    )
    assert run.flipped.mean() == pytest.approx(0.1, abs=0.004)
    assert np.mean(inputs == 0) == pytest.approx(0.5, abs=0.007)


def test_a_recording_starts_mid_run_and_keeps_to_what_is_specified():
    machine = from_rows("boot a p x, p a q x, p b dead y, q a p y, q c q y", "boot")
    assert set(simulate(machine, 500).states) == {1, 2}
    assert {simulate(machine, 1, seed=seed).states[0] for seed in range(20)} == {1, 2}


def test_episodes_begin_in_the_initial_state_and_end_at_a_dead_end():
    machine = from_rows("p a p x, p b dead y", "p")
    run = simulate(machine, 300, episode_length=4)
    lengths = np.diff(run.trace.starts)
    assert not run.states.any() and set(lengths) == {1, 2, 3, 4}
    assert (run.trace.inputs.codes[run.trace.starts[1:] - 1][lengths < 4] == 1).all()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["01", "1", "01"], ["01", "1", "01"]),
        ([1.0, 0.0, np.nan, 0.5], ["1", "0", None, "0.5"]),
        (np.array([True, False]), ["1", "0"]),
        (["a", None, "", 3], ["a", None, None, "3"]),
        (np.array([[0, 1], [1, 1]]), ["01", "11"]),
        ([(0, 12), (1, None)], ["0,12", None]),
    ],
)
def test_values_are_spelled_as_in_a_file(values, expected):
    assert spelled(as_signals(values)) == expected


def test_a_part_keeps_its_episodes():
    trace = Recording.from_arrays(range(10), range(10), starts=[3, 6])
    assert trace.starts.tolist() == [0, 3, 6]
    assert trace.part(3, 8).starts.tolist() == [0, 3]


@pytest.mark.parametrize(
    "call",
    [
        lambda: Recording.from_arrays([0, 1], [0]),
        lambda: Recording.from_arrays([], []),
        lambda: Recording.from_arrays([0, 1], [0, 1], starts=[2]),
        lambda: simulate(random_machine(2), 0),
        lambda: simulate(random_machine(2), 9, flip=1.5),
        lambda: simulate(from_rows("p a q x"), 9),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(InputError):
        call()
