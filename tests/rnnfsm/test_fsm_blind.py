import json
from functools import partial

import numpy as np
import pytest

from rnnfsm import compare, learn_blind, random_machine, read_machine, simulate_blind
from rnnfsm.jobs import fsm_blind

BLIND = "train", "experiment=fsm_blind"
DELAYED_NAND = ".i 1\n.o 1\n0 a b 1\n1 a b 1\n0 b b 0\n1 b a 0\n"


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(fsm_blind, "learn_blind", partial(learn_blind, max_states=3))


@pytest.fixture
def delayed(tmp_path):
    path = tmp_path / "delayed.kiss2"
    path.write_text(DELAYED_NAND)
    return path


def write_table(path, probability, outputs):
    rows = np.column_stack([probability, outputs.codes])
    np.savetxt(path, rows, "%g", ",", header="p,y", comments="")
    return path


def test_a_five_state_machine_from_a_table(cli, tmp_path):
    machine = random_machine(5, seed=1)
    probability = np.random.default_rng(0).uniform(0.1, 0.9, 10_000)
    data = write_table(
        tmp_path / "d.csv", probability, simulate_blind(machine, probability, flip=0.03)
    )
    result = cli(*BLIND, f"data={data}", "outputs=y", "input_prob=p")
    assert result.status == 0
    assert [result.json[key] for key in ("verdict", "states", "equivalent")] == [
        "explained",
        5,
        None,
    ]
    assert result.json["flip"] == pytest.approx(0.03, abs=0.01)
    assert compare(read_machine(result.folder), machine)
    assert json.loads((result.folder / "machine.json").read_text())["initial"] is None
    assert (result.folder / "autocorrelation.png").exists()


@pytest.mark.parametrize("given", ["0.3", "0,3", "0"])
def test_a_steady_probability_reveals_only_the_process(cli, quick, delayed, tmp_path, given):
    probability = np.full(6000, 0.3)
    outputs = simulate_blind(read_machine(delayed), probability)
    data = write_table(tmp_path / "d.csv", probability, outputs)
    result = cli(*BLIND, f"data={data}", "outputs=y", f"input_prob={given}", f"machine={delayed}")
    assert (result.json["equivalent"], result.json["same_process"]) == (False, True)
    assert [tie["equivalent"] for tie in result.json["ties"]] == [True]
    assert "tie: 2 machines" in result.out
    assert "among the ties" in result.out


def test_a_machine_alone_is_simulated_and_learned_back(cli, quick, delayed):
    result = cli(*BLIND, f"machine={delayed}", "steps=5000")
    assert (result.json["verdict"], result.json["equivalent"]) == ("explained", True)
    assert (result.json["delay"], result.json["ties"]) == (1, [])


def test_a_dozen_rows_are_an_honest_result(cli, quick, delayed):
    result = cli(*BLIND, f"machine={delayed}", "steps=12", "input_prob=0.25,0.75")
    assert (result.status, result.json["verdict"]) == (0, "insufficient")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "data="),
        (["data=d.csv", "outputs=y"], "input_prob="),
        (["data=d.csv", "inputs=a", "outputs=y"], "fsm_learn"),
        (["machine={}", "input_prob=p"], "must be numbers"),
        (["machine={}", "input_prob=1.5"], "between 0 and 1"),
    ],
)
def test_bad_options_get_one_line(cli, delayed, arguments, message):
    result = cli(*BLIND, *(argument.format(delayed) for argument in arguments))
    assert result.status == 2
    assert message in result.err
