"""`lstm_track` through the command line, and the folder that it leaves."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

import estimator
from rnnlab.cli import main
from rnnlab.errors import InputError

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "stored" / "format1"
MODEL, LOG = f"model={ROOT / 'examples/network.json'}", ROOT / "examples/network_log.csv"
DATA = f"data={LOG}", "inputs=u", "outputs=y"


def table(path):
    return np.genfromtxt(path, delimiter=",", names=True)


@pytest.fixture
def track(cli):
    return lambda *arguments: cli("estimate", "experiment=lstm_track", *arguments)


@pytest.fixture(scope="module")
def proved(tmp_path_factory):
    """The folder of a run on a simulated copy of a provable network."""
    folder = tmp_path_factory.mktemp("proved")
    torch.manual_seed(1)
    torch.save(torch.nn.LSTM(1, 3).state_dict(), folder / "net.pt")
    options = f"model={folder / 'net.pt'}", "cells=0", "noise_bound=0.01", f"out={folder / 'run'}"
    assert main("estimate", ["experiment=lstm_track", *options]) == 0
    return folder / "run"


def test_a_log_is_tracked_and_its_folder_steps_alike(track):
    run, log = track(MODEL, *DATA), table(LOG)
    assert (run.json["guarantee"], run.json["trials"], run.json["fits"]) == ("tested", 64, True)
    assert (
        set(run.json["state_error"])
        == set(run.json["forecast_rmse"])
        == {"gain", "ekf", "open_loop"}
    )
    assert "no proof: " in run.out
    assert {"states.png", "comparison.png"} <= {path.name for path in run.folder.iterdir()}
    states = table(run.folder / "states.csv")
    assert (
        " ".join(states.dtype.names)
        == "c0 c1 c2 c3 h0 h1 h2 h3 pred_y in_range resid_y low_y high_y alarm"
    )
    assert np.abs(states["pred_y"] - log["y"])[50:].max() < 0.007

    observer = estimator.load(run.folder)
    for row, (u, y) in zip(states, log, strict=True):
        assert observer.step(u, y) == row["pred_y"]
        assert observer.state.tolist() == list(row)[:8]

    again = track(f"model={run.folder}", f"data={LOG}", "seed=5")
    assert "as stored" in again.out
    assert (again.folder / "states.csv").read_bytes() == (run.folder / "states.csv").read_bytes()


def test_the_bound_covers_the_error_of_a_simulated_copy(proved):
    states, truth = table(proved / "states.csv"), table(proved / "simulated.csv")
    error = np.sqrt(sum((states[name] - truth[name]) ** 2 for name in ("c0", "c1", "c2")))
    assert (error <= states["bound"]).all()
    assert states["bound"][-1] < 0.05 * states["bound"][0]


def test_the_bound_holds_when_inputs_before_the_log_were_outside_its_range():
    torch.manual_seed(1)
    lstm = torch.nn.LSTM(1, 3).double()
    inputs = np.r_[np.full(40, 8.0), np.random.default_rng(0).uniform(-0.1, 0.1, 150)][:, None]
    state, cells = None, []
    with torch.no_grad():
        for row in torch.tensor(inputs):
            _, state = lstm(row[None], state)
            cells.append(state[1][0].numpy())
    inputs, cells = inputs[40:], np.array(cells[40:])
    network = estimator.read_network(lstm, cells=[0])
    found = estimator.track(network, inputs, cells[:, :1], noise_bound=0.0)
    box, error = found.observer.certificate.box, np.linalg.norm(cells - found.states[:, :3], axis=1)
    assert ((cells[0] < box.cell_low) | (cells[0] > box.cell_high)).any()
    assert (error <= found.bound).all()
    assert found.bound[-1] < 1e-3


def test_a_stored_proof_is_kept_unless_the_options_outgrow_it(track, proved):
    kept = track(f"model={proved}", "cells=0", "input_range=-0.5,0.5")
    wider = track(f"model={proved}", "input_range=-1.2,1.2")
    assert kept.json["guarantee"] == wider.json["guarantee"] == "proved"
    assert "as stored" in kept.out
    assert estimator.load(wider.folder).certificate.input_high == 1.2
    assert "bound" not in table(kept.folder / "states.csv").dtype.names


def test_several_files_and_no_measurements_give_each_files_open_loop(track, tmp_path):
    for number in (1, 2):
        (tmp_path / f"part{number}.csv").write_text("u,y\n" + "0.5,\n" * 30)
    run = track(MODEL, f"data={tmp_path}/part*.csv", "inputs=u", "outputs=y", "observer=ekf")
    states = table(run.folder / "states.csv")
    own = estimator.Observer(estimator.load(run.folder).network).run(np.full(30, 0.5))
    assert states["pred_y"] == pytest.approx(np.tile(own.predictions[:, 0], 2))
    assert states["recording"].tolist() == [0] * 30 + [1] * 30
    assert "no output was measured" in run.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (DATA, "needs model="),
        (("model=absent.pt", *DATA), "no model file"),
        ((f"model={ROOT / 'examples'}", *DATA), "not the folder of an LSTM run"),
        ((MODEL, DATA[0], "inputs=u,y"), "has 1 input(s), but inputs= names 2"),
        ((MODEL, *DATA, "cells=0,1"), "has 2 output(s), but outputs= names 1"),
        ((MODEL, "inputs=u"), "needs data="),
        ((MODEL, *DATA, "skip=maybe"), "skip=maybe"),
    ],
)
def test_bad_input_gets_one_line_and_no_folder(track, arguments, message):
    run = track(*arguments)
    assert (run.status, run.err.count("\n"), run.folder.exists()) == (2, 1, False)
    assert message in run.err


@pytest.mark.parametrize(
    ("file", "name"),
    [("model", "weight_hh_l0"), ("observer", "gain"), ("observer", "input_high")],
)
def test_a_changed_folder_is_not_believed(proved, tmp_path, file, name):
    path = shutil.copytree(proved, tmp_path / "copy") / f"{file}.safetensors"
    arrays = load_file(path)
    save_file(arrays | {name: arrays[name] * 1.001}, path, {"format": "1"})
    with pytest.raises(InputError, match="certificate does not hold"):
        estimator.load(path.parent)


def test_a_later_format_or_a_damaged_file_is_named(proved, tmp_path):
    path = shutil.copytree(proved, tmp_path / "copy") / "observer.safetensors"
    save_file(load_file(path), path, {"format": "99"})
    with pytest.raises(InputError, match="format 99"):
        estimator.load(path.parent)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="damaged"):
        estimator.load(path.parent)


def test_a_control_loop_needs_neither_torch_nor_a_solver(proved):
    script = (
        f"import estimator, sys; estimator.load({str(proved)!r}).step(0.1, 0.2); "
        "sys.exit(bool({'torch', 'cvxpy', 'scs', 'hydra', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=False).returncode == 0


@pytest.mark.parametrize(
    ("kind", "state", "prediction"),
    [
        ("proved", [-1.155601712, -0.396330925], 22.05930132),
        ("schedule", [0.300411303, 0.085817666], 22.38418515),
        ("ekf", [-1.717842505, -0.489158557], 21.95845227),
    ],
)
def test_folders_of_format_1_still_open(kind, state, prediction):
    observer = estimator.load(STORED / f"observer_{kind}")
    estimates = observer.run([4, 6, 5], [17, 20, 19])
    assert (observer.certificate is not None) == (kind == "proved")
    assert estimates.states[-1] == pytest.approx(state, abs=1e-6)
    assert estimates.predictions[-1] == pytest.approx(prediction, abs=1e-6)
