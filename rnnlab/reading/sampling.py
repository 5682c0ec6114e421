"""Cut a logic capture into episodes, and sample it at a clock's edges."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rnnlab.reading.table import MAX_ROWS, Column

MAX_TICKS_A_CHANGE = 50
_CLOCK_NAME = re.compile(r"cl(oc)?k|(?<![a-z])(sck|sk|tck|scl|ck)(?![a-z])", re.IGNORECASE)
_LEVELS = {
    **dict.fromkeys(["0", "0.0", "0,0", "false", "l", "low"], 0),
    **dict.fromkeys(["1", "1.0", "1,0", "true", "h", "high"], 1),
    **dict.fromkeys(["x", "z", "u", "w", "-"], -1),
}


def levels(column: Column) -> NDArray[np.int8]:
    """A one-bit line as 0, 1, or −1 where it is unknown."""
    found = _levels(column)
    column.refuse(found.is_null(), "is not a level of a one-bit line (0, 1, x or z)")
    return found.to_numpy()


def changes(column: Column) -> NDArray[np.bool_]:
    """Whether each row differs from the one before."""
    return column.cells.ne_missing(column.cells.shift()).scatter(0, False).to_numpy()


def bridge_edges(clock: NDArray[np.int8], places: NDArray[Any]) -> NDArray[np.int8]:
    """The clock without the brief unknowns inside its edges, as in 0, x, 1: the edge begins there.

    An unknown stretch that remains may hide whole cycles.
    """
    starts = np.flatnonzero(np.diff(clock, prepend=np.int8(2)))
    level, lengths = clock[starts], np.diff(places[starts])
    if len(level) < 3 or level.min() >= 0 or level[:-1].max() < 0:
        return clock
    brief = lengths[1:] <= np.median(lengths[level[:-1] >= 0])
    inside = np.flatnonzero((level[1:-1] < 0) & (level[:-2] != level[2:]) & brief) + 1
    level[inside] = level[inside + 1]
    return np.repeat(level, np.diff(starts, append=len(clock)))


def edge_rows(
    clock: NDArray[np.int8], rising: bool, stretch: NDArray[np.int32], times: NDArray[Any] | None
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows just before and just after each clock edge.

    Cutting comes first: an edge counts only if the rows on both sides of it lie in one stretch
    (−1 is none). Rows that share one of `times` are simultaneous, so data that change at the
    edge are seen with their old values, as a flip-flop sees them.
    """
    settled = None
    if times is not None and (shared := times[1:] == times[:-1]).any():
        last_of_time = np.append(~shared, True).nonzero()[0]
        # Times written too coarsely to part the clock's own edges say nothing about order.
        if np.count_nonzero(np.diff(clock[last_of_time])) >= 0.9 * np.count_nonzero(np.diff(clock)):
            settled, clock, stretch = last_of_time, clock[last_of_time], stretch[last_of_time]
    edge = (clock[:-1] == 1 - rising) & (clock[1:] == rising)
    before = np.flatnonzero(edge & (stretch[:-1] >= 0) & (stretch[:-1] == stretch[1:]))
    return (before, before + 1) if settled is None else (settled[before], settled[before + 1])


def tick_times(times: NDArray[np.int64]) -> NDArray[np.int64]:
    """A dump holds changes only. If they fall on a coarse grid, every tick of it; else they."""
    tick = int(np.gcd.reduce(np.diff(times))) or 1
    if (times[-1] - times[0]) // tick > min(MAX_TICKS_A_CHANGE * len(times), MAX_ROWS):
        return times
    return np.arange(times[0], times[-1] + 1, tick)


def is_clock_name(name: str) -> bool:
    return bool(_CLOCK_NAME.search(name))


def likely_clock(candidates: Sequence[Column], signals: Sequence[Column]) -> Column | None:
    """The line whose cycles the `signals` follow, if the rows are not its cycles already.

    A clock toggles more often than any signal, and no signal changes twice within most of its
    cycles. Unless its name gives it away, its half periods must be regular too, and not one row.
    """
    moved = [changes(signal) for signal in signals]
    busiest = max(np.count_nonzero(each) for each in moved)
    found = []
    for line in candidates:
        level, toggles = _levels(line), np.flatnonzero(changes(line))
        if level.has_nulls() or len(toggles) < max(8, 1.5 * busiest):
            continue
        cycle = np.cumsum(changes(line) & (level == 1).to_numpy())
        periods = np.diff(line.places[toggles[::2]])
        regular = np.mean(np.abs(periods - np.median(periods)) <= 0.25 * np.median(periods)) > 0.7
        calm = all(np.sum(np.bincount(cycle[each]) > 1) <= 0.02 * len(periods) for each in moved)
        is_named = is_clock_name(line.name)
        if is_named or (regular and calm and (np.median(periods) > 2 or line.place == "time")):
            found.append((is_named, len(toggles), line))
    return max(found, key=lambda entry: entry[:2])[2] if found else None


def _levels(column: Column) -> pl.Series:
    cells = column.cells if column.bus is not None else column.cells.cast(pl.String)
    values = cells.drop_nulls().unique().head(len(_LEVELS))
    spellings = values if column.bus is None else map(column.bus.spell, values)
    found = [_LEVELS.get(spelling.lower()) for spelling in spellings]
    level = cells.replace_strict(values, found, default=None, return_dtype=pl.Int8)
    return level.set(cells.is_null(), -1)
