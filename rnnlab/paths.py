"""The files that an option names."""

import glob
import re
from pathlib import Path

from rnnlab.errors import InputError


def matching_files(pattern: str) -> list[Path]:
    """The path `pattern` if it exists, else the files that it matches, `run2` before `run10`."""
    path = Path(pattern).expanduser()
    if path.exists():
        return [path]
    matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 (the pattern may be absolute)
    if not matches:
        raise InputError(f"no file matches {pattern}")
    return [Path(match) for match in sorted(matches, key=natural_order)]


def natural_order(name: str) -> str:
    """A key that sorts the numbers in a name by their value."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
