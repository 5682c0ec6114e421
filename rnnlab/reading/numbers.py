"""Cells as numbers, however their decimals and thousands are marked."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rnnlab.reading.table import Column

MISSING = ("nan", "-nan", "na", "n/a", "#n/a", "null", "none")
LARGEST = 1e30  # instruments write 9.9e37 for an overload
_TRUTH = {"true": "1", "false": "0"}


def to_numbers(column: Column) -> NDArray[np.float64]:
    """The column's numbers, NaN where a cell is empty; anything else is refused by its place."""
    numbers = column.cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > column.cells.null_count():
        text = column.cells.cast(pl.String).str.to_lowercase().str.replace("−", "-")
        text = text.replace(_TRUTH).replace(MISSING, None)
        numbers = _with_decimal_points(column, text).cast(pl.Float64, strict=False)
        column.refuse(numbers.is_null() & text.is_not_null(), "is not a number")
    overflow = numbers.fill_nan(0).abs() > LARGEST
    column.refuse(overflow, "is not a finite measurement; if it marks an overload, empty the cell")
    return numbers.to_numpy()


def _with_decimal_points(column: Column, text: pl.Series) -> pl.Series:
    """Decide on one decimal mark for the whole column: the one that all its cells allow."""
    text = text.str.replace_all(r"(\d)[\s'’](\d{3})", "$1$2")
    commas = text.str.contains(",", literal=True)
    if not commas.any():
        return text
    points = text.str.contains(".", literal=True)
    not_point = commas & ~text.str.contains(r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$")
    not_comma = points & ~text.str.contains(r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$")
    not_comma |= text.str.count_matches(",") > 1
    if not_point.any() and not_comma.any():
        rarer = min(not_point, not_comma, key=pl.Series.sum)
        column.refuse(rarer, "is not a number with the decimal mark of the other rows")
    if not_comma.any():
        return text.str.replace_all(",", "", literal=True)
    if not not_point.any() and column.separator != ";":
        column.refuse(commas, "may hold a decimal comma or a thousands mark; write a decimal point")
    return text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
