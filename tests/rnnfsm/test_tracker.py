from dataclasses import replace

import numpy as np
import pytest

from rnnfsm import random_machine, simulate, track
from rnnfsm.faults import locating
from rnnfsm.machine.simulation import simulate_fault
from rnnlab.errors import InputError
from tests.rnnfsm.machine_makers import counter, from_rows

MACHINE = random_machine(12, 3, 3, seed=4)  # its symbols are their own positions


def codes(run):
    return run.trace.inputs.codes.copy(), run.trace.outputs.codes.copy()


def test_no_estimate_uses_a_later_row():
    run = simulate_fault(MACHINE, 900, transition=(2, 1), onset=300, target=0, flip=0.05)
    inputs, outputs = codes(run)
    whole = track(MACHINE, inputs, outputs)
    for stop in (1, 2, 5, 9, 301, 450, 899):
        part = track(MACHINE, inputs[:stop], outputs[:stop])
        assert np.array_equal(part.states, whole.states[:stop])
        assert np.array_equal(part.mismatch, whole.mismatch[:stop])


@pytest.mark.parametrize("flip", [0, 0.01, 0.05, 0.15])
@pytest.mark.parametrize("machine", [MACHINE, random_machine(60, 2, 2), counter(10)])
def test_noise_is_flagged_and_is_no_fault(machine, flip):
    run = simulate(machine, 20_000, flip=flip, seed=3)
    found = track(machine, *codes(run))
    known, checked = found.states >= 0, found.mismatch >= 0
    assert (found.verdict, found.faults) == ("noise" if flip else "conforms", ())
    assert known.mean() > 0.97 and not known[0]
    assert np.mean(found.states[known] != run.states[known]) <= flip / 100
    assert np.mean(found.mismatch[checked] != run.flipped[checked]) <= flip / 100
    assert found.flip == pytest.approx(flip, rel=0.2)


def test_the_state_is_found_again_after_each_dropped_row():
    run = simulate(MACHINE, 5000, seed=1)
    kept = np.arange(5000) % 500 != 250
    found = track(MACHINE, *(side[kept] for side in codes(run)))
    settled = (np.arange(5000)[kept] - 250) % 500 > 25
    assert np.array_equal(found.states[settled][25:], run.states[kept][settled][25:])
    assert not (found.mismatch[settled] == 1).any()
    assert found.verdict == "noise" and len(found.slips) >= 5 and not settled[found.slips].any()


def test_dropped_rows_in_a_counter_are_no_faulty_transition():
    for seed in range(4):
        run = simulate(counter(20), 40_000, seed=seed)
        kept = np.random.default_rng(seed).random(40_000) > 0.002
        assert track(counter(20), *(side[kept] for side in codes(run))).verdict == "noise"


@pytest.mark.parametrize("flip", [0, 0.05])
@pytest.mark.parametrize("kind", ["output", "target", "both"])
@pytest.mark.parametrize("cell", [(0, 0), (5, 2), (9, 1)])
def test_a_faulty_transition_is_named_with_its_first_row(cell, kind, flip):
    output = (MACHINE.output[cell] + (kind != "target")) % 3
    target = (MACHINE.next_state[cell] + 5 * (kind != "output")) % 12
    run = simulate_fault(
        MACHINE, 12_000, transition=cell, onset=6000, target=target, output=output, flip=flip
    )
    inputs, outputs = codes(run)
    found = track(MACHINE, inputs, outputs)
    (fault,) = found.faults
    assert (fault.state, fault.input) == (f"s{cell[0]}", str(cell[1]))
    assert (fault.observed_next, fault.observed_output) == (f"s{target}", str(output))
    visits = np.flatnonzero((run.states == cell[0]) & (inputs == cell[1])).tolist()
    late = visits.index(fault.first_row) - np.searchsorted(visits, 6000)
    assert abs(late) <= (0 if (kind, flip) == ("output", 0) else 2)
    assert (found.verdict, found.reason) == ("fault", "1 faulty transition")


def test_faults_may_be_several_passing_intermittent_or_erratic():
    run, random = simulate(MACHINE, 20_000, flip=0.01), np.random.default_rng(0)
    (inputs, outputs), row = codes(run), np.arange(20_000)
    passing = (run.states == 3) & (inputs == 0) & (row > 4000) & (row < 9000)
    sometimes = (run.states == 7) & (inputs == 1) & (row > 12_000) & (random.random(20_000) < 0.4)
    outputs[passing] = 7 + row[passing] % 5
    outputs[sometimes] = 9
    first, second = track(MACHINE, inputs, outputs).faults
    assert (first.state, first.input, first.observed_output) == ("s3", "0", None)
    assert (first.first_row, first.last_row) == tuple(row[passing][[0, -1]])
    assert (second.state, second.observed_output) == ("s7", "9")
    assert (second.first_row, second.occurrences) == (row[sometimes][0], sometimes.sum())


@pytest.mark.parametrize("seed", range(6))
def test_a_departure_that_repeats_at_the_end_of_a_clean_recording_is_no_noise(seed):
    run = simulate(MACHINE, 6000, seed=seed)
    inputs, outputs = codes(run)
    last = np.flatnonzero((run.states == run.states[-1]) & (inputs == inputs[-1]))[-2 - seed :]
    outputs[last] = (outputs[last] + 1) % 3
    found = track(MACHINE, inputs, outputs)
    assert found.verdict == ("fault" if seed else "insufficient") and found.reason_row == last[0]


def test_a_transition_that_loops_and_breaks_late_is_a_fault_and_no_burst():
    machine = from_rows("p a p x, p b q y, q a p y, q b q x")
    inputs = [*np.random.default_rng(0).choice(["a", "b"], 4000), *"aaaaaaa"]
    outputs = ["xy"[int(a != b)] for a, b in zip(inputs, ["a", *inputs], strict=False)]
    (fault,) = track(machine, inputs, [*outputs[:-6], *"yyyyyy"]).faults
    assert (fault.state, fault.input, fault.first_row) == ("p", "a", 4001)


def test_a_counter_that_skips_is_a_fault_whose_repair_fits():
    machine = counter(16)
    run = simulate_fault(machine, 8000, transition=(4, 1), onset=3000, target=8)
    (fault,) = track(machine, *codes(run)).faults
    assert (int(fault.observed_next[1:]) - int(fault.expected_next[1:])) % 16 == 3


@pytest.mark.parametrize("stuck", [False, True])
def test_a_burst_is_neither_noise_nor_a_faulty_transition(stuck):
    inputs, outputs = codes(simulate(MACHINE, 20_000))
    outputs[7000:7080] = 0 if stuck else np.random.default_rng(0).integers(3, size=80)
    found = track(MACHINE, inputs, outputs)
    assert found.verdict == "unexplained" and "burst" in found.reason
    assert 7000 <= found.reason_row < 7010


@pytest.mark.parametrize("onset", [2000, 10_000])
def test_a_line_that_sticks_is_no_noise(onset):
    machine = random_machine(100, 4, 4)
    inputs, outputs = codes(simulate(machine, 20_000, flip=0.01))
    outputs[onset:] |= 1
    found = track(machine, inputs, outputs)
    assert found.verdict in ("fault", "unexplained") and found.reason_row >= onset - 10


def test_a_long_recording_names_the_same_fault_from_an_excerpt(monkeypatch):
    run = simulate_fault(MACHINE, 30_000, transition=(5, 2), onset=9000, target=1, flip=0.02)
    (whole,) = track(MACHINE, *codes(run)).faults
    monkeypatch.setattr(locating, "TRIAL_WORK", 1)
    assert track(MACHINE, *codes(run)).faults == (whole,)


@pytest.mark.parametrize("seed", range(3))
def test_another_machine_is_unexplained(seed):
    other = simulate(random_machine(5, 3, 3, seed=seed), 5000)
    found = track(MACHINE, *codes(other))
    assert (found.verdict, found.faults) == ("unexplained", ())


def test_states_that_no_output_tells_apart_stay_unknown():
    twins = from_rows("p a q x, q a p x")
    found = track(twins, ["a"] * 5, ["x", "x", "y", "x", "x"])
    assert (found.states.tolist(), found.mismatch.tolist()) == ([-1] * 5, [0, 0, 1, 0, 0])


def test_reset_gives_the_state_from_the_first_row_of_each_episode():
    machine = replace(MACHINE, initial=3)
    run = simulate(machine, 600, episode_length=3)
    found = track(machine, *codes(run), starts=run.trace.starts, reset=True)
    assert np.array_equal(found.states, run.states) and found.verdict == "conforms"
    assert track(machine, *codes(run), starts=run.trace.starts).verdict == "insufficient"


def test_noise_in_short_episodes_from_unknown_states_is_noise():
    machine = from_rows("p a q x, p b p y, q a p x, q b q z")
    run = simulate(machine, 30_000, episode_length=6, flip=0.03)
    found = track(machine, run.trace.inputs, run.trace.outputs, starts=run.trace.starts)
    assert found.verdict == "noise"


def test_columns_in_another_order_than_the_machine_s_are_refused():
    machine = replace(MACHINE, input_columns=("a", "b"))
    swapped = simulate(replace(MACHINE, input_columns=("b", "a")), 9).trace
    with pytest.raises(InputError, match="inputs=a,b"):
        track(machine, swapped.inputs, swapped.outputs)


def test_what_is_unknown_or_unspecified_is_no_departure():
    machine = replace(from_rows("p a q 0-, q a p 11, p b p 10", "p"), dont_care=True)
    inputs = ["a", "a", "a", "b", *"aaaaaaaa", None, *"aaaaaaa", "c"]
    outputs = ["01", None, "00", "00", *["00", "11"] * 8, "00"]
    found = track(machine, inputs, outputs, reset=True)
    assert found.states[:3].tolist() == [0, 1, 0] and found.states[19] == 1
    assert found.mismatch[[0, 1, 2, 3, 12, 19, 20]].tolist() == [0, -1, 0, -1, -1, 0, -1]
    assert found.unspecified.tolist() == [3, 20] and not (found.mismatch == 1).any()


@pytest.mark.parametrize(
    ("inputs", "outputs", "options", "message"),
    [
        (["a", "b"], ["01", "01"], {}, "check inputs="),
        (["00", "10"], ["0", "1"], {}, "check outputs="),
        ([0, 10], ["01", "01"], {}, "leading zeros"),
        (["00"], ["01"], {"reset": True}, "initial state"),
    ],
)
def test_a_recording_that_cannot_be_meant_is_refused(inputs, outputs, options, message):
    with pytest.raises(InputError, match=message):
        track(from_rows("p 00 p 01, p 10 p 11"), inputs, outputs, **options)
