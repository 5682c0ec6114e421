"""An observer as two files: `model.safetensors` and `observer.safetensors`."""

from dataclasses import fields
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from estimator.nn.network import Floats
from estimator.nn.weights import read_network, state_dict
from estimator.observers.gains import Gain, Kalman, Schedule
from estimator.observers.observer import Observer
from estimator.proof import Certificate
from rnnlab.errors import InputError

FORMAT = "1"
MODEL, OBSERVER = "model.safetensors", "observer.safetensors"


def observer_files(observer: Observer) -> dict[str, bytes]:
    """The content of each file, by name."""
    contents = {MODEL: state_dict(observer.network), OBSERVER: _gain_arrays(observer.gain)}
    return {name: save(arrays, {"format": FORMAT}) for name, arrays in contents.items()}


def load(folder: str | Path) -> Observer:
    """The observer that a run stored. A certificate is checked again, against the weights."""
    network = read_network(_read(Path(folder) / MODEL))
    path = Path(folder) / OBSERVER
    try:
        gain = _gain_from(_read(path))
    except KeyError as missing:
        raise InputError(f"{path} is incomplete: it has no {missing}") from None
    return Observer(network, gain)


def _gain_arrays(gain: Gain) -> dict[str, Floats]:
    """The names tell the kinds apart; the open loop has none."""
    if isinstance(gain, Certificate):
        return gain.to_arrays()
    if isinstance(gain, Schedule | Kalman):
        arrays = {f"{type(gain).__name__.lower()}.{k}": v for k, v in vars(gain).items()}
    else:
        arrays = {} if gain is None else {"gain": gain}
    return {name: np.array(value, np.float64, order="C") for name, value in arrays.items()}


def _gain_from(arrays: dict[str, Floats]) -> Gain:
    for kind in (Schedule, Kalman):
        prefix = f"{kind.__name__.lower()}."
        if any(name.startswith(prefix) for name in arrays):
            return kind(*(arrays[prefix + field.name] for field in fields(kind)))
    return arrays.get("gain") if arrays.keys() <= {"gain"} else Certificate.from_arrays(arrays)


def _read(path: Path) -> dict[str, Floats]:
    if not path.is_file():
        raise InputError(f"{path.parent} is not the folder of an LSTM run: it has no {path.name}")
    try:
        with safe_open(path, "np") as file:
            version = (file.metadata() or {}).get("format", FORMAT)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if version != FORMAT:
        raise InputError(f"{path} has format {version}; this rnnlab reads format {FORMAT}")
    return arrays
