"""Plant logs: evenly spaced rows of numbers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnnlab.errors import InputError
from rnnlab.paths import matching_files
from rnnlab.reading import open_table
from rnnlab.reading.names import check_distinct, find_columns, fold, load_choices
from rnnlab.reading.numbers import to_readings
from rnnlab.reading.spacing import grid_slots
from rnnlab.reading.table import MAX_ROWS, Column, parse_rows
from rnnlab.reading.times import Times, dump_times, find_times

MAX_LOST = 10  # rows for each one that is there, beyond the first 10,000
_MISSING = {
    "lost_rows": "rows lost in time",
    "repeated_rows": "rows left out because the next has the same time",
    "empty_inputs": "empty input cells",
    "markers": "markers in place of a reading",
}


@dataclass(frozen=True)
class Log:
    """One recording of a plant. Row `k` is `k` sampling periods after row 0."""

    source: str
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    inputs: NDArray[np.float64]  # (rows, inputs); NaN where nothing was logged
    outputs: NDArray[np.float64]  # (rows, outputs); NaN where nothing was measured
    first_row: int = 0  # among the file's data rows
    rows: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    times: NDArray[Any] | None = None  # (rows,): numbers in `time_unit`, or datetime64
    time_name: str = ""
    time_unit: str = ""
    input_units: tuple[str, ...] = ()  # empty text where the file states none
    output_units: tuple[str, ...] = ()
    missing: Mapping[str, int] = field(default_factory=dict)  # counts, by kind
    notes: tuple[str, ...] = ()  # what the user should know about the reading

    def __post_init__(self) -> None:
        if len(self.rows) != len(
            self.inputs
        ):  # `rows` is each one's data row, or −1 if it was lost
            object.__setattr__(self, "rows", self.first_row + np.arange(len(self.inputs)))

    def part(self, start: int | None, stop: int | None) -> "Log":
        """The rows `start:stop`."""
        part = slice(start, stop)
        rows, times = self.rows[part], None if self.times is None else self.times[part]
        first = int(next(iter(rows[rows >= 0]), 0))
        inputs, outputs = self.inputs[part], self.outputs[part]
        return replace(
            self, inputs=inputs, outputs=outputs, first_row=first, rows=rows, times=times
        )

    def label(self, name: str) -> str:
        """The name of a column, or of the time, with its unit."""
        names = self.time_name, *self.input_names, *self.output_names
        units = self.time_unit, *self.input_units, *self.output_units
        unit = dict(zip(names, units, strict=False)).get(name)
        return f"{name} ({unit})" if unit and not _unit_in(name) else name


def read_logs(
    data: str | None,
    *,
    inputs: str | None,
    outputs: str | None = None,
    rows: str | None = None,
    time: str | None = None,
) -> list[Log]:
    """Read plant logs.

    Args:
        data: A file, or a glob of several.
        inputs: The input columns: names, patterns or positions, with commas.
        outputs: The output columns, likewise.
        rows: The part of each file to read, such as `100:5000`.
        time: The time column, or `none`. By default it is sought.

    Returns:
        A log for each file. Lost rows are put back as NaN, and empty cells and markers are NaN.

    Raises:
        InputError: If a column is not there, a cell is no number, or time is not even.
    """
    if not data:
        raise InputError("name the plant log with data=")
    logs = [_read_log(path, inputs, outputs, rows, time) for path in matching_files(data)]
    first, *others = ([*map(fold, log.input_names + log.output_names)] for log in logs)
    for names, log in zip(others, logs[1:], strict=True):
        if names != first:
            raise InputError(
                f"{log.source} gives the columns {names}, but {logs[0].source} {first}"
            )
    return logs


def _read_log(
    path: Path,
    inputs: str | None,
    outputs: str | None,
    rows: str | None,
    time: str | None,
) -> Log:
    table = open_table(path, [text for text in (inputs, outputs, time) if text], symbols=False)
    driving = find_columns(table, inputs, "inputs")
    chosen = driving + (find_columns(table, outputs, "outputs") if outputs else [])
    check_distinct(table, chosen, "inputs= and outputs=")
    columns, split = load_choices(table, chosen), len(driving)
    part = parse_rows(rows, len(columns[0]), path)
    if table.tick and not time:
        times: Times | None = dump_times(table, columns[0], columns[0].places)
    else:
        used = [choice.column for choice in chosen]
        times = find_times(table, used, len(columns[0]), asked=time, even=True)
    columns, times = [column.take(part) for column in columns], times and times.take(part)

    readings, marks = zip(*map(to_readings, columns), strict=True)
    readings = tuple(map(_signed, columns, readings, [choice.cast for choice in chosen]))
    for column, values in zip(columns[:split], readings, strict=False):
        if np.isnan(values).all():
            raise column.fault(0, "this input has no value on any row")
    slots = np.arange(len(columns[0])) if times is None else _slots(times)
    numbers = np.full((slots[-1] + 1, len(columns)), np.nan)
    numbers[slots] = np.column_stack(readings)  # of rows that share a slot, the last stays
    places = np.full(len(numbers), -1)
    places[slots] = np.arange(part.start, part.stop)

    lost = np.count_nonzero(places < 0)
    empty = sum(np.isnan(r).sum() - m.sum() for r, m in zip(readings[:split], marks, strict=False))
    counts = lost, len(slots) + lost - len(places), empty, sum(map(np.sum, marks))
    missing = dict(zip(_MISSING, map(int, counts), strict=True))
    listed = [f"{_MISSING[kind]}: {count:,}" for kind, count in missing.items() if count]
    notes = [f"{path.name}: {'; '.join(listed)}" if listed else "", times.note if times else ""]
    names = tuple(column.name for column in columns)
    units = tuple("" if c.base else c.unit.strip("[]()") or _unit_in(c.name) for c in columns)
    u, y = (np.ascontiguousarray(half) for half in np.hsplit(numbers, [split]))
    values, time_name, time_unit = _on_grid(times, slots) if times else (None, "", "")
    return Log(
        source=str(path),
        input_names=names[:split],
        output_names=names[split:],
        inputs=u,
        outputs=y,
        first_row=part.start,
        rows=places,
        times=values,
        time_name=time_name,
        time_unit=time_unit,
        input_units=units[:split],
        output_units=units[split:],
        missing=missing,
        notes=tuple(filter(None, notes)),
    )


def _slots(times: Times) -> NDArray[np.int64]:
    slots = grid_slots(times)
    if slots[-1] > min(MAX_LOST * len(slots) + 10_000, MAX_ROWS):
        row = int(np.diff(slots).argmax())
        what = f"time jumps by {slots[row + 1] - slots[row]:,} of its usual steps"
        remedy = "take one stretch with rows=, or give each stretch a file of its own"
        raise times.fault(row, what, remedy)
    return slots


def _on_grid(times: Times, slots: NDArray[np.int64]) -> tuple[NDArray[Any], str, str]:
    """The time of every slot, with its name and unit."""
    known = ~np.isnan(times.values)
    values = times.values
    if known.any() and (not known.all() or (np.diff(slots) != 1).any()):
        values = np.interp(np.arange(slots[-1] + 1), slots[known], values[known])
    if times.origin is None:
        return values.astype(float), times.column.name, times.unit
    dates = np.datetime64(times.origin, "us") + np.round(values * 1e6).astype("m8[us]")
    return dates, times.column.name, ""


def _signed(column: Column, values: NDArray[np.float64], cast: str) -> NDArray[np.float64]:
    """A bus's numbers. A dump does not say which are signed, so the user must where it may be."""
    if (column.bus is None or column.bus.labels is not None) and column.base in (None, 10):
        return values
    half = 2.0 ** min(column.signal().width - 1, 1000)
    signed = np.where(values >= half, values - 2 * half, values)
    if not cast and np.nansum(np.abs(np.diff(signed))) < np.nansum(np.abs(np.diff(values))):
        choices = f"signed({column.name}) or unsigned({column.name})"
        raise column.fault(int((values >= half).argmax()), f"it may be negative; write {choices}")
    return signed if cast == "signed" else values


def _unit_in(name: str) -> str:
    """The unit in `level (m)` or `flow [l/s]`."""
    found = re.search(r"[(\[]((?![\d:]+[)\]])[^()\[\]]+)[)\]]$", name)
    return found[1].strip() if found else ""
