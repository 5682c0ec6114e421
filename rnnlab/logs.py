"""Plant logs: evenly spaced rows of numbers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rnnlab.errors import InputError
from rnnlab.paths import matching_files
from rnnlab.reading import open_table
from rnnlab.reading.names import check_distinct, find_columns, fold
from rnnlab.reading.numbers import to_numbers
from rnnlab.reading.table import Table, parse_rows
from rnnlab.reading.times import check_even, counts_rows, find_time, time_steps


@dataclass(frozen=True)
class Log:
    """One recording of a plant."""

    source: str
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    inputs: NDArray[np.float64]  # (rows, inputs)
    outputs: NDArray[np.float64]  # (rows, outputs); NaN where nothing was measured
    first_row: int = 0  # among the file's data rows


def read_logs(
    data: str | None, *, inputs: str | None, outputs: str | None = None, rows: str | None = None
) -> list[Log]:
    """Read each file that `data` matches. A missing input or a jump in time is refused."""
    if not data:
        raise InputError("name the plant log with data=")
    logs = [_read_log(path, inputs, outputs, rows) for path in matching_files(data)]
    first, *others = ([*map(fold, log.input_names + log.output_names)] for log in logs)
    for names, log in zip(others, logs[1:], strict=True):
        if names != first:
            raise InputError(
                f"{log.source} gives the columns {names}, but {logs[0].source} {first}"
            )
    return logs


def _read_log(path: Path, inputs: str | None, outputs: str | None, rows: str | None) -> Log:
    table = open_table(path, [text for text in (inputs, outputs) if text])
    driving = find_columns(table, inputs, "inputs")
    measured = find_columns(table, outputs, "outputs") if outputs else []
    check_distinct(table, driving + measured, "inputs= and outputs=")
    columns = table.load(driving + measured)
    part = parse_rows(rows, len(columns[0]), path)
    columns = [column.take(part) for column in columns]
    numbers = np.column_stack([to_numbers(column) for column in columns])
    for column, values in zip(columns[: len(driving)], numbers.T, strict=False):
        if (empty := np.isnan(values)).any():
            remedy = "fill it in, or take a stretch without it with rows="
            raise column.fault(int(empty.argmax()), f"an input is missing; {remedy}")
    _check_time(table, driving + measured, part)
    names, split = tuple(column.name for column in columns), len(driving)
    u, y = (np.ascontiguousarray(half) for half in np.hsplit(numbers, [split]))
    return Log(str(path), names[:split], names[split:], u, y, part.start)


def _check_time(table: Table, used: list[int], part: slice) -> None:
    """Check the column named as the time, or else a first column that counts the rows."""
    named = find_time(table, used)
    if named is None and 0 in used:
        return
    (time,) = table.load([named or 0])
    if len(time) < part.stop or (steps := time_steps(time := time.take(part))) is None:
        return
    if named is not None or counts_rows(steps):
        check_even(time, steps)
