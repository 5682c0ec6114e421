"""Carry out one composed config: claim its folder, call its function, store its report."""

import hashlib
import platform
import shlex
import sys
from contextlib import closing
from dataclasses import asdict, fields
from importlib import metadata
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from rnnlab.errors import InputError
from rnnlab.experiments import Experiment, find_experiments
from rnnlab.options import Options
from rnnlab.paths import matching_files

LIBRARIES = ("rnnlab", "torch", "numpy", "scipy", "numba", "cvxpy", "scs")
FILE_OPTIONS = ("data", "test_data", "machine", "model")


def run_sweep_job(config: DictConfig) -> None:
    """What Hydra's launcher calls for each job of a sweep, perhaps in another process."""
    hydra = HydraConfig.get()
    experiment = find_experiments()[hydra.runtime.choices["experiment"]]
    run_job(experiment, config, Path(hydra.runtime.output_dir), quiet=True)


def run_job(
    experiment: Experiment, config: DictConfig, folder: Path, *, quiet: bool = False
) -> None:
    """Run in `folder`. Bad input leaves nothing there; an interruption leaves no `result.json`."""
    from rnnlab.run import Run, plain

    options = experiment.options(**{f.name: config[f.name] for f in fields(experiment.options)})
    _check_common(options)
    settings = {"experiment": experiment.name, **asdict(options)}
    del settings["out"]

    existed = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.yaml").touch(exist_ok=False)  # stops the second of two simultaneous runs
    try:
        with closing(Run(folder, quiet=quiet)) as run:
            run.write_text("config.yaml", OmegaConf.to_yaml({"format": 1, **settings}))
            report = resolve_name(experiment.function)(options, run)
            run.write_json("repeat.json", _provenance(experiment, settings))
            run.board.compare(settings, plain(report.result))
    except InputError:
        for path in folder.iterdir():
            path.unlink()
        if not existed:
            folder.rmdir()
        raise
    about = {"experiment": experiment.name, "seed": options.seed}
    run.write_json("result.json", {**about, **report.result, "summary": report.lines})


def _check_common(options: Options) -> None:
    if not 0 <= options.seed < 2**32:
        raise InputError(f"seed={options.seed} is not between 0 and {2**32 - 1}")
    if options.device not in ("cpu", "auto"):
        from rnnlab.devices import resolve_device

        resolve_device(options.device)


def _provenance(experiment: Experiment, settings: dict[str, Any]) -> dict[str, Any]:
    """What it takes to repeat a run: the full command, the versions and the files' hashes."""
    arguments = [f"{key}={value}" for key, value in settings.items() if value is not None]
    patterns = [settings[key] for key in FILE_OPTIONS if settings.get(key)]
    files = [path for text in patterns for path in matching_files(text) if path.is_file()]
    installed = {
        name: found.version for name in LIBRARIES for found in metadata.distributions(name=name)
    }
    return {
        "command": shlex.join([f"rnnlab-{experiment.script}", *arguments]),
        "versions": {"python": platform.python_version(), "platform": sys.platform, **installed},
        "sha256": {str(path): _sha256(path) for path in files},
    }


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
