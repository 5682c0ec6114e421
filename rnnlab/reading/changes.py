"""Files that hold changes, as a table with a row for each time at which a loaded signal changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rnnlab.reading.table import Column, Table, check_length
from rnnlab.signals import Signal
from rnnlab.symbols import UNKNOWN


@dataclass(frozen=True)
class Changes:
    """A signal with a row for each of its changes."""

    times: NDArray[np.int64]
    signal: Signal
    indices: range | None = None  # the numbers that its bits were declared with, lowest first

    def at(self, times: NDArray[np.int64]) -> Signal:
        """Its value once all changes at each time are done; unknown before the first."""
        codes = np.append(np.int32(UNKNOWN), self.signal.codes)
        return replace(self.signal, codes=codes[np.searchsorted(self.times, times, "right")])


class ChangeTable(Table):
    """A subclass reads the changes; each signal's are read once."""

    def __init__(self) -> None:
        self._changes: dict[int, Changes] = {}

    def read(self, columns: Sequence[int]) -> list[Changes]:
        """The changes of these signals."""
        raise NotImplementedError

    def load(self, columns: Sequence[int]) -> list[Column]:
        if unread := sorted({*columns} - {*self._changes}):
            self._changes |= zip(unread, self.read(unread), strict=True)
        changes = [self._changes[i] for i in columns]
        times = merged_times(changes)
        check_length(self.source, len(times))
        blank = Column(self.source, "", pl.Series(), times, "time")
        return [replace(blank.holding(c.at(times)), indices=c.indices) for c in changes]


def merged_times(changes: Sequence[Changes]) -> NDArray[np.int64]:
    """The times at which any of the signals changes."""
    times = np.concatenate([each.times for each in changes])
    times.sort(kind="stable")  # which merges sorted runs
    return times[np.diff(times, prepend=-1) != 0]
