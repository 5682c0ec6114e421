import json
from dataclasses import replace

import numpy as np
import pytest

from rnnfsm import compare, emulate_nand, exact_autocorrelation, random_machine, simulate
from rnnfsm.machine.delay import delay
from rnnfsm.paper.experiment import NAND
from rnnfsm.paper.extraction import best_fitting, extract
from rnnfsm.paper.scoring import best_line

DELAYED = replace(NAND, output=np.int32([[1, 1], [0, 0]]))
INVERTED = replace(NAND, next_state=NAND.next_state[:, ::-1], output=NAND.output[:, ::-1])


def test_the_default_command_yields_the_papers_machine(cli):
    result = cli("train", "seed=7")
    assert result.status == 0
    assert [result.json[key] for key in ("verdict", "states", "equivalent")] == [
        "explained",
        2,
        True,
    ]
    assert result.json["output_accuracy"] == 1
    assert result.json["trained"]["outputs_right"] > 10
    assert result.json["untrained"]["outputs_right"] == 0
    assert {"states": 2, "delay": 1} in result.json["ties"]
    assert "tie:" in result.out
    transitions = json.loads((result.folder / "machine.json").read_text())["transitions"]
    assert {(t["from"], t["input"], t["to"], t["output"]) for t in transitions} == {
        ("s0", "0", "s0", "0"),
        ("s0", "1", "s1", "1"),
        ("s1", "0", "s0", "0"),
        ("s1", "1", "s0", "0"),
    }
    pictures = {path.stem for path in result.folder.glob("*.png")}
    assert pictures == {"loss", "autocorrelation", "states", "transitions", "machine"}


def test_the_literal_steps_lower_the_loss_but_do_not_give_the_outputs():
    result = emulate_nand(literal=True, starts=8, updates=400)
    assert result.loss[-50:].mean() < result.loss[:5].mean() / 2
    assert (result.verdict, result.equivalent) == ("unexplained", False)
    assert result.score.outputs.max() < 1


def test_one_seed_gives_one_result():
    first, again, other = (emulate_nand(starts=2, updates=3, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.loss, again.loss)
    assert not np.array_equal(first.loss, other.loss)


@pytest.mark.parametrize("seed", range(5))
def test_extraction_finds_the_machine_behind_blurred_states(seed):
    rng, machine = np.random.default_rng(seed), random_machine(3, seed=seed)
    run = simulate(machine, 1000, seed=seed)
    states = np.array([[0, 0], [1, 0], [0.5, 1]])[run.states] + rng.uniform(0, 0.1, (1000, 2))
    outputs = 0.1 + 0.8 * run.trace.outputs.codes
    assert compare(extract(run.trace.inputs.codes, outputs, states), machine)


@pytest.mark.parametrize(
    ("probabilities", "starts"), [([0.5], [[1], [2, 3], [0]]), ([0.25, 0.5], [[2, 3], [0]])]
)
def test_ties_are_kept_and_ordered_by_delay(probabilities, starts):
    target = np.array([exact_autocorrelation(NAND, p, 7) for p in probabilities])
    machines = dict(enumerate([DELAYED, INVERTED, NAND, NAND]))
    assert [tie.starts for tie in best_fitting(machines, target, probabilities)] == starts


def test_delay_counts_the_rows_before_an_input_shows():
    shift_register = replace(
        NAND,
        next_state=np.int32([[0, 1], [2, 3], [0, 1], [2, 3]]),
        output=np.int32([[0, 0], [0, 0], [1, 1], [1, 1]]),
    )
    assert [delay(machine) for machine in (NAND, DELAYED, shift_register)] == [0, 1, 2]


def test_no_line_splits_exclusive_or_or_equal_points():
    corners = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    assert best_line(corners, np.array([0, 0, 0, 1]))[0] == 1
    assert best_line(corners, np.array([0, 1, 1, 0]))[0] == 0.75
    assert best_line(corners * 0, np.array([0, 0, 1, 1]))[0] == 0.5
