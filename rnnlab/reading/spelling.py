"""Columns as signals, spelled as they were recorded."""

from collections.abc import Sequence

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
    cells = pl.concat([part.cells.cast(pl.String).alias("") for part in parts])
    values = cells.drop_nulls().unique().sort()
    if values.str.contains("\ufffd").any():
        raise InputError(f"{parts[0].source} is not UTF-8 or UTF-16 text; save it as UTF-8")
    _refuse_stray_spellings(parts, cells, values)
    codes = cells.cast(pl.Enum(values)).to_physical().cast(pl.Int32).fill_null(UNKNOWN).to_numpy()
    is_bus = parts[0].unit == "time" and len(values) and values.str.contains("^[01xzu]+$").all()
    return (Signal.from_words if is_bus else Signal.from_texts)(parts[0].name, codes, list(values))


def _refuse_stray_spellings(parts: Sequence[Column], cells: pl.Series, values: pl.Series) -> None:
    """`ack` now and then among `ACK` may be a slip or another symbol; only the user knows."""
    if len(set(map(fold, values))) == len(values):
        return
    usual: dict[str, tuple[str, int]] = {}
    for value, count in cells.drop_nulls().value_counts(sort=True).iter_rows():
        twin, most = usual.setdefault(fold(value), (value, count))
        if len(value) > 1 and count < most / 5:
            for part in parts:
                part.refuse(part.cells == value, f"is elsewhere spelled {twin!r}; spell it one way")
