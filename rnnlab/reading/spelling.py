"""Columns as signals, spelled as they were recorded."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from rnnlab.errors import InputError
from rnnlab.reading.names import fold
from rnnlab.reading.table import Column
from rnnlab.signals import Signal, Signals
from rnnlab.symbols import UNKNOWN


def to_signals(files: Sequence[Sequence[Column]], option: str) -> Signals:
    """Each file's columns, end to end."""
    if len({len(columns) for columns in files}) > 1:
        raise InputError(f"{option}= matches more columns in some files than in others")
    signals = [_signal(same) for same in zip(*files, strict=True)]
    for signal in signals:
        if (signal.codes == UNKNOWN).all():
            raise InputError(f"{option}: {signal.name!r} is empty, x or z on every row")
    return Signals(signals, len(signals[0]))


def _signal(parts: Sequence[Column]) -> Signal:
    if len(parts) > 1 and any(part.bus is not None for part in parts):
        parts = [_as_text(part) for part in parts]
    whole = parts[0]
    if len(parts) > 1:
        whole = replace(whole, cells=pl.concat([p.cells.cast(pl.String).alias("") for p in parts]))
    signal = whole.signal()
    if whole.bus is None and not signal.width:
        _refuse_stray_spellings(parts, whole.cells.cast(pl.String), signal.labels or ())
    return signal


def _as_text(column: Column) -> Column:
    signal = column.signal()
    texts = pl.Series([*map(signal.spell, range(len(signal.ones))), None], dtype=pl.String)
    return replace(column, cells=texts.gather(signal.codes), bus=None)


def _refuse_stray_spellings(
    parts: Sequence[Column], cells: pl.Series, values: Sequence[str]
) -> None:
    """`ack` now and then among `ACK` may be a slip or another symbol; only the user knows."""
    if len(set(map(_loosely, values))) == len(values):
        return
    usual: dict[str, tuple[str, int]] = {}
    for value, count in cells.drop_nulls().value_counts(sort=True).iter_rows():
        twin, most = usual.setdefault(_loosely(value), (value, count))
        if len(value) > 1 and count < most / 5:
            for part in parts:
                part.refuse(part.cells == value, f"is elsewhere spelled {twin!r}; spell it one way")


def _loosely(word: str) -> str:
    return fold(word).removesuffix(".")
