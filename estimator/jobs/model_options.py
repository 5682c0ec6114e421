"""The network that `model=` and its options name, and the logs that go with it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from estimator.nn.network import Floats, Network
from estimator.nn.weights import read_network, state_dict
from estimator.observers import storage
from estimator.observers.observer import Observer
from estimator.options import ModelOptions
from rnnlab.errors import InputError
from rnnlab.logs import Log, read_logs
from rnnlab.options import parse_numbers

_MODEL_OPTIONS = ("cells", "D", "input_mean", "input_scale", "output_mean", "output_scale")


def numbers(options: ModelOptions, name: str) -> Floats | None:
    text = getattr(options, name)
    return None if text is None else parse_numbers(text, name)


def read_model(options: ModelOptions) -> Network | Observer:
    """The network in a file; or a run's observer, unless the options change its network."""
    if options.model is None:
        raise InputError("this job needs model=: an .onnx file, a state dict or an earlier run")
    changes: dict[str, Any] = {name: numbers(options, name) for name in _MODEL_OPTIONS}
    flag = {"true": True, "false": False}.get((options.skip or "").lower())
    changes |= {"lags": options.lags, "skip": numbers(options, "skip") if flag is None else flag}
    changes |= {"window": options.window, "plain": options.plain}
    path = Path(options.model).expanduser()
    if not path.is_dir():
        return read_network(path, **changes)
    stored = storage.load(path)
    before = state_dict(stored.network)
    network = read_network(before, **changes)
    after = state_dict(network)
    same = before.keys() == after.keys() and all(
        np.array_equal(before[k], after[k]) for k in before
    )
    return stored if same else network


def logs_for(options: ModelOptions, network: Network) -> list[Log]:
    """The logs, with as many columns as the network has. Without outputs=, nothing is measured."""
    earlier = _earlier_columns(options) if options.inputs is None else {}
    logs = read_logs(
        options.data,
        inputs=options.inputs or earlier.get("inputs"),
        outputs=options.outputs or earlier.get("outputs"),
        rows=options.rows,
        time=options.time,
    )
    given, features = len(logs[0].input_names), network.width
    if given != network.inputs:
        lagged = given and features % given == 0
        hint = (
            f"; if it reads earlier rows too, give lags={features // given - 1}" if lagged else ""
        )
        raise InputError(
            f"the network has {network.inputs} input(s), but inputs= names {given}{hint}"
        )
    if not logs[0].output_names:
        names, width = numbered("y", network.outputs), network.outputs
        return [
            replace(log, output_names=names, outputs=np.full((len(log.inputs), width), np.nan))
            for log in logs
        ]
    if len(logs[0].output_names) != network.outputs:
        raise InputError(
            f"the network has {network.outputs} output(s), but outputs= names "
            f"{len(logs[0].output_names)}; without a linear head its output is h, unless cells= "
            "or D= is given"
        )
    return logs


def _earlier_columns(options: ModelOptions) -> dict[str, str]:
    """The columns that the run in `model=` read."""
    path = Path(options.model or "").expanduser() / "result.json"
    result = json.loads(path.read_bytes()) if path.is_file() else {}
    return {key: ",".join(result[key]) for key in ("inputs", "outputs") if result.get(key)}


def numbered(letter: str, count: int) -> tuple[str, ...]:
    return tuple(f"{letter}{k}" for k in range(count))
