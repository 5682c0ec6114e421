"""Join columns into symbols, spelled as they were recorded."""

from collections.abc import Sequence

import polars as pl

from rnnlab.errors import InputError
from rnnlab.reading.names import fold
from rnnlab.reading.table import Column
from rnnlab.symbols import MAX_SYMBOLS, UNKNOWN, Symbols

_LOGIC = r"(?i)^[01xzu]+$"


def to_symbols(files: Sequence[Sequence[Column]], option: str) -> Symbols:
    """One symbol for each row of each file's columns, or none where any of them is unknown.

    Columns of bits join to one word, as in `01`; other columns join with commas.
    """
    if len({len(columns) for columns in files}) > 1:
        raise InputError(f"{option}= matches more columns in some files than in others")
    names = tuple(column.name for column in files[0])
    cells, are_bits = zip(*(_known(same, option) for same in zip(*files, strict=True)), strict=True)
    joined = pl.select(pl.concat_str(cells, separator="" if all(are_bits) else ",")).to_series()
    alphabet = joined.drop_nulls().unique().sort()
    if len(alphabet) > MAX_SYMBOLS:
        raise InputError(
            f"the {option} {', '.join(names)} take {len(alphabet):,} values together, over the"
            f" limit of {MAX_SYMBOLS:,} symbols; choose fewer columns"
        )
    if alphabet.is_empty():
        raise InputError(f"the {option} {', '.join(names)} are empty, x or z on every row")
    codes = joined.cast(pl.Enum(alphabet)).to_physical().cast(pl.Int32).fill_null(UNKNOWN)
    return Symbols(codes.to_numpy(writable=True), tuple(alphabet), names)


def _known(parts: Sequence[Column], option: str) -> tuple[pl.Series, bool]:
    """One column through all files, null where unknown, and whether it holds words of bits."""
    cells = pl.concat([part.cells.cast(pl.String).alias("") for part in parts])
    values = cells.drop_nulls().unique()
    if len(values) > MAX_SYMBOLS:
        raise InputError(
            f"{option}: column {parts[0].name!r} takes {len(values):,} values, over the limit of"
            f" {MAX_SYMBOLS:,} symbols; is it a timestamp, a counter or an analogue signal?"
        )
    if values.str.contains("\ufffd").any():
        raise InputError(f"{parts[0].source} is not UTF-8 or UTF-16 text; save it as UTF-8")
    _refuse_stray_spellings(parts, cells, values)
    bits = values.filter(values.str.contains(r"^[01]+$"))
    # Among other words, x and z are symbols like any other.
    is_logic = (len(bits) or parts[0].unit == "time") and values.str.contains(_LOGIC).all()
    if is_logic and len(bits) < len(values):
        cells = cells.replace_strict(bits, bits, default=None, return_dtype=pl.String)
    return cells, bool(is_logic) and bits.str.len_bytes().n_unique() == 1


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
