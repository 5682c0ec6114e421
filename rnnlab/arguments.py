"""Turn a command line, as users type it, into overrides that Hydra accepts."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from rnnlab.errors import InputError
from rnnlab.experiments import Experiment, default_experiment, find_experiments
from rnnlab.folder import Folder

SWEEP_FLAGS = {"--multirun", "-m"}
LAUNCHER_EXTRAS = {"joblib": "sweep", "submitit": "slurm"}


@dataclass(frozen=True)
class Command:
    """A checked command line."""

    experiment: Experiment
    out: Path
    sweeping: bool
    overrides: list[str]


def choose_experiment(script: str, arguments: Sequence[str]) -> Experiment:
    named = [text.partition("=")[2] for text in arguments if text.startswith("experiment=")]
    name = named[-1] if named else default_experiment(script)
    experiments = find_experiments()
    if name not in experiments:
        known = ", ".join(key for key, each in experiments.items() if each.script == script)
        raise InputError(f"there is no experiment {name!r}; choose from {known}")
    if (other := experiments[name].script) != script:
        raise InputError(f"experiment={name} belongs to {other}.py (rnnlab-{other})")
    return experiments[name]


def parse_command(script: str, arguments: Sequence[str]) -> Command:
    """Check the options' names and the folder, before Hydra or anything heavy is started."""
    experiment = choose_experiment(script, arguments)
    sweeping = bool(SWEEP_FLAGS & set(arguments))
    values = _split([text for text in arguments if text not in SWEEP_FLAGS])
    values["experiment"] = experiment.name
    out = _unused_folder(values.get("out"), experiment.name)
    values["out"] = str(out)
    if sweeping:
        values.setdefault("hydra/launcher", "joblib")
        _check_launcher(values["hydra/launcher"])
    overrides = [_override(experiment, key, value, sweeping) for key, value in values.items()]
    return Command(experiment, out, sweeping, overrides)


def _split(arguments: Sequence[str]) -> dict[str, str]:
    for text in arguments:
        if "=" not in text or text.startswith("-"):
            raise InputError(f"{text!r} is not option=value; quote a value that holds spaces")
    return dict(text.split("=", 1) for text in arguments)


def _override(experiment: Experiment, key: str, value: str, sweeping: bool) -> str:
    if key == "experiment" or key.lstrip("+~").startswith(("hydra.", "hydra/")):
        return f"{key}={value}"
    types = {field.name: field.type for field in fields(experiment.options)}
    if key not in types:
        close = get_close_matches(key.lower(), types, n=1)
        hint = f"did you mean {close[0]}?" if close else f"it takes {', '.join(types)}"
        raise InputError(f"experiment={experiment.name} has no option {key!r}; {hint}")
    is_text = types[key] in (str, str | None)
    if not is_text and "," in value and not sweeping:
        raise InputError(f"{key}={value} is not one value; use a decimal point, or --multirun")
    if not is_text or value == "null" or (sweeping and value.startswith("choice(")):
        return f"{key}={value}"
    if (
        len(value) > 1
        and value[0] == value[-1]
        and value[0] in "'\""
        and value.count(value[0]) == 2
    ):
        value = value[1:-1]  # already quoted for Hydra
    return f"{key}=" + QuotedString(value.replace("${", r"\${"), Quote.single).with_quotes()


def _unused_folder(out: str | None, name: str) -> Path:
    if not out:
        return Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{name}-{secrets.token_hex(2)}")
    folder = Folder(out)
    folder.check_unused()
    return folder.path


def _check_launcher(launcher: str) -> None:
    for plugin, extra in LAUNCHER_EXTRAS.items():
        module = f"hydra_plugins.hydra_{plugin}_launcher"
        if launcher.startswith(plugin) and not (find_spec("hydra_plugins") and find_spec(module)):
            raise InputError(
                f'this sweep needs the {plugin} launcher: in the checkout, pip install ".[{extra}]"'
            )
