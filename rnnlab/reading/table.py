"""What every reader gives: a table whose columns are loaded on request."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rnnlab.errors import InputError

MAX_ROWS = 50_000_000


class UnequalLengths(InputError):
    """Columns that were asked for together differ in length."""


@dataclass(frozen=True)
class Column:
    """One column's cells, and where each stands in the file, for messages."""

    source: Path
    name: str
    cells: pl.Series  # text or numbers; null where empty
    places: NDArray[np.int64]  # (rows,)
    unit: str  # what `places` counts: line, row or time
    separator: str = ""  # of a text file: semicolons go with decimal commas

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: slice | NDArray[np.int64]) -> "Column":
        return replace(self, cells=self.cells[rows], places=self.places[rows])

    def fault(self, row: int, cause: str) -> InputError:
        where = f"{self.source}, {self.unit} {self.places[row]}, column {self.name!r}"
        return InputError(f"{where}: {cause}")

    def refuse(self, wrong: pl.Series, cause: str) -> None:
        """Raise for the first cell where `wrong` is true, if there is one."""
        if wrong.any():
            row = wrong.arg_true()[0]
            raise self.fault(row, f"{str(self.cells[row])[:40]!r} {cause}")


class Table(Protocol):
    """An open recording."""

    source: Path
    names: Sequence[str]

    def load(self, columns: Sequence[int]) -> list[Column]:
        """These columns, all of one length."""


def check_length(source: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{source} has {rows:,} rows, over the limit of {MAX_ROWS:,}; split it")
    if rows == 0:
        raise InputError(f"{source} has no rows of data")


def parse_rows(text: str | None, length: int, source: Path) -> slice:
    """The slice that `rows=start:stop` names, counted as in Python over the data rows."""
    match = re.fullmatch(r"\s*(-?\d+)?\s*:\s*(-?\d+)?\s*", text or ":")
    if not match:
        raise InputError(f"rows {text!r} are not start:stop, such as 100:5000, :5000 or 100:")
    start, stop, _ = slice(*(end and int(end) for end in match.groups())).indices(length)
    if start >= stop:
        raise InputError(f"rows {text} take nothing from the {length:,} rows of {source}")
    return slice(start, stop)
