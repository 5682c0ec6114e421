"""VCD and FST dumps, as a table with a row for each time at which a loaded signal changes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import polars as pl
import pywellen
from numpy.typing import NDArray

from rnnlab.errors import InputError
from rnnlab.reading.table import Column, check_length


class WaveformTable:
    """Each cell is the signal's value once all changes at that time are done."""

    def __init__(self, source: Path) -> None:
        self.source = source
        with _guarded(source):
            waveform = pywellen.Waveform(str(source), multi_threaded=False)
            self._signals = list(waveform.all_vars())
        self.names: Sequence[str] = [signal.full_name for signal in self._signals]
        self._changes: dict[int, tuple[NDArray[np.int64], pl.Series]] = {}

    def load(self, columns: Sequence[int]) -> list[Column]:
        with _guarded(self.source):
            for i in set(columns) - set(self._changes):
                self._changes[i] = _read_changes(self._signals[i])
        changes = [self._changes[i] for i in columns]
        times = pl.Series(np.concatenate([when for when, _ in changes])).unique().sort().to_numpy()
        check_length(self.source, len(times))
        held = [values.gather(np.searchsorted(when, times, "right")) for when, values in changes]
        return [
            Column(self.source, self.names[i], cells, times, "time")
            for i, cells in zip(columns, held, strict=True)
        ]


def _read_changes(variable: Any) -> tuple[NDArray[np.int64], pl.Series]:
    """The times of a signal's changes, and its values, led by the unknown one before the first."""
    times, codes = [], []
    distinct: dict[int | float | str, int] = {}
    for time, value in variable.signal:
        times.append(time)
        codes.append(distinct.setdefault(value, len(distinct)))
    spelled = [f"{v:0{variable.bitwidth}b}" if isinstance(v, int) else str(v) for v in distinct]
    values = pl.Series([*spelled, None], dtype=pl.String).gather(np.array([-1, *codes]))
    return np.array(times, np.int64), values


@contextmanager
def _guarded(source: Path) -> Iterator[None]:
    """Turn the parser's failures into one line.

    It panics on some damaged files, printing a backtrace, and on others prints a warning and
    skips data. Both go straight to the file descriptors, so they are caught there.
    """
    with TemporaryFile() as printed:
        saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in saved:
                os.dup2(printed.fileno(), descriptor)
            yield
        except BaseException as error:
            if not isinstance(error, RuntimeError) and type(error).__name__ != "PanicException":
                raise
            reason = " ".join(str(error).split())[:200]
            raise InputError(f"{source} is not a valid waveform dump: {reason}") from None
        finally:
            for descriptor, original in saved.items():
                os.dup2(original, descriptor)
                os.close(original)
        printed.seek(0)
        if b"time decreased" in (warning := printed.readline()):
            reason = warning.decode().removeprefix("WARN: ").partition(".")[0]
            raise InputError(f"{source} is not a valid waveform dump: {reason}")
