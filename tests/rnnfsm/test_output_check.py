from dataclasses import replace

import numpy as np
import pytest

from rnnfsm import check_outputs, random_machine, simulate
from rnnfsm.faults import output_check
from rnnlab.errors import InputError
from tests.rnnfsm.machine_makers import from_rows

NAND = from_rows("0 0 1 0, 0 1 1 0, 1 0 1 0, 1 1 0 1")


def outputs(machine, steps, **options):
    return simulate(machine, steps, **options).trace.outputs


def test_the_false_alarm_rate_is_as_stated(monkeypatch):
    """Half of the recordings are longer than the copies, so the scaling is tested too."""
    monkeypatch.setattr(output_check, "MAX_COPY_ROWS", 250)
    monkeypatch.setattr(output_check, "FLIPS", output_check.FLIPS[::5])
    checks = []
    for seed in range(300):
        machine = random_machine(2 + seed % 5, 2, 2, seed=seed)
        recorded = outputs(machine, (250, 2000)[seed % 2], flip=seed % 3 * 0.03, seed=seed + 1000)
        checks.append(check_outputs(machine, recorded, seed=seed))
    p_values = np.array([check.p_value for check in checks])
    assert {check.false_alarm for check in checks} == {0.01}
    assert sum(check.verdict == "departs" for check in checks) <= 8  # 3 are expected
    assert 0.04 < np.mean(p_values <= 0.1) < 0.15 and 0.35 < np.mean(p_values <= 0.5) < 0.6


def test_noise_is_fitted_and_the_expected_values_are_exact():
    clean = check_outputs(NAND, outputs(NAND, 3000))
    assert clean.expected[1, :5] == pytest.approx([1 / 3, 0, 1 / 6, 1 / 12, 1 / 8], abs=1e-3)
    noisy = check_outputs(NAND, outputs(NAND, 200_000, flip=0.08))
    assert noisy.verdict == "consistent" and noisy.flip == pytest.approx(0.08, abs=0.004)


def test_a_changed_transition_raises_the_alarm():
    broken = from_rows("0 0 0 0, 0 1 1 0, 1 0 1 0, 1 1 0 1")
    assert check_outputs(NAND, outputs(broken, 2000, flip=0.02)).verdict == "departs"


def test_the_input_probability_matters():
    recorded = outputs(NAND, 2000, weights=[0.2, 0.8])
    assert check_outputs(NAND, recorded, input_prob=0.8).verdict == "consistent"
    assert check_outputs(NAND, recorded).verdict == "departs"


def test_no_pair_spans_a_gap_or_an_episode():
    recorded = outputs(NAND, 6000).codes.reshape(-1, 3)[::-1].ravel().astype(float)
    assert check_outputs(NAND, recorded).verdict == "departs"
    recorded[::7] = np.nan
    assert check_outputs(NAND, recorded, starts=range(0, 6000, 3)).verdict == "consistent"


def test_gaps_and_episodes_raise_no_false_alarms():
    """This machine is periodic, so episodes in independent phases vary more than one run does."""
    machine = from_rows("p 0 q 0, p 1 q 0, q 0 r 0, q 1 r 1, r 0 p 1, r 1 p 1")
    run, p_values = outputs(machine, 50_000).codes, []
    for seed in range(12):
        random = np.random.default_rng(seed)
        recorded = run[(random.integers(49_000, size=(60, 1)) + np.arange(5)).ravel()].astype(float)
        recorded[random.random(300) < 0.1] = np.nan
        p_values.append(
            check_outputs(machine, recorded, starts=range(0, 300, 5), seed=seed).p_value
        )
    assert np.median(p_values) > 0.2 and np.sort(p_values)[1] > 0.01


def test_too_few_rows_or_too_slow_a_machine_are_insufficient():
    assert check_outputs(NAND, [0, 1, 0]).verdict == "insufficient"
    latch = from_rows("p 0 p 0, p 1 q 0, q 0 q 1, q 1 p 1")
    assert check_outputs(latch, [0] * 300, input_prob=0.001).verdict == "insufficient"


@pytest.mark.parametrize(
    "machine",
    [
        from_rows("p 0 q 0, p 1 p 1, q 0 p 1"),
        from_rows("p 0 p 0, q 0 q 1"),
        replace(from_rows("p 0 p -, p 1 p 1"), dont_care=True),
    ],
)
def test_a_machine_without_one_output_process_is_refused(machine):
    with pytest.raises(InputError):
        check_outputs(machine, [0, 1] * 200)
