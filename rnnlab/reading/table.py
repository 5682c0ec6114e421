"""What every reader gives: a table whose columns are loaded on request."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rnnlab.errors import InputError
from rnnlab.signals import Signal
from rnnlab.symbols import UNKNOWN
from rnnlab.text import from_cell

MAX_ROWS = 50_000_000
HEAD = 200  # rows that show what kind of column this is
MISSING = ("nan", "-nan", "na", "n/a", "#n/a", "null", "none")
_BIT = re.compile(r"(?i)[01](\.0+)?(e[-+]0+)?|[xzu]")
_ERROR = re.compile(r"#[A-Z/0]+[!?]")  # of a spreadsheet
_BASES = {"binary": 2, "octal": 8, "unsigned": 10, "hex": 16}  # as logic analysers name them


class UnequalLengths(InputError):
    """Columns that were asked for together differ in length."""


@dataclass(frozen=True)
class Column:
    """One column's cells, and where each stands in the file, for messages."""

    source: Path
    name: str
    cells: pl.Series  # text or numbers, or the codes of `bus`; null where empty
    places: NDArray[Any]  # (rows,)
    place: str  # what `places` counts: line, row or time
    unit: str = ""  # from a row of units, or of radixes
    separator: str = ""  # of a text file: semicolons go with decimal commas
    bus: Signal | None = None  # holds the values, if the file has bits and not text
    indices: range | None = None  # the numbers that its bits were declared with, lowest first

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def base(self) -> int | None:
        """The radix of its numbers, if the file states one."""
        return _BASES.get(self.unit.lower())

    def take(self, rows: slice | NDArray[np.int64]) -> "Column":
        return replace(self, cells=self.cells[rows], places=self.places[rows])

    def holding(self, bus: Signal) -> "Column":
        """A column in the same places, with the name and the values of `bus`."""
        cells = pl.Series(bus.codes).replace(UNKNOWN, None)
        return replace(self, name=bus.name, cells=cells, bus=bus.take(slice(0)), unit="")

    def signal(self) -> Signal:
        """The column as a signal, spelled as it was recorded."""
        if self.bus is not None:
            return replace(self.bus, name=self.name, codes=self.cells.fill_null(UNKNOWN).to_numpy())
        cells = self.cells.cast(pl.String)
        texts = cells.drop_nulls().unique().sort()
        if texts.str.contains("\ufffd").any():
            raise InputError(f"{self.source} is not UTF-8 or UTF-16 text; save it as UTF-8")
        codes = cells.cast(pl.Enum(texts)).to_physical().cast(pl.Int32).fill_null(UNKNOWN)
        words, same = np.unique(np.array(_spellings(texts.to_list()), object), return_inverse=True)
        codes_of_words = np.append(same, UNKNOWN).astype(np.int32)[codes.to_numpy()]
        return Signal.from_texts(self.name, codes_of_words, words.tolist(), self.base)

    def text(self, row: int) -> str:
        """One cell, for a message."""
        cell = self.cells[row]
        return str(cell if self.bus is None or cell is None else self.bus.spell(cell))[:40]

    def fault(self, row: int, cause: str) -> InputError:
        where = f"{self.source}, {self.place} {self.places[row]}, column {self.name!r}"
        return InputError(f"{where}: {cause}")

    def refuse(self, wrong: pl.Series, cause: str) -> None:
        """Raise for the first cell where `wrong` is true, if there is one."""
        if wrong.any():
            row = wrong.arg_true()[0]
            raise self.fault(row, f"{self.text(row)!r} {cause}")


def _spellings(cells: list[str]) -> list[str]:
    """A column's distinct cells as symbols. Bits that were saved as floats are bits again."""
    present = [cell for cell in cells if cell.lower() not in MISSING and not _ERROR.fullmatch(cell)]
    if all(map(_BIT.fullmatch, present)) and {"0", "1"} <= {cell[0] for cell in present}:
        return [cell[0] if cell in present else "" for cell in cells]
    return [from_cell(cell) for cell in cells]


class Table:
    """An open recording."""

    source: Path
    names: Sequence[str]
    wires: Sequence[Hashable] = ()  # equal for columns that the file declares to be one signal
    tick: tuple[float, str] | None = None  # of a dump, whose places are times: one's length, unit
    defaults: Mapping[str, str] = {}  # the options that the format implies

    def load(self, columns: Sequence[int]) -> list[Column]:
        """These columns, all of one length."""
        raise NotImplementedError

    def heads(self, columns: Sequence[int]) -> list[Column]:
        """The first rows of these columns."""
        return [self.load([column])[0].take(slice(HEAD)) for column in columns]

    def possible_lines(self, columns: Sequence[int]) -> list[int]:
        """Those of `columns` that may be one-bit lines, at a glance."""
        pairs = zip(columns, self.heads(columns), strict=True)
        return [i for i, head in pairs if head.cells.drop_nulls().n_unique() <= 3]


class SeriesTable(Table):
    """Columns that are already in memory."""

    def __init__(self, source: Path, series: Mapping[str, pl.Series]) -> None:
        self.source, self.names, self._series = source, list(series), list(series.values())
        check_length(source, max(map(len, self._series), default=0))

    def load(self, columns: Sequence[int]) -> list[Column]:
        lengths = {self.names[i]: len(self._series[i]) for i in columns}
        if len(set(lengths.values())) > 1:
            raise UnequalLengths(f"{self.source}: the columns differ in length: {lengths}")
        rows = np.arange(max(lengths.values()))
        return [Column(self.source, self.names[i], self._series[i], rows, "row") for i in columns]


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


def split_range(name: str) -> tuple[str, range | None]:
    """`data[7:4]` as `data` and the indices 4 to 7: the rightmost bit, which is lowest, first."""
    if not (match := re.fullmatch(r"(.+?) ?\[ ?(-?\d{1,9})(?: ?: ?(-?\d{1,9}))? ?\]", name)):
        return name, None
    left, right = int(match[2]), int(match[3] or match[2])
    step = 1 if left >= right else -1
    return match[1], range(right, left + step, step)
