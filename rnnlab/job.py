"""Carry out one composed config: claim its folder, call its function, store its report."""

from contextlib import closing
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from rnnlab.errors import InputError
from rnnlab.experiments import Experiment, find_experiments
from rnnlab.options import Options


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
    run = Run(folder, quiet=quiet)
    run.settings["experiment"] = experiment.name
    try:
        with closing(run):
            run.files.claim("config.yaml")
            run.record(options)
            report = resolve_name(experiment.function)(options, run)
            run.board.compare(run.settings, plain(report.result))
    except InputError:
        run.files.discard()
        raise
    about = {"experiment": experiment.name, "seed": run.settings["seed"]}
    run.write_json("result.json", {**about, **report.result, "summary": report.lines})


def _check_common(options: Options) -> None:
    if not 0 <= options.seed < 2**32:
        raise InputError(f"seed={options.seed} is not between 0 and {2**32 - 1}")
    if options.device not in ("cpu", "auto"):
        from rnnlab.devices import resolve_device

        resolve_device(options.device)
