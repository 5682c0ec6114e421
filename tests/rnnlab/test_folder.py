"""A run removes and replaces only what it wrote."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rnnlab.errors import InputError
from rnnlab.folder import Folder

MISTYPED = ("train", "experiment=fsm_learn", "data=logs/log.csv", "inputs=typo", "outputs=y")


def tree(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs" / "empty").mkdir(parents=True)
    (tmp_path / "logs" / "log.csv").write_text("a,y\n0,0\n1,1\n")
    (tmp_path / "link").symlink_to("logs")
    (tmp_path / "deep").symlink_to("logs/empty")
    return tree(tmp_path)


@pytest.mark.parametrize("sweep", [[], ["--multirun", "seed=1,2"]], ids=["run", "sweep"])
@pytest.mark.parametrize(
    "out", ["logs/new/..", "logs/a/b/../..", "link", "deep/..", "new/../logs", "~/logs", "new/.."]
)
def test_a_used_folder_is_refused_under_any_name(cli, logs, tmp_path, monkeypatch, out, sweep):
    monkeypatch.setenv("HOME", str(tmp_path))
    outcome = cli(*MISTYPED, f"out={out}", *sweep)
    assert outcome.status == 2 and "already used" in outcome.err
    assert tree(tmp_path) == logs


@pytest.mark.parametrize("out", ["logs/empty", "deep", "logs/a/b/c", "logs/a/../b"])
def test_bad_input_leaves_things_as_they_were(cli, logs, tmp_path, out):
    outcome = cli(*MISTYPED, f"out={out}")
    assert outcome.status == 2 and "typo" in outcome.err
    assert tree(tmp_path) == logs


def test_a_file_that_arrives_during_the_run_is_kept(tmp_path):
    folder = Folder(tmp_path / "run")
    folder.claim("config.yaml")
    (folder.path / "machine.v").write_text("mine")
    with pytest.raises(InputError, match=r"machine\.v"), folder.staged("machine.v") as path:
        path.write_text("the run's")
    folder.remove("machine.v")
    folder.discard()
    assert tree(folder.path) == {folder.path / "machine.v": b"mine"}


def test_of_simultaneous_runs_one_gets_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(Folder, "check_unused", lambda self: None)  # all saw it empty

    def gets_it(_):
        folder = Folder(tmp_path / "a" / "run")
        try:
            folder.claim("config.yaml")
        except InputError:
            folder.discard()
            return False
        return True

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(gets_it, range(8))) == 1
    assert (tmp_path / "a" / "run" / "config.yaml").exists()
