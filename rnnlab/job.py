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
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rnnlab.errors import InputError
from rnnlab.experiments import Experiment, find_experiments
from rnnlab.options import Options
from rnnlab.paths import matching_files

LIBRARIES = ("rnnlab", "torch", "numpy", "scipy", "numba", "cvxpy", "scs")
FILE_OPTIONS = ("data", "test_data", "machine", "model")


def run_job(config: DictConfig) -> None:
    """Hydra's task function. In a sweep it runs once for each job, perhaps in another process."""
    from rnnlab.run import Run, plain

    hydra = HydraConfig.get()
    experiment = find_experiments()[hydra.runtime.choices["experiment"]]
    options = experiment.options(**{f.name: config[f.name] for f in fields(experiment.options)})
    _check_common(options)
    sweeping = hydra.mode == RunMode.MULTIRUN
    folder = Path(config.out, str(hydra.job.num) if sweeping else "")
    settings = {"experiment": experiment.name, **asdict(options)}
    del settings["out"]

    existed = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    if not sweeping:  # of two runs that start at once in one folder, this stops the second
        (folder / "config.yaml").touch(exist_ok=False)
    try:
        with closing(Run(folder, quiet=sweeping)) as run:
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
