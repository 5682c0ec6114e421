"""Read a state dict from a file, without ever unpickling an object."""

import json
import pickle
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rnnlab.errors import InputError


def read_state_dict(path: Path) -> Mapping[str, Any]:
    """What a `.pt`, `.pth`, `.ckpt`, `.safetensors`, `.npz` or `.json` file holds."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"there is no model file {path}")
    if suffix not in _READERS:
        raise InputError(f"{path.name} is not a kind of model file: use {', '.join(_READERS)}")
    try:
        content = _READERS[suffix](path)
    except pickle.UnpicklingError:
        content = None
    except Exception as error:  # each library has its own ways of saying "damaged"
        reason = str(error).partition("\n")[0]
        raise InputError(f"{path.name} cannot be read as a {suffix} file: {reason}") from error
    if not isinstance(content, Mapping):
        raise InputError(
            f"{path.name} is not a plain state dict, and pickled objects are never loaded: "
            "save it with torch.save(model.state_dict(), path)"
        )
    return content


def _read_torch(path: Path) -> Any:
    import torch

    return torch.load(path, map_location="cpu", weights_only=True)


def _read_safetensors(path: Path) -> Any:
    from safetensors import numpy, safe_open

    with safe_open(path, "np") as file:
        if all(file.get_slice(name).get_dtype() != "BF16" for name in file.keys()):  # noqa: SIM118
            return numpy.load_file(path)
    from safetensors import torch  # NumPy has no bfloat16

    return torch.load_file(path)


def _read_npz(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not a zip archive")
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


_READERS: dict[str, Callable[[Path], Any]] = {
    ".pt": _read_torch,
    ".pth": _read_torch,
    ".ckpt": _read_torch,
    ".safetensors": _read_safetensors,
    ".npz": _read_npz,
    ".json": lambda path: json.loads(path.read_bytes()),
}
