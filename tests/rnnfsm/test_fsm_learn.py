"""`fsm_learn` from the command line."""

from pathlib import Path

import pytest

import rnnfsm

EXAMPLES = Path(__file__).parents[2] / "examples"
CAPTURE = f"data={EXAMPLES / 'vending.vcd'}", "clock=clk", "inputs=coin,cancel"


def test_a_capture_becomes_a_machine_with_its_files(cli):
    result = cli("train", "experiment=fsm_learn", *CAPTURE, "outputs=sell,refund")
    assert result.status == 0 and "verdict: explained" in result.out
    assert (result.json["states"], result.json["equivalent"], result.json["rows"]) == (
        3,
        None,
        2500,
    )
    assert result.json["flip"] == pytest.approx(0.02, abs=0.01)
    machine = rnnfsm.read_machine(result.folder)
    assert machine.input_columns == ("probe.coin", "probe.cancel") and machine.counts.sum() == 2500
    assert all((result.folder / name).exists() for name in ("machine.png", "evidence.png"))


def test_a_machine_alone_is_simulated_and_compared(cli):
    machine = f"machine={EXAMPLES / 'arbiter.kiss2'}"
    result = cli("train", "experiment=fsm_learn", machine, "steps=3000", "reset=true")
    assert (result.json["verdict"], result.json["equivalent"]) == ("explained", True)


def test_the_reference_never_steers_and_a_difference_is_shown(cli):
    machine = f"machine={EXAMPLES / 'arbiter.kiss2'}"
    result = cli("train", "experiment=fsm_learn", *CAPTURE, "outputs=sell,refund", machine)
    assert (result.status, result.json["states"], result.json["equivalent"]) == (0, 3, False)
    assert (
        "equivalent to machine=: no, from " in result.out and "gives sell=0 refund=1" in result.out
    )


def test_a_single_row_still_gives_a_whole_run(cli, tmp_path):
    (tmp_path / "one.csv").write_text("x,y\n0,1\n")
    data = f"data={tmp_path / 'one.csv'}"
    result = cli("train", "experiment=fsm_learn", data, "inputs=x", "outputs=y")
    assert (result.status, result.json["verdict"]) == (0, "insufficient")


@pytest.mark.parametrize(("options", "message"), [((), "data="), (CAPTURE, "outputs=")])
def test_what_is_missing_is_named(cli, options, message):
    result = cli("train", "experiment=fsm_learn", *options)
    assert result.status == 2 and message in result.err
