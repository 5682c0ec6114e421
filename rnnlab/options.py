"""The options that experiments share, and parsers for those that arrive as text."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from rnnlab.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


def option(default: Any, meaning: str) -> Any:
    """A dataclass field, with the line that `--help` shows for it."""
    return field(default=default, metadata={"help": meaning})


@dataclass
class Options:
    """What every experiment takes."""

    out: str | None = option(None, "folder for the results; by default a fresh one under runs/")
    seed: int = option(0, "one seed gives one result")
    device: str = option("cpu", "where networks train: cpu, cuda, cuda:N or auto")
    expect: str | None = option(None, "exit with status 1 if the verdict or guarantee is another")


@dataclass
class DataOptions(Options):
    """Which columns and rows of which files to read."""

    data: str | None = option(None, "a file, or a glob of several, each one recording")
    inputs: str | None = option(None, "input columns: names, patterns (u*) or positions from 0")
    outputs: str | None = option(None, "output columns, likewise")
    rows: str | None = option(None, "the part of each file to use, such as 100:5000")
    time: str | None = option(None, "the time column, if it is not found; none to ignore time")


@dataclass
class CaptureOptions(DataOptions):
    """How a logic capture is cut into episodes and sampled."""

    clock: str | None = option(None, "sample just before each edge of this line")
    edge: str = option("rising", "the clock's active edge: rising or falling")
    select: str | None = option(None, "keep the stretches where this line is high (~CS: low)")
    episode: str | None = option(None, "cut wherever this column changes")
    by: str | None = option(None, "rows that share a value in these columns are one episode")


def check_names(experiment: str, given: Iterable[str], known: Collection[str]) -> None:
    """Raise `InputError` if an option is given that the experiment would ignore."""
    for name in sorted({*given} - {*known, "experiment", "hydra"}):
        close = get_close_matches(name.lower(), known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"it takes {', '.join(known)}"
        raise InputError(f"experiment={experiment} has no option {name!r}; {hint}")


def parse_numbers(text: str, name: str) -> "NDArray[np.float64]":
    """Read the option `name`: a list such as `-1,1`, or rows such as `[[1,0],[0,1]]` or `1,0;0,1`.

    A list gives one axis and rows give two.
    """
    import numpy as np

    rows = re.split(r"[\])]\s*,?\s*[\[(]|;", text)
    try:
        numbers = np.array([row.strip("[]() ").replace(",", " ").split() for row in rows], float)
    except ValueError:
        numbers = np.empty(0)
    if numbers.size == 0 or not np.isfinite(numbers).all():
        raise InputError(f"{name}={text} is not numbers such as 0.5 or -1,1 or [[1,0],[0,1]]")
    return numbers if len(rows) > 1 or text.lstrip().startswith("[[") else numbers[0]
