"""The experiments that `configs/experiment/` declares, and the help that describes them."""

from dataclasses import dataclass, fields
from pathlib import Path
from pkgutil import resolve_name

import yaml

from rnnlab.options import Options

_PACKAGE = Path(__file__).parent
# A wheel holds the configs inside the package; a checkout holds them beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


@dataclass(frozen=True)
class Experiment:
    """One file of `configs/experiment/`."""

    name: str
    script: str  # train or estimate
    function: str  # dotted name of `run(options, run) -> Report`
    schema: str  # dotted name of the options' dataclass
    summary: str
    example: str

    @property
    def options(self) -> type[Options]:
        return resolve_name(self.schema)


def find_experiments() -> dict[str, Experiment]:
    found = {}
    for path in sorted((CONFIGS / "experiment").glob("*.yaml")):
        config = yaml.safe_load(path.read_bytes())
        schema = config.pop("defaults")[-1]["/options@_global_"]
        found[path.stem] = Experiment(name=path.stem, schema=schema, **config)
    return found


def default_experiment(script: str) -> str:
    return yaml.safe_load((CONFIGS / f"{script}.yaml").read_bytes())["defaults"][-1]["experiment"]


def describe_script(script: str, program: str) -> str:
    lines = [f"usage: {program} [experiment=NAME] [option=value ...] [--multirun]", ""]
    for experiment in find_experiments().values():
        if experiment.script == script:
            mark = " (the default)" if experiment.name == default_experiment(script) else ""
            lines += [experiment.name + mark, *_introduce(experiment, program)]
    return "\n".join([*lines, f"An experiment's options: {program} experiment=NAME --help"])


def describe_experiment(experiment: Experiment, program: str) -> str:
    lines = [experiment.name, *_introduce(experiment, program)]
    for field in fields(experiment.options):
        default = "" if field.default is None else str(field.default).lower()
        lines.append(f"  {f'{field.name}={default}':<22} {field.metadata['help']}")
    return "\n".join(lines)


def _introduce(experiment: Experiment, program: str) -> list[str]:
    example = f"{program} experiment={experiment.name} {experiment.example}".rstrip()
    return [f"    {experiment.summary}", f"    {example}", ""]
