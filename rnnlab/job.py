"""Carry out one composed config: claim its folder, call its function, store its report."""

import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rnnlab.errors import InputError
from rnnlab.experiments import CONFIGS
from rnnlab.options import Options, check_names


def run_job(config: DictConfig, folder: str | Path, *, quiet: bool = False) -> dict[str, Any]:
    """Run in `folder`, and return the content of `result.json`.

    Bad input leaves nothing there; an interruption leaves no `result.json`.
    """
    options = _options(config)
    experiment = config.experiment
    _expected(options.expect, experiment.outcomes)
    sources = HydraConfig.get().runtime.config_sources
    own = [each.path for each in sources if each.schema == "file" and each.path != str(CONFIGS)]
    sys.path += [path for path in own if path not in sys.path]  # for the modules beside a config

    from rnnlab.run import Run, plain

    run = Run(folder, quiet=quiet, experiment=experiment.name, command=_command(config, own))
    try:
        with closing(run):
            run.files.claim("config.yaml")
            run.record(options)
            report = resolve_name(experiment.function)(options, run)
            run.board.compare(run.settings, plain(report.result))
        result = {"experiment": experiment.name, "seed": run.settings["seed"], **report.result}
        lines = list(report.lines)
        if expected := _expected(run.settings["expect"], experiment.outcomes):
            outcome = result.get("verdict") or result.get("guarantee")
            result["as_expected"] = outcome in expected
            if outcome not in expected:
                lines.append(f"expected {' or '.join(expected)}, but it is {outcome}")
        result["summary"] = lines
        run.write_json("result.json", result)
    except InputError:
        run.files.discard()
        raise
    return result


def factory(config: Mapping[str, Any], group: str) -> Callable[..., Any]:
    """A function that builds what `config` describes, given the arguments that it leaves open.

    It raises `InputError` if the target cannot be imported, or refuses its arguments.
    """

    def build(*args: Any, **kwargs: Any) -> Any:
        try:
            if "_target_" not in config:
                raise ValueError("its config has no _target_")
            return instantiate(config, _partial_=True, _convert_="all")(*args, **kwargs)
        except Exception as error:
            cause: BaseException = error
            while cause.__cause__:  # past Hydra's wrappers, to the missing module or bad argument
                cause = cause.__cause__
            reason = str(cause).partition("\n")[0]
            raise InputError(f"the {group} cannot be built: {reason}") from error

    return build


def _options(config: DictConfig) -> Options:
    schema = OmegaConf.get_type(config)
    if not (schema and issubclass(schema, Options)):
        raise InputError(
            "this config chooses no experiment. A run's config.yaml is only a record: "
            "to repeat the run, use the command in its repeat.json"
        )
    names = [field.name for field in fields(schema)]
    check_names(config.experiment.name, map(str, config), names)
    try:
        values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise InputError(str(error).partition("\n")[0]) from error
    options = schema(**{name: values[name] for name in names if name in values})
    if not 0 <= options.seed < 2**32:
        raise InputError(f"seed={options.seed} is not between 0 and {2**32 - 1}")
    if options.device not in ("cpu", "auto"):
        from rnnlab.devices import resolve_device

        resolve_device(options.device)
    return options


def _expected(expect: str | None, outcomes: list[str]) -> list[str]:
    words = [] if expect is None else expect.lower().replace(" ", "").split(",")
    for word in words:
        if word not in outcomes:
            raise InputError(f"expect={word} cannot happen; choose from {', '.join(outcomes)}")
    return words


def _command(config: DictConfig, own: list[str]) -> list[str]:
    """The words of a command that choose the same configs, and change their groups alike."""
    hydra = HydraConfig.get()
    script, name = config.experiment.script, hydra.job.config_name
    groups = {key for key, value in config.items() if isinstance(value, DictConfig)}
    changes = [
        text
        for text in hydra.overrides.task
        if text.lstrip("+~").replace("=", ".").partition(".")[0] in groups - {"experiment"}
    ]
    flags = [f"--config-dir={path}" for path in own] + [f"--config-name={name}"] * (name != script)
    return [
        f"rnnlab-{script}",
        *flags,
        f"experiment={hydra.runtime.choices['experiment']}",
        *changes,
    ]
