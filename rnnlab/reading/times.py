"""Find the column that holds a table's time, by its name or by its values, and read it."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rnnlab.errors import InputError
from rnnlab.reading.dates import has_clock, is_calendar, to_seconds
from rnnlab.reading.names import find_column, fold
from rnnlab.reading.numbers import to_numbers
from rnnlab.reading.table import Column, Table

SECONDS = {"fs": 1e-15, "ps": 1e-12, "ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
SECONDS |= {"min": 60.0, "h": 3600.0}
MAX_UNNAMED = 64  # columns that are tried although their names say nothing
_TIME_NAME = re.compile(
    r"(.*\.)?((date|elapsed|rel|abs)?[ _/]?times?([ _]?stamp)?|date|datum|(uhr)?zeit|tout"
    r"|(milli|micro|nano)?sec(ond)?s?)(_[mμun]?s(ec)?|_min|_h| ?[(\[/].*)?"
)
_TIME_HINT = re.compile(
    r"time|zeit|temps|tiempo|tempo|tijd|czas|时间|時間|время|stamp|date|epoch|utc|elapsed|hour"
    r"|(?<![a-z])(t|ts|tt|tid|[mμun]?s|secs?|min(utes?)?|days?|millis|micros)(?![a-z])"
)
_UNIT_AFTER = r"\d\s?([^\W\d]+)$"
_UNITS = {
    r"fs": "fs",
    r"ps|picosec\w*": "ps",
    r"ns|nanosec\w*": "ns",
    r"[uμ]s(ec)?|micros\w*": "us",
    r"ms(ec)?|millis\w*": "ms",
    r"s|secs?|seconds?": "s",
    r"min|minutes?": "min",
    r"h|hrs?|hours?": "h",
}


@dataclass(frozen=True)
class Times:
    """The time of each row."""

    column: Column  # as written, for messages
    values: NDArray[Any]  # (rows,): NaN where a cell is empty
    unit: str = ""
    origin: date | None = None  # if the values are seconds from this day's midnight
    note: str = ""

    def take(self, rows: slice | NDArray[np.int64]) -> "Times":
        return replace(self, column=self.column.take(rows), values=self.values[rows])

    def fault(self, row: int, what: str, remedy: str) -> InputError:
        """The error for the step after `row`."""
        step = f"from {self.column.text(row)} to {self.column.text(row + 1)}"
        ignore = "time=none takes the rows as they stand"
        return self.column.fault(row + 1, f"{what}, {step}; {remedy} ({ignore})")

    def check_order(self, linked: NDArray[np.bool_] | bool = True) -> None:
        """Refuse a step back between rows that are `linked`."""
        steps = np.diff(self.values)
        if (back := (steps < 0) & linked).any():
            remedy = "take one stretch with rows=, or give each stretch a file of its own"
            if back.sum() > ((steps > 0) & linked).sum():
                remedy = "sort the rows with the oldest first"
            raise self.fault(int(back.argmax()), "time runs backwards", remedy)


def dump_times(table: Table, column: Column, ticks: NDArray[np.int64]) -> Times:
    """The times `ticks` of a dump, which `column` comes from."""
    length, unit = table.tick or (1, "")
    shown = Column(column.source, "time", pl.Series(ticks), ticks, "time")
    return Times(shown, ticks if length == 1 else ticks * length, unit)


def find_times(
    table: Table, used: Collection[int], length: int, *, asked: str | None, even: bool
) -> Times | None:
    """The times of a table's `length` rows: from the column `asked`, or the likeliest one.

    A column outside `used` is a time if its name says so, or if it holds dates that keep one
    direction. Where rows should be `even`, so is a column of numbers that steadily rises or falls.
    """
    if asked:
        if fold(asked) == "none":
            return None
        position = find_column(table, asked, "time").column
        return _read(table.load([*used, position])[-1])
    if (dated := _date_from_parts(table)) is not None and len(dated) == length:
        return _try_read(dated)
    spare = [i for i in range(len(table.names)) if i not in used]
    spare = [i for i in spare if i < MAX_UNNAMED or _TIME_HINT.search(fold(table.names[i]))]
    heads = dict(zip(spare, table.heads(spare), strict=True))
    early = {i: _try_read(head) for i, head in heads.items()}
    index = early.get(0)
    leading = 1 if index and (np.diff(index.values) == 1).all() else 0  # past a row counter
    merits = {i: _merit(heads[i], early[i], i <= leading, even) for i in spare}
    for i in sorted(filter(merits.get, spare), key=merits.__getitem__, reverse=True):
        (column,) = table.load([i])
        if len(column) != length:
            continue
        if is_calendar(_first(column)):
            column = _with_other_half(table, column, heads)
        times = _try_read(column)
        if _merit(column, times, i <= leading, even):
            return times or _read(column)
    return None


def _merit(column: Column, times: Times | None, leads: bool, even: bool) -> tuple[float, ...]:
    """How surely the column is the time, and how finely; empty if it is not."""
    name = fold(column.name)
    is_named = bool(_TIME_NAME.fullmatch(name))
    if times is None:  # a plant's time that cannot be read must not pass unchecked
        return (0,) if is_named and even and re.search(r"\d", _first(column)) else ()
    steps = np.diff(times.values[~np.isnan(times.values)])
    up, down = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    moving, steady = max(up, down) / max(len(steps), 1), min(up, down) <= 0.1 * max(up, down)
    if is_named or is_calendar(_first(column)):
        return (3, moving) if (is_named and even) or (steady and (is_named or moving)) else ()
    if _TIME_HINT.search(name) and moving >= 0.75 and steady:
        return 2, moving
    if not even or len(steps) < 9 or moving < 0.9:
        return ()
    usual = np.median(steps)
    regular = np.mean(np.abs(steps - usual) <= (0.1 if leads else 0.01) * abs(usual)) >= 0.8
    is_time = (regular or moving >= 0.98) if leads else regular and min(up, down) <= 1
    return (1, bool((steps != 1).any())) if is_time else ()  # a row counter comes last


def _with_other_half(table: Table, column: Column, heads: dict[int, Column]) -> Column:
    """A date, or a time of day, joined with the column that holds the other."""
    is_clock = has_clock(_first(column))
    if is_clock and is_calendar(re.sub(r"\d+:\d\d\S*", "", _first(column))):
        return column  # it has both
    for i, head in heads.items():
        if is_calendar(text := _first(head)) and has_clock(text) != is_clock and _try_read(head):
            (other,) = table.load([i])
            day, clock = (other, column) if is_clock else (column, other)
            if len(other) == len(column):
                cells = day.cells.cast(pl.String).forward_fill() + " " + clock.cells
                return replace(column, cells=cells)
    return column


def _date_from_parts(table: Table) -> Column | None:
    """The dates in columns named year, month and day, and any named hour, minute and second."""
    position = {fold(name): i for i, name in enumerate(table.names)}
    keys = [*takewhile(position.__contains__, ["year", "month", "day", "hour", "minute", "second"])]
    if len(keys) < 3:
        return None
    columns = table.load([position[key] for key in keys])
    parts = [column.cells.cast(pl.String).str.zfill(2) for column in columns]
    text = pl.format("{}-{}-{} {}:{}:{}", *parts, *[pl.lit("00")] * (6 - len(parts)))
    return replace(columns[0], name="date", cells=pl.select(text).to_series())


def _unit(word: str) -> str:
    return next((unit for form, unit in _UNITS.items() if re.fullmatch(form, fold(word))), "")


def _first(column: Column) -> str:
    return str(column.cells.first(ignore_nulls=True))


def _try_read(column: Column) -> Times | None:
    try:
        return _read(column) if column.cells.null_count() <= len(column) / 2 else None
    except InputError:
        return None


def _read(column: Column) -> Times:
    first = _first(column)
    try:
        if is_calendar(first):
            seconds, origin, note = to_seconds(column.cells.cast(pl.String))
            return Times(column, seconds, "s", origin, note and f"{column.source}: {note}")
    except (ValueError, pl.exceptions.PolarsError):
        pass  # it may still be a number, such as 20240000
    try:
        if (ending := re.search(_UNIT_AFTER, first)) and _unit(ending[1]):  # 4.860 530 ms
            words = column.cells.str.extract(_UNIT_AFTER)
            scales = {word: SECONDS.get(_unit(word)) for word in words.drop_nulls().unique()}
            scale = words.replace_strict(scales, default=None, return_dtype=pl.Float64).to_numpy()
            digits = column.cells.str.replace_all(r"\s|[^\W\d]+$", "").str.replace(",", ".")
            return Times(column, to_numbers(replace(column, cells=digits)) * scale, "s")
        values = to_numbers(column)
        column.refuse(pl.Series(np.isinf(values)), "is not a time")
    except InputError as error:
        message = str(error).replace("a number", "a time")
        raise InputError(
            f"{message}; name the time with time=, or ignore it with time=none"
        ) from None
    named = re.findall(r"[^\W\d_]+", f"{column.name} {column.unit}")
    return Times(column, values, next(filter(None, map(_unit, named[::-1])), ""))
