"""The two entry points, and the one place where failures become a line and an exit status."""

import gc
import json
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr
from io import StringIO, TextIOWrapper
from pathlib import Path

import hydra
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from rnnlab.arguments import Command, choose_experiment, parse_command
from rnnlab.errors import InputError
from rnnlab.experiments import CONFIGS, describe_experiment, describe_script
from rnnlab.job import run_job, run_sweep_job

BAD_INPUT = 2
INTERRUPTED = 130


def train() -> None:
    _start("train")


def estimate() -> None:
    _start("estimate")


def _start(script: str) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # libraries then start no idle pools of threads
    if isinstance(sys.stdout, TextIOWrapper):  # users' symbols may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    # The libraries' objects live to the end, so the collector need not scan them often, or at exit.
    gc.set_threshold(200_000)
    status = main(script, sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def main(script: str, arguments: Sequence[str]) -> int:
    """Run `train` or `estimate` with these command-line arguments; return the exit status."""
    try:
        if {"--help", "-h"} & set(arguments):
            print(_help(script, arguments))
        else:
            command = parse_command(script, arguments)
            _launch(command)
            print(_summary(command))
    except (InputError, OSError) as error:
        print("error:", *str(error).splitlines(), file=sys.stderr)
        return BAD_INPUT
    except (HydraException, OmegaConfBaseException) as error:
        reasons = [str(each).partition("\n")[0] for each in (error, error.__cause__) if each]
        print("error:", ": ".join(filter(None, reasons)), file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt as interrupt:
        print("interrupted: no result.json was written", *interrupt.args, sep="; ", file=sys.stderr)
        return INTERRUPTED
    return 0


def _help(script: str, arguments: Sequence[str]) -> str:
    program = f"python {script}.py" if sys.argv[0].endswith(".py") else f"rnnlab-{script}"
    if any(text.startswith("experiment=") for text in arguments):
        return describe_experiment(choose_experiment(script, arguments), program)
    return describe_script(script, program)


def _launch(command: Command) -> None:
    experiment = command.experiment
    ConfigStore.instance().store(experiment.schema, experiment.options, group="options")
    if command.sweeping:
        _sweep(experiment.script, command.overrides)
        return
    with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
        config = hydra.compose(experiment.script, command.overrides)
    run_job(experiment, config, command.out)


def _sweep(script: str, overrides: Sequence[str]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises instead of exiting
    typed, sys.argv = sys.argv, [sys.argv[0], "--multirun", *overrides]  # it reads only sys.argv
    try:
        with redirect_stderr(StringIO()):  # it still announces a job's error, which `main` reports
            hydra.main(str(CONFIGS), script, version_base="1.3")(run_sweep_job)()
    finally:
        sys.argv = typed


def _summary(command: Command) -> str:
    def lines(folder: Path) -> list[str]:
        return json.loads((folder / "result.json").read_bytes())["summary"]

    if command.sweeping:
        jobs = sorted(command.out.glob("[0-9]*"), key=lambda folder: int(folder.name))
        found = [f"{folder.name}: {lines(folder)[0]}" for folder in jobs]
    else:
        found = lines(command.out)
    return "\n".join([*found, f"results: {command.out}"])
