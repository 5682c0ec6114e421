import csv
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MACHINE, DATA = ROOT / "examples" / "arbiter.kiss2", ROOT / "examples" / "arbiter_fault.csv"
JOB = ["experiment=fsm_track", f"machine={MACHINE}", f"data={DATA}", "outputs=grant_a,grant_b"]
INPUTS = "inputs=req_a,req_b"


def test_the_fault_is_named_on_the_file_s_own_row(cli):
    result = cli("estimate", *JOB, INPUTS, "rows=500:3000")
    (fault,) = result.json["faults"]
    assert (fault["state"], fault["input"], fault["observed_next"]) == ("serve_a", "00", "after_b")
    assert 2000 <= fault["first_row"] == fault["first_sample"] + 500 < 2100
    assert f"fault from row {fault['first_row']}" in result.out
    with (result.folder / "states.csv").open() as file:
        table = list(csv.DictReader(file))
    assert len(table) == 2500 and (table[0]["row"], table[0]["state"]) == ("500", "")
    row = table[fault["first_sample"]]
    assert (row["state"], row["input"], row["mismatch"]) == ("serve_a", "00", "0")
    assert sum(row["mismatch"] == "1" for row in table) == result.json["mismatches"]
    assert (result.folder / "timeline.png").exists()


@pytest.mark.parametrize(("rows", "verdict"), [("0:2000", "noise"), ("0:1", "insufficient")])
def test_the_rows_before_the_fault_show_none(cli, rows, verdict):
    assert cli("estimate", *JOB, INPUTS, f"rows={rows}").json["verdict"] == verdict


def test_without_inputs_the_autocorrelation_is_tested(cli):
    sound = cli("estimate", *JOB, "rows=0:2000")
    assert (sound.json["verdict"], sound.json["false_alarm"]) == ("consistent", 0.01)
    assert (sound.folder / "autocorrelation.png").exists()
    skewed = cli("estimate", *JOB, "rows=0:2000", "input_prob=0.4,0.4,0.1,0.1")
    assert skewed.json["verdict"] == "departs"


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["inputs=req_a"], "check inputs="),
        ([INPUTS, "machine=none.dot"], "none.dot"),
        ([INPUTS, "input_prob=0.5"], "input_prob="),
        (["reset=true"], "inputs="),
        (["input_prob=0.5"], "4 inputs"),
    ],
)
def test_bad_input_gets_one_line(cli, extra, message):
    result = cli("estimate", *JOB, *extra)
    assert result.status == 2 and message in result.err and result.err.count("\n") == 1


def test_tracking_never_loads_torch(tmp_path):
    arguments = [*JOB, INPUTS, f"out={tmp_path / 'run'}"]
    code = (
        "import sys, rnnfsm.faults.output_check; from rnnlab.cli import main; "
        f"sys.exit(main('estimate', {arguments!r}) or 'torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 0


def test_states_follow_from_the_inputs_alone(cli):
    tables = []
    for outputs in JOB[3:], []:
        result = cli("estimate", *JOB[:3], *outputs, INPUTS, "rows=0:500")
        with (result.folder / "states.csv").open() as file:
            tables.append([row["state"] for row in csv.DictReader(file)])
    assert tables[0][50:] == tables[1][50:] and result.json["verdict"] == "insufficient"


def test_a_fault_is_told_in_the_capture_s_time_and_names(cli, tmp_path):
    head, *rows = DATA.read_text().splitlines()
    timed = [f"time_us,{head}", *(f"{5 * k},{row}" for k, row in enumerate(rows))]
    (tmp_path / "timed.csv").write_text("\n".join(timed))
    result = cli("estimate", *JOB, INPUTS, f"data={tmp_path / 'timed.csv'}")
    (fault,) = result.json["faults"]
    assert fault["first_time"] == 5 * fault["first_row"]
    assert f"(at {fault['first_time']:g} us): input req_a=0 req_b=0 in state" in result.out
    assert "serve_a" in (result.folder / "states.vcd").read_text()
