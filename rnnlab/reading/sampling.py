"""Cut a logic capture into episodes, and sample it at a clock's edges."""

import re
from collections.abc import Sequence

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


def edge_rows(
    clock: NDArray[np.int8],
    rising: bool,
    stretch: NDArray[np.int64],
    steps: NDArray[np.float64] | None,
) -> NDArray[np.int64]:
    """The row just before each clock edge.

    Cutting comes first: an edge counts only if the rows on both sides of it lie in one stretch
    (−1 is none). Rows that share a time, by `steps`, are simultaneous, so data that change at
    the edge are seen with their old values, as a flip-flop sees them.
    """
    settled = np.arange(len(clock))
    if steps is not None:
        last_of_time = np.append(steps != 0, True).nonzero()[0]
        # Times written too coarsely to part the clock's own edges say nothing about order.
        if np.count_nonzero(np.diff(clock[last_of_time])) >= 0.9 * np.count_nonzero(np.diff(clock)):
            settled = last_of_time
    before, after = settled[:-1], settled[1:]
    edge = (clock[before] == 1 - rising) & (clock[after] == rising)
    return before[edge & (stretch[before] >= 0) & (stretch[before] == stretch[after])]


def tick_rows(times: NDArray[np.int64]) -> NDArray[np.int64]:
    """A dump holds changes only. If they fall on a coarse grid, the row in force at each tick."""
    tick = int(np.gcd.reduce(np.diff(times))) or 1
    if (times[-1] - times[0]) // tick > min(MAX_TICKS_A_CHANGE * len(times), MAX_ROWS):
        return np.arange(len(times))
    return np.searchsorted(times, np.arange(times[0], times[-1] + 1, tick), "right") - 1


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
        if _levels(line.take(slice(100))).has_nulls():  # most columns are ruled out at a glance
            continue
        level, toggles = _levels(line), np.flatnonzero(changes(line))
        if level.has_nulls() or len(toggles) < max(8, 1.5 * busiest):
            continue
        cycle = np.cumsum(changes(line) & (level == 1).to_numpy())
        periods = np.diff(line.places[toggles[::2]])
        regular = np.mean(np.abs(periods - np.median(periods)) <= 0.25 * np.median(periods)) > 0.7
        calm = all(np.sum(np.bincount(cycle[each]) > 1) <= 0.02 * len(periods) for each in moved)
        is_named = is_clock_name(line.name)
        if is_named or (regular and calm and (np.median(periods) > 2 or line.unit == "time")):
            found.append((is_named, len(toggles), line))
    return max(found, key=lambda entry: entry[:2])[2] if found else None


def _levels(column: Column) -> pl.Series:
    text = column.cells.cast(pl.String).fill_null("x")
    spellings = text.unique().head(len(_LEVELS))
    found = [_LEVELS.get(spelling.lower()) for spelling in spellings]
    return text.replace_strict(spellings, found, default=None, return_dtype=pl.Int8)
