"""Users' text files."""

import json
from pathlib import Path

from rnnlab.errors import InputError

MAX_BYTES = 2_000_000_000


def check_file(path: str | Path) -> Path:
    """Return `path` if it names a file of a size that rnnlab reads."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a file" if path.is_dir() else f"no file {path}")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES / 1e9:g} GB; split it")
    return path


def read_text(path: str | Path, *, errors: str = "strict") -> str:
    """The text of a UTF-8 or UTF-16 file, without its byte-order mark, lines ending in `\\n`."""
    with check_file(path).open("rb") as file:
        start = file.read(4)
    try:
        return Path(path).read_text(json.detect_encoding(start), errors)
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 or UTF-16 text; save it as UTF-8") from None
