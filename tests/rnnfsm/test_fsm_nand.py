import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from rnnfsm import (
    compare,
    emulate_nand,
    export_machine,
    random_machine,
    read_machine,
    simulate,
)
from rnnfsm.machine.delay import delay
from rnnfsm.machine.simulation import replay
from rnnfsm.paper.experiment import NAND
from rnnfsm.paper.extraction import best_fitting, extract
from rnnfsm.paper.scoring import best_line
from rnnfsm.paper.target import Target, input_distributions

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
    found = extract(run.trace.inputs.codes, run.trace.outputs.codes, states, machine)
    assert compare(found, machine)


@pytest.mark.parametrize(
    ("probabilities", "starts"), [([0.5], [[1], [2, 3], [0]]), ([0.25, 0.5], [[2, 3], [0]])]
)
def test_ties_are_kept_and_ordered_by_delay(probabilities, starts):
    target = Target.of(NAND, np.array([[1 - p, p] for p in probabilities]), 7)
    machines = dict(enumerate([DELAYED, INVERTED, NAND, NAND]))
    assert [tie.starts for tie in best_fitting(machines, target)] == starts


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


def write(tmp_path, machine):
    (tmp_path / "machine.json").write_text(export_machine(machine)["json"])
    return f"machine={tmp_path / 'machine.json'}"


@pytest.mark.parametrize("literal", [False, True])
def test_the_configs_and_the_python_defaults_agree(cli, literal):
    outcome = cli("train", f"literal={literal}", "model.starts=2", "updates=5")
    result = emulate_nand(literal=literal, starts=2, updates=5)
    stored = load_file(outcome.folder / "elman.safetensors")["weight"]
    assert torch.equal(stored[0], result.network.weight[result.start])


def test_a_machine_with_the_same_autocorrelation_is_not_called_explained():
    result = emulate_nand(machine=DELAYED, starts=16, updates=150)
    assert compare(result.machine, NAND) and result.telling_lag is None
    assert (result.verdict, result.equivalent) == ("ambiguous", False)


def test_a_machine_with_three_named_inputs_is_recovered(cli, tmp_path):
    names = {"inputs": ("$go", "stop", "halt"), "outputs": ("yes", "no")}
    machine = replace(random_machine(2, inputs=3, seed=0), **names)
    outcome = cli("train", write(tmp_path, machine), "lags=3", "model.units=3", "model.starts=16")
    assert outcome.json["verdict"] == "explained" and np.shape(outcome.json["target"]) == (4, 4)
    assert compare(read_machine(outcome.folder), machine)


def test_the_target_is_the_autocorrelation_under_the_inputs_that_are_drawn():
    torch.manual_seed(0)
    machine = random_machine(3, inputs=3, outputs=3, seed=1)
    target = Target.of(machine, input_distributions(3), 2)
    symbols = (target.draw_inputs(1, 40_000) @ torch.tensor([1.0, 2.0])).int().numpy()
    for inputs, exact in zip(symbols, target.values, strict=True):
        y = machine.output[replay(machine, inputs, 0), inputs] / 2
        assert [y[lag:] @ y[: len(y) - lag] / len(y) for lag in range(3)] == pytest.approx(
            exact, abs=0.01
        )


def test_diverged_training_is_unexplained():
    optimizer = partial(torch.optim.SGD, lr=float("inf"))
    assert emulate_nand(starts=2, updates=3, optimizer=optimizer).verdict == "unexplained"


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("lags=0", "lags"),
        ("model.units=0", "positive"),
        ("model.units=100", "at most"),
        ("model=nope", "elman"),
        ("model.unit=3", "model.unit"),
        ("model._target_=nowhere.Cell", "No module named 'nowhere'"),
        ("optimizer.lr=-1", "learning rate"),
        ("+optimizer.rate=1", "rate"),
        ("loss.first_lag=8", "first_lag"),
        (replace(NAND, next_state=np.int32([[0, 0], [1, 1]])), "2 separate"),
        (
            replace(
                NAND, next_state=np.int32([[1, -1], [1, 0]]), output=np.int32([[0, -1], [0, 1]])
            ),
            "no transition",
        ),
    ],
)
def test_bad_options_get_one_line(cli, tmp_path, option, cause):
    outcome = cli("train", option if isinstance(option, str) else write(tmp_path, option))
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert cause in outcome.err and not outcome.folder.exists()
