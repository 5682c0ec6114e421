"""Logic captures and protocol logs: rows of symbols, cut into episodes."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rnnlab.errors import InputError
from rnnlab.options import CaptureOptions
from rnnlab.paths import matching_files
from rnnlab.reading import open_table
from rnnlab.reading.names import check_distinct, find_column, find_columns, fold
from rnnlab.reading.numbers import to_numbers
from rnnlab.reading.sampling import (
    changes,
    edge_rows,
    is_clock_name,
    levels,
    likely_clock,
    tick_rows,
)
from rnnlab.reading.spelling import to_signals
from rnnlab.reading.table import Column, Table, UnequalLengths, parse_rows
from rnnlab.reading.times import check_order, find_time, time_steps
from rnnlab.recording import Recording
from rnnlab.signals import Signals

MAX_CLOCK_CANDIDATES = 32


@dataclass(frozen=True)
class _Samples:
    """One file's sampled columns, by the option that named them."""

    columns: dict[str, list[Column]]
    rows: NDArray[np.int64]
    stretch: NDArray[np.int64]


def read_capture(options: CaptureOptions, *, probability: str | None = None) -> Recording:
    """Read, cut and sample the files of `options`; `probability` names a column of numbers."""
    if not options.data:
        raise InputError("name the recording with data=")
    if options.edge.lower() not in ("rising", "falling"):
        raise InputError(f"edge={options.edge} is neither rising nor falling")
    files = [_read_file(path, options, probability) for path in matching_files(options.data)]
    first = np.concatenate([np.diff(file.stretch, prepend=-1) != 0 for file in files])
    sides = {
        side: to_signals([file.columns[side] for file in files], side)
        for side in ("inputs", "outputs")
        if side in files[0].columns
    }
    chances = [_probabilities(file.columns["input_prob"][0]) for file in files if probability]
    notes = [
        f"{side} that are empty, x or z count as unknown: {count:,} of {len(first):,} rows"
        for side, signals in sides.items()
        if (count := np.count_nonzero(~signals.known))
    ]
    if files[0].columns["outputs"][0].unit == "time" and not _clock(options):
        notes.append("with no clock, a row is one tick, or one change if ticks are too fine")
    return Recording(
        inputs=sides.get("inputs", Signals([], len(first))),
        outputs=sides["outputs"],
        starts=np.flatnonzero(first),
        rows=np.concatenate([file.rows for file in files]),
        probability=np.concatenate(chances) if chances else None,
        notes=tuple(notes),
    )


def _clock(options: CaptureOptions) -> str | None:
    return None if fold(options.clock or "none") == "none" else options.clock


def _read_file(path: Path, options: CaptureOptions, probability: str | None) -> _Samples:
    select = options.select and options.select.removeprefix("~")
    singles = {
        "input_prob": probability,
        "clock": _clock(options),
        "select": select,
        "episode": options.episode,
    }
    texts = [options.inputs, options.outputs, *singles.values()]
    table = open_table(path, [text for text in texts if text])
    chosen = {"outputs": find_columns(table, options.outputs, "outputs")}
    if options.inputs:
        chosen["inputs"] = find_columns(table, options.inputs, "inputs")
    check_distinct(table, chosen["outputs"] + chosen.get("inputs", []), "inputs= and outputs=")
    chosen |= {key: [find_column(table, text, key)] for key, text in singles.items() if text}
    used = [column for group in chosen.values() for column in group]
    if not options.clock:
        _refuse_oversampled(table, used, chosen.get("inputs", chosen["outputs"]))
    loaded = iter(table.load(used))
    columns = {key: [next(loaded) for _ in group] for key, group in chosen.items()}
    return _cut_and_sample(table, columns, used, options)


def _cut_and_sample(
    table: Table, columns: dict[str, list[Column]], used: list[int], options: CaptureOptions
) -> _Samples:
    length, is_dump = len(columns["outputs"][0]), columns["outputs"][0].unit == "time"
    part = parse_rows(None if is_dump else options.rows, length, table.source)
    columns = {key: [column.take(part) for column in group] for key, group in columns.items()}
    stretch = _stretches(columns, active_low=(options.select or "").startswith("~"))
    steps = None if is_dump else _steps(table, used, part, stretch)
    if "clock" in columns:
        rising = options.edge.lower() == "rising"
        rows = edge_rows(levels(columns["clock"][0]), rising, stretch, steps)
    else:
        rows = tick_rows(columns["outputs"][0].places) if is_dump else np.arange(len(stretch))
        rows = rows[stretch[rows] >= 0]
    if not len(rows):
        lack = f"{options.edge} edge of {options.clock}" if "clock" in columns else "row"
        inside = f" where select={options.select} is active" if options.select else ""
        raise InputError(f"{table.source} has no {lack}{inside}")
    stretch, numbers = stretch[rows], rows + part.start
    if is_dump:  # a dump has no rows of its own, so its samples are counted
        part = parse_rows(options.rows, len(rows), table.source)
        rows, stretch, numbers = rows[part], stretch[part], np.arange(part.start, part.stop)
    sampled = {key: [column.take(rows) for column in group] for key, group in columns.items()}
    return _Samples(sampled, numbers, stretch)


def _stretches(columns: dict[str, list[Column]], *, active_low: bool) -> NDArray[np.int64]:
    """Each row's episode, or −1 where the select line is not active."""
    active = np.ones(len(columns["outputs"][0]), bool)
    if "select" in columns:
        active = levels(columns["select"][0]) == (0 if active_low else 1)
    cuts = np.diff(active, prepend=False)
    if "episode" in columns:  # a sheet may name each episode on its first row only
        (episode,) = columns["episode"]
        cuts |= changes(replace(episode, cells=episode.cells.forward_fill()))
    return np.where(active, np.cumsum(cuts), -1)


def _steps(
    table: Table, used: list[int], part: slice, stretch: NDArray[np.int64]
) -> NDArray[np.float64] | None:
    """The time from each row to the next, if the table has times; episodes may restart them."""
    if (position := find_time(table, used)) is None:
        return None
    (time,) = table.load([position])
    if len(time) < part.stop or (steps := time_steps(time := time.take(part))) is None:
        return None
    if min(np.mean(steps < 0), np.mean(steps > 0)) > 0.2:
        return None  # it goes up and down: a signal that happens to be called t
    check_order(time, np.where(np.diff(stretch) == 0, steps, 0))
    return steps


def _refuse_oversampled(table: Table, used: Sequence[int], signals: Sequence[int]) -> None:
    taken = {*used, find_time(table, used)}
    spare = [i for i in range(len(table.names)) if i not in taken]
    spare = sorted(spare, key=lambda i: not is_clock_name(table.names[i]))[:MAX_CLOCK_CANDIDATES]
    if not spare:
        return
    try:
        loaded = table.load([*signals, *spare])
    except UnequalLengths:  # then these arrays are not one capture
        return
    if clock := likely_clock(loaded[len(signals) :], loaded[: len(signals)]):
        raise InputError(
            f"{table.source} looks oversampled, with {clock.name!r} as its clock: add"
            f" {shlex.quote('clock=' + clock.name)}, or clock=none if each row really is one step"
        )


def _probabilities(column: Column) -> NDArray[np.float64]:
    values = to_numbers(column)
    column.refuse(pl.Series(~((values >= 0) & (values <= 1))), "is not a probability from 0 to 1")
    return values
