"""What it takes to repeat a run: its command, the libraries' versions, the files' hashes."""

import hashlib
import platform
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from typing import Any

from rnnlab.errors import InputError
from rnnlab.experiments import find_experiments
from rnnlab.paths import matching_files
from rnnlab.text import check_file

LIBRARIES = ("rnnlab", "torch", "numpy", "scipy", "numba", "cvxpy", "scs")
FILE_OPTIONS = ("data", "test_data", "machine", "model")


def provenance(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The content of `repeat.json`. A resumed run is repeated from its beginning."""
    script = find_experiments()[settings["experiment"]].script
    arguments = [f"{k}={v}" for k, v in settings.items() if v is not None and k != "resume"]
    installed = {
        name: found.version for name in LIBRARIES for found in metadata.distributions(name=name)
    }
    patterns = [text for key in FILE_OPTIONS if isinstance(text := settings.get(key), str) and text]
    return {
        "command": shlex.join([f"rnnlab-{script}", *arguments]),
        "versions": {"python": platform.python_version(), "platform": sys.platform, **installed},
        "sha256": dict(entry for pattern in patterns for entry in _hashes(pattern)),
    }


def _hashes(pattern: str) -> Iterator[tuple[str, str]]:
    """Of the files that `pattern` matches; of a run's folder, its machine or its weights."""
    with suppress(InputError):  # the job itself says what is wrong with its files
        for match in matching_files(pattern):
            stored = [*match.glob("machine.json"), *sorted(match.glob("*.safetensors"))]
            for path in stored if match.is_dir() else [match]:
                with check_file(path).open("rb") as file:
                    yield str(path), hashlib.file_digest(file, "sha256").hexdigest()
