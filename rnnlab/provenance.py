"""What it takes to repeat a run: its command, the libraries' versions, the files' hashes."""

import hashlib
import platform
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from typing import Any

from rnnlab.errors import InputError
from rnnlab.paths import matching_files
from rnnlab.text import check_file

LIBRARIES = ("rnnlab", "torch", "numpy", "scipy", "numba", "cvxpy", "scs")
FILE_OPTIONS = ("data", "test_data", "machine", "model")


def provenance(command: Sequence[str], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The content of `repeat.json`. A resumed run is repeated from its beginning.

    `command` chooses the experiment and its config groups; the other `settings` are added to it.
    """
    arguments = [
        f"{key}={value}"
        for key, value in settings.items()
        if key not in ("experiment", "resume") and not isinstance(value, dict | None)
    ]
    installed = {
        name: found.version for name in LIBRARIES for found in metadata.distributions(name=name)
    }
    patterns = [text for key in FILE_OPTIONS if isinstance(text := settings.get(key), str) and text]
    return {
        "command": shlex.join([*command, *arguments]),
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
