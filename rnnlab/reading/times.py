"""Time columns: finding one, reading it, and refusing rows that are lost or out of order."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rnnlab.errors import InputError
from rnnlab.reading.names import fold
from rnnlab.reading.numbers import to_numbers
from rnnlab.reading.table import Column, Table

_TIME_NAME = re.compile(
    r"(t|(date|elapsed|rel|abs)?[ _/]?times?([ _]?stamp)?|zeit|(milli|micro|nano)?sec(ond)?s?)"
    r"(_[mµμun]?s(ec)?|_min|_h| ?[(\[/].*)?"
)
_SECONDS = {"ps": 1e-12, "ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0}
_DAY = 86_400


def find_time(table: Table, used: Collection[int]) -> int | None:
    """The first column whose name says that it holds the time, unless it is in use as a signal."""
    spare = (i for i in range(len(table.names)) if i not in used)
    return next((i for i in spare if _TIME_NAME.fullmatch(fold(table.names[i]))), None)


def time_steps(column: Column) -> NDArray[np.float64] | None:
    """The time from each row to the next, or None if the column is not a time after all."""
    text = column.cells.cast(pl.String)
    first = str(text.drop_nulls().first())
    try:
        if re.search(r"\d:\d\d", first):
            return _clock_steps(text)
        if re.fullmatch(r"\d{4}-\d\d-\d\d", first):
            return np.diff(text.str.to_date("%Y-%m-%d").cast(pl.Float64).to_numpy())
        if re.search(r"\d ?[pnuµμm]?s$", first):  # 4.860 530 ms
            unit = text.str.extract(r"([pnuµμm]?s)$").replace_strict(_SECONDS, default=None)
            digits = text.str.replace_all(r"[\spnuµμms]", "").str.replace(",", ".")
            return np.diff(to_numbers(replace(column, cells=digits)) * unit.to_numpy())
    except pl.exceptions.PolarsError:
        return None
    # A few words among numbers, such as a row of totals, are a fault; many make it a label.
    numeric = text.head(100).str.contains(r"^[-+]?[\d.,]+([eE][-+]?\d+)?$").sum()
    return np.diff(to_numbers(column)) if numeric >= 0.8 * min(len(text), 100) else None


def _clock_steps(text: pl.Series) -> NDArray[np.float64]:
    """Steps between ISO times; for other forms, whose dates are ambiguous, between times of day."""
    parts = text.str.extract_groups(
        r"(?i)(\d{4}-\d\d-\d\d)?[ T]?(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)?"
        r"(?:([-+]\d\d):?\d\d$)?"
    ).struct.unnest()
    date, *clock, half, zone = parts
    hour, minute, second = (part.str.replace(",", ".").cast(pl.Float64) for part in clock)
    hours = (hour - zone.cast(pl.Float64).fill_null(0)).to_numpy()
    steps = np.diff(3600 * hours + 60 * minute.to_numpy() + second.fill_null(0).to_numpy())
    if date.null_count() == 0 and half.is_null().all():
        return steps + _DAY * np.diff(date.str.to_date("%Y-%m-%d").cast(pl.Float64).to_numpy())
    period = _DAY if half.is_null().all() else _DAY / 2
    return (steps + period / 4) % period - period / 4


def check_order(column: Column, steps: NDArray[np.float64]) -> None:
    if (back := np.flatnonzero(steps < 0)).size:
        raise _jump(column, int(back[0]), "time runs backwards")


def check_even(column: Column, steps: NDArray[np.float64]) -> None:
    """Refuse lost or repeated samples. Jitter passes, as do times that are written coarsely."""
    check_order(column, steps)
    if not (steps > 0).any():
        return
    usual = np.median(steps[steps > 0])
    # One late sample makes a long step, but the next step makes up for it.
    lost = (steps > 1.5 * usual) & (steps + np.append(steps[1:], usual) > 2.5 * usual)
    if lost.any():
        row = int(lost.argmax())
        raise _jump(column, row, f"time jumps by {steps[row] / usual:.3g} of its usual steps")
    if 0 < (repeated := steps == 0).mean() < 0.1:
        raise _jump(column, int(repeated.argmax()), "time stands still")


def counts_rows(steps: NDArray[np.float64]) -> bool:
    """Whether a column with no telling name rises so evenly that it must be a time."""
    usual = np.median(steps) if len(steps) >= 10 else 0
    return bool(usual > 0 and np.mean(np.abs(steps - usual) < 0.1 * usual) >= 0.9)


def _jump(column: Column, row: int, what: str) -> InputError:
    before, after = column.cells[row], column.cells[row + 1]
    remedy = "take one stretch with rows=, or give each stretch a file of its own"
    return column.fault(row + 1, f"{what}, from {before} to {after}; {remedy}")
