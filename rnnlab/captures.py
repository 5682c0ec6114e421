"""Logic captures and protocol logs: sampled, and cut into episodes."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rnnlab.errors import InputError
from rnnlab.options import CaptureOptions
from rnnlab.paths import matching_files
from rnnlab.reading import open_table
from rnnlab.reading.episodes import group_rows, refuse_interleaved, stretches
from rnnlab.reading.names import (
    Choice,
    check_distinct,
    find_column,
    find_columns,
    fold,
    load_choices,
)
from rnnlab.reading.numbers import to_numbers
from rnnlab.reading.sampling import (
    bridge_edges,
    edge_rows,
    is_clock_name,
    levels,
    likely_clock,
    tick_times,
)
from rnnlab.reading.spelling import to_signals
from rnnlab.reading.table import Column, Table, UnequalLengths, parse_rows
from rnnlab.reading.times import Times, dump_times, find_times
from rnnlab.recording import Recording
from rnnlab.signals import Signals

MAX_CLOCK_CANDIDATES = 32
Columns = dict[str, list[Column]]  # by the option that named them


@dataclass(frozen=True)
class _Samples:
    """One file's samples."""

    columns: Columns
    rows: NDArray[np.int64]
    episodes: NDArray[Any]  # (rows,): changes where one begins
    times: Times | None

    def take(self, rows: slice | NDArray[np.int64]) -> "_Samples":
        columns = {key: [c.take(rows) for c in group] for key, group in self.columns.items()}
        times = self.times and self.times.take(rows)
        return _Samples(columns, self.rows[rows], self.episodes[rows], times)


def read_capture(options: CaptureOptions, *, probability: str | None = None) -> Recording:
    """Read, cut and sample a capture or a protocol log.

    Args:
        options: The files, their columns, the clock and what makes an episode.
        probability: A column that holds the probability of input 1.

    Returns:
        The samples of all the files, end to end. Each file begins an episode.

    Raises:
        InputError: If a file or a column cannot be read, or can be read in two ways.
    """
    if not options.data:
        raise InputError("name the recording with data=")
    if options.edge.lower() not in ("rising", "falling"):
        raise InputError(f"edge={options.edge} is neither rising nor falling")
    if _given(options.by) and options.episode:
        raise InputError("by= and episode= both say what an episode is; give one of them")
    paths = matching_files(options.data)
    files, notes, resets = zip(*(_read_file(p, options, probability) for p in paths), strict=True)
    first = np.concatenate([np.diff(file.episodes, prepend=-1) != 0 for file in files])
    sides = {
        side: to_signals([file.columns.get(side, []) for file in files], side)
        for side in ("inputs", "outputs")
        if side in files[0].columns
    }
    unknown = [
        f"{side} that are empty, x or z count as unknown: {count:,} of {len(first):,} rows"
        for side, signals in sides.items()
        if (count := np.count_nonzero(~signals.known))
    ]
    times = [file.times for file in files if file.times]
    timed = len(times) == len(files) and len({each.unit for each in times}) == 1
    chances = [_probabilities(file.columns["input_prob"][0]) for file in files if probability]
    return Recording(
        inputs=sides.get("inputs", Signals([], len(first))),
        outputs=sides["outputs"],
        starts=np.flatnonzero(first),
        rows=np.concatenate([file.rows for file in files]),
        times=np.concatenate([each.values for each in times]) if timed else None,
        time_unit=times[0].unit if timed else "",
        clocked=bool(_given(options.clock)),
        reset=all(resets),
        probability=np.concatenate(chances) if chances else None,
        notes=tuple(filter(None, dict.fromkeys([*unknown, *notes]))),
    )


def _given(option: str | None) -> str | None:
    return None if fold(option or "none") == "none" else option


def _read_file(
    path: Path, options: CaptureOptions, probability: str | None
) -> tuple[_Samples, str, bool]:
    """The samples, a note for the user, and whether the format starts all episodes alike."""
    asked = {"outputs": options.outputs, "inputs": options.inputs, "by": _given(options.by)}
    asked |= {"input_prob": probability, "clock": _given(options.clock), "episode": options.episode}
    asked["select"] = options.select and options.select.removeprefix("~")
    table = open_table(path, [text for text in asked.values() if text], symbols=True)
    for key, text in table.defaults.items():
        applies = {"inputs": not options.outputs, "select": not asked["inputs"]}.get(key, True)
        asked[key] = asked[key] or (text if applies else None)
    chosen = {
        key: find_columns(table, text, key)
        if key in ("outputs", "inputs", "by")
        else [find_column(table, text or "", key)]
        for key, text in asked.items()
        if text or key == "outputs"
    }
    check_distinct(table, chosen["outputs"] + chosen.get("inputs", []), "inputs= and outputs=")
    used = [choice for group in chosen.values() for choice in group]
    if not options.clock and not table.defaults:
        _refuse_oversampled(table, used, chosen.get("inputs", chosen["outputs"]))
    loaded = iter(load_choices(table, used))
    columns = {key: [next(loaded) for _ in group] for key, group in chosen.items()}

    samples = _sample(table, columns, [choice.column for choice in used], options)
    if "by" in columns:
        order, episodes = group_rows(samples.columns["by"])
        samples = replace(samples.take(order), episodes=episodes)
    elif options.episode and not (options.by or table.tick or "clock" in columns):
        refuse_interleaved(samples.columns["episode"][0])
    if samples.times:
        samples.times.check_order(np.diff(samples.episodes) == 0)
    note = ""
    if table.tick and "clock" not in columns:
        note = "with no clock, a row is one tick, or one change if ticks are too fine"
    elif table.defaults and "select" in columns and not levels(columns["select"][0]).all():
        note = "only the accepted strings were read; inputs=event outputs=label reads them all"
    return samples, note, bool(table.defaults)


def _sample(table: Table, columns: Columns, used: list[int], options: CaptureOptions) -> _Samples:
    first, is_dump = columns["outputs"][0], table.tick is not None
    times: Times | None = dump_times(table, first, first.places) if is_dump else None
    if not is_dump and not table.defaults:
        times = find_times(table, used, len(first), asked=options.time, even=False)
    samples = _Samples(columns, np.arange(len(first)), np.empty(len(first), np.int8), times)
    if not is_dump:
        samples = samples.take(parse_rows(options.rows, len(first), table.source))
    columns, times = samples.columns, samples.times

    clock = None
    if "clock" in columns:
        clock = bridge_edges(levels(columns["clock"][0]), columns["clock"][0].places)
    stretch = stretches(columns, clock, is_dump, active_low=(options.select or "")[:1] == "~")
    if clock is not None:
        rising = options.edge.lower() == "rising"
        rows, edges = edge_rows(clock, rising, stretch, None if times is None else times.values)
        times = times and times.take(edges)
    else:
        ticks = tick_times(first.places) if is_dump else None
        rows = (
            np.arange(len(stretch))
            if ticks is None
            else first.places.searchsorted(ticks, "right") - 1
        )
        times = times if ticks is None else dump_times(table, first, ticks)
        if not (active := stretch[rows] >= 0).all():
            rows, times = rows[active], times and times.take(np.flatnonzero(active))
    if not len(rows):
        lack = "row" if clock is None else f"{options.edge} edge of {options.clock}"
        inside = f" where select={options.select} is active" if options.select else ""
        raise InputError(f"{table.source} has no {lack}{inside}")
    samples = replace(replace(samples, episodes=stretch, times=None).take(rows), times=times)
    if is_dump:  # a dump has no rows of its own, so its samples are counted
        samples = replace(samples, rows=np.arange(len(rows)))
        samples = samples.take(parse_rows(options.rows, len(rows), table.source))
    return samples


def _refuse_oversampled(table: Table, used: Sequence[Choice], signals: Sequence[Choice]) -> None:
    taken = {choice.column for choice in used}
    spare = table.possible_lines([i for i in range(len(table.names)) if i not in taken])
    spare = sorted(spare, key=lambda i: not is_clock_name(table.names[i]))[:MAX_CLOCK_CANDIDATES]
    if not spare:
        return
    try:
        loaded = load_choices(table, [*signals, *map(Choice, spare)])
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
