"""Hand a command to Hydra, as one run or as a sweep, and report what became of it."""

import json
import os
import re
import secrets
import sys
import time
import traceback
from argparse import ArgumentError
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from rnnlab.arguments import Command, parse_command, quoted
from rnnlab.errors import BAD_INPUT, UNEXPECTED, InputError, exit_on_error
from rnnlab.experiments import CONFIGS, experiments_of
from rnnlab.folder import Folder
from rnnlab.job import run_job
from rnnlab.paths import natural_order

LAUNCHER_EXTRAS = {"joblib": "sweep", "submitit": "slurm"}
SWEEP_RECORD = "multirun.yaml"  # Hydra writes it


def launch(script: str, arguments: Sequence[str]) -> None:
    """Raises `InputError` for a bad command, and `SystemExit` with any other failure's status."""
    try:
        command = parse_command(script, arguments)
        if command.runs:
            _run(script, command)
        else:
            _call_hydra(script, command)
    except (ArgumentError, HydraException, OmegaConfBaseException) as error:
        raise InputError(_first_lines(error)) from error


def task(config: DictConfig) -> None:
    """What Hydra calls for each job; in a sweep, perhaps in another process."""
    settings = HydraConfig.get()
    if settings.mode == RunMode.MULTIRUN:
        return _sweep_job(config, Path(settings.runtime.output_dir))
    with exit_on_error():  # Hydra would add lines of its own to an exception
        named = settings.run.dir != "."
        out = config.get("out") or (settings.runtime.output_dir if named else settings.sweep.dir)
        result = run_job(config, out)
        print(*result["summary"], f"results: {_shown(Folder(out).path)}", sep="\n")
    if result.get("as_expected") is False:
        sys.exit(UNEXPECTED)


def _run(script: str, command: Command) -> None:
    """Whatever stops a sweep, the jobs that ended are reported."""
    for plugin, extra in LAUNCHER_EXTRAS.items():
        if command.typed.get("hydra/launcher", "").startswith(plugin) and not _installed(plugin):
            raise InputError(f'this launcher needs, in the checkout, pip install ".[{extra}]"')
    out = command.typed.get("out") or command.typed.get("hydra.sweep.dir")
    if out in (None, "null"):
        name = re.sub(r"\W", "_", command.experiment)
        out = f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{name}-{secrets.token_hex(2)}"
    folder = Folder(out)
    folder.check_unused()
    if command.sweeping:  # the user's config may ask for a sweep too, so look for its record
        folder.claim(SWEEP_RECORD)
    swept, status = (folder.path / SWEEP_RECORD).exists, 0
    try:
        _call_hydra(script, command, f"hydra.sweep.dir={quoted(str(folder.path))}")
    except Exception as error:
        if swept():  # no srun, a refused submission, a killed worker
            raise InputError(f"the sweep stopped: {_first_lines(error)}") from error
        raise
    finally:
        if swept() and any(folder.path.glob("[!.]*/")):
            status = _report_sweep(folder.path)
        else:
            folder.discard()
    sys.exit(status)


def _call_hydra(script: str, command: Command, *overrides: str) -> None:
    store = ConfigStore.instance()
    for experiment in experiments_of(script):
        store.store(experiment.schema, experiment.options, group="options")
    parallel = command.sweeping and _installed("joblib")
    store.store("launcher", {"defaults": [{"override hydra/launcher": "joblib"}] * parallel})
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises instead of exiting
    typed, sys.argv = sys.argv, [sys.argv[0], *command.overrides, *overrides, *command.flags]
    try:
        hydra.main(str(CONFIGS), script, version_base="1.3")(task)()
    finally:
        sys.argv = typed


def _sweep_job(config: DictConfig, folder: Path) -> None:
    try:
        run_job(config, folder, quiet=True)
    except Exception as error:
        bad_input = isinstance(error, InputError | OSError)
        details = "" if bad_input else traceback.format_exc()
        with (folder / "error.txt").open("x", encoding="utf-8") as file:
            print("error:", *(str(error) if bad_input else repr(error)).splitlines(), file=file)
            file.write(details)


def _report_sweep(folder: Path) -> int:
    """Print a line for each job; return the worst exit status."""
    jobs = {path.parent for name in ("config.yaml", "error.txt") for path in folder.rglob(name)}
    status = 0
    for job in sorted(jobs, key=lambda path: natural_order(str(path))):
        line, result = "unfinished", dict[str, Any]()
        if (job / "error.txt").exists():
            line = (job / "error.txt").read_text("utf-8").partition("\n")[0]
        elif (job / "result.json").exists():
            result = json.loads((job / "result.json").read_bytes())
            line = result["summary"][0]
        if result.get("as_expected") is False:
            line, status = f"{line} [{result['summary'][-1]}]", max(status, UNEXPECTED)
        status = status if result else BAD_INPUT
        print(f"{job.relative_to(folder)}: {line}")
    print(f"results: {_shown(folder)}")
    return status


def _installed(plugin: str) -> bool:
    return bool(find_spec("hydra_plugins") and find_spec(f"hydra_plugins.hydra_{plugin}_launcher"))


def _first_lines(error: BaseException) -> str:
    reasons = [str(each).strip().partition("\n")[0] for each in (error, error.__cause__) if each]
    choices = ", ".join(getattr(error, "options", None) or [])  # of a config group
    line = ": ".join(each.rstrip(".") for each in reasons if each)
    return f"{line}; choose from {choices}" if choices else line


def _shown(folder: Path) -> Path:
    with suppress(ValueError):
        return folder.relative_to(Path.cwd())
    return folder
