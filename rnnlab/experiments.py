"""The experiments that `configs/experiment/` declares, and the help that describes them."""

from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

import yaml

from rnnlab.errors import InputError
from rnnlab.options import Options

_PACKAGE = Path(__file__).parent
# A wheel holds the configs inside the package; a checkout holds them beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


@dataclass(frozen=True)
class Experiment:
    """One file of `configs/experiment/`."""

    name: str
    script: str  # train or estimate
    schema: str  # dotted name of the options' dataclass
    summary: str
    example: str

    @property
    def options(self) -> type[Options]:
        return resolve_name(self.schema)


@cache
def find_experiments() -> dict[str, Experiment]:
    found = {}
    for path in sorted((CONFIGS / "experiment").glob("*.yaml")):
        config = yaml.safe_load(path.read_bytes())
        about, schema = config["experiment"], config["defaults"][0]["/options@_global_"]
        found[path.stem] = Experiment(
            path.stem, about["script"], schema, about["summary"], about["example"]
        )
    return found


def experiments_of(script: str) -> list[Experiment]:
    return [each for each in find_experiments().values() if each.script == script]


def default_experiment(script: str) -> str:
    return yaml.safe_load((CONFIGS / f"{script}.yaml").read_bytes())["defaults"][-1]["experiment"]


def choose_experiment(script: str, name: str) -> Experiment:
    """The experiment `name`, which must be one of `script`'s."""
    if name not in find_experiments():
        known = ", ".join(each.name for each in experiments_of(script))
        raise InputError(f"there is no experiment {name!r}; choose from {known}")
    if (other := find_experiments()[name].script) != script:
        raise InputError(f"experiment={name} belongs to {other}.py (rnnlab-{other})")
    return find_experiments()[name]


def describe_script(script: str, program: str) -> str:
    lines = [f"usage: {program} [experiment=NAME] [option=value ...] [--multirun]", ""]
    for experiment in experiments_of(script):
        mark = " (the default)" if experiment.name == default_experiment(script) else ""
        lines += [experiment.name + mark, *_introduce(experiment, program)]
    lines.append(f"An experiment's options: {program} experiment=NAME --help")
    return "\n".join([*lines, f"Hydra's flags, such as --cfg job: {program} --hydra-help"])


def describe_experiment(experiment: Experiment, program: str) -> str:
    lines = [experiment.name, *_introduce(experiment, program)]
    for field in fields(experiment.options):
        default = "" if field.default is None else str(field.default).lower()
        lines.append(f"  {f'{field.name}={default}':<22} {field.metadata['help']}")
    return "\n".join(lines)


def _introduce(experiment: Experiment, program: str) -> list[str]:
    example = f"{program} experiment={experiment.name} {experiment.example}".rstrip()
    return [f"    {experiment.summary}", f"    {example}", ""]
