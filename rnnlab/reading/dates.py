"""Dates and times of day, in the spellings of loggers, historians and spreadsheets."""

import re
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

DAY = 86_400
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_ORDERS = {"year first": (0, 1, 2), "day first": (2, 1, 0), "month first": (2, 0, 1)}
_COMPACT = r"^((?:19|20)\d\d)([01]\d)([0-3]\d)"
_REWRITES = {
    _COMPACT + r"[T_ -]?(\d\d):?(\d\d):?(\d\d)?": "$1-$2-$3 $4:$5:$6",
    _COMPACT + "$": "$1-$2-$3",
    r"^(\d{4}-\d\d)$": "$1-01",
    r"(\d)[T_ ](\d\d?)[-.](\d\d)[-.](\d\d)\b": "$1 $2:$3:$4",
}
_CLOCK = (
    r"(?i)^(?<before>.*?)T?(?<hour>\d+):(?<minute>\d\d(?:[.,]\d+)?)"
    r"(?::(?<second>\d\d(?:[.,:]\d+)?)?)?\s*(?<half>[ap])?(?:\.?m\.?)?"
    r"\s*(?:(?:utc|gmt)?(?<zone>[-+]\d\d)(?::?\d\d)?$)?(?<after>.*)$"
)


def has_clock(text: str) -> bool:
    return bool(re.search(r"\d:\d\d", text))


def is_calendar(text: str) -> bool:
    """Whether a cell may be a date or a time of day."""
    shapes = rf"^\d{{4}}-\d\d$|\d[-/.年]\d+[-/.月]\d|{_COMPACT}([T_ -]?\d{{4}}(\d\d)?(\.\d+)?Z?)?$"
    return has_clock(text) or bool(re.search(shapes, text) or _month(text))


def to_seconds(text: pl.Series) -> tuple[NDArray[np.float64], date | None, str]:
    """Each cell in seconds from the first one's midnight; that day; and a note, if it is unsure.

    Where `03/05/2024` can be read both ways, the order that spans the least time is taken.

    Raises:
        ValueError: If the cells are no dates or times.
    """
    first = str(text.drop_nulls().first())
    for pattern, rewritten in _REWRITES.items():
        if re.search(pattern, first):
            text = text.str.replace(pattern, rewritten)
    parts = text.str.extract_groups(_CLOCK).struct.unnest()
    hour, minute, second, zone = (
        parts[key].str.replace("[,:]", ".").cast(pl.Float64).fill_null(0).to_numpy()
        for key in ("hour", "minute", "second", "zone")
    )
    if parts["half"].null_count() < len(text) / 2:
        hour = hour % 12 + 12 * parts["half"].is_in(["p", "P"]).fill_null(False).to_numpy()
    seconds = np.where(text.is_null(), np.nan, 3600 * (hour - zone) + 60 * minute + second)
    days = (parts["before"] + " " + parts["after"]).fill_null(text).str.strip_chars()
    spellings = days.drop_nulls().unique(maintain_order=True)
    if not spellings.str.contains(r"\d").any():
        if parts["hour"].null_count() > text.null_count():
            raise ValueError("no time of day")
        in_minutes = parts["second"].is_null().all() and (hour.max() >= 24 or (minute % 1).any())
        # A clock with no date starts again: each day, each half day, or each hour.
        period = 3600 if in_minutes else DAY / 2 if 1 <= hour.min() <= hour.max() <= 12 else DAY
        seconds /= 60 if in_minutes else 1
        wraps = np.diff(seconds, prepend=seconds[0]) < -0.5 * period
        return seconds + period * np.cumsum(wraps), None, ""
    readings = _readings(spellings.to_list())
    order = min(readings, key=lambda order: np.ptp(readings[order]))
    numbers, start = readings[order], readings[order][0]
    rivals = [other for other in readings if other != "year first" and readings[other] != numbers]
    unsure = "." not in spellings[0] and any(np.ptp(readings[r]) == np.ptp(numbers) for r in rivals)
    seconds += DAY * (days.replace_strict(spellings, numbers, default=None) - start).to_numpy()
    is_dated = order in _ORDERS and not unsure
    note = "its dates may be day first or month first, so times count from its first day"
    return seconds, date.fromordinal(start) if is_dated else None, note if unsure else ""


def _readings(spellings: list[str]) -> dict[str, list[int]]:
    """The number of each day, under every order of year, month and day that fits them all."""
    fields = [re.findall(r"\d+", spelling) for spelling in spellings]
    if all(months := [_month(spelling) for spelling in spellings]):
        if all(len(numbers) == 1 for numbers in fields):  # as in syslog; 2000 is a leap year
            days = (date(2000, m, int(day)) for m, (day,) in zip(months, fields, strict=True))
            return {"no year": [day.toordinal() for day in days]}
        fields = [[a, str(month), b] for month, (a, b) in zip(months, fields, strict=True)]
    elif all(len(numbers) == 1 for numbers in fields) and re.search(r"d|\.$", spellings[0]):
        return {"elapsed": [int(numbers[0]) for numbers in fields]}  # 2 days 03:00:00
    readings = {}
    for order in ("day first", "month first", "year first"):
        if order == "month first" and all(months):
            continue
        try:
            readings[order] = [_day(numbers, _ORDERS[order]) for numbers in fields]
        except (ValueError, OverflowError):
            continue
    if not readings:
        raise ValueError("no dates")
    return readings


def _day(fields: list[str], order: tuple[int, ...]) -> int:
    if len(fields) != 3 or len(fields[order[0]]) not in (2, 4):
        raise ValueError("no date")
    year, month, day = (int(fields[i]) for i in order)
    return date(year if year > 99 else 2000 + year, month, day).toordinal()


def _month(text: str) -> int:
    """The number of the month that `text` names beside a number, or 0."""
    words = re.findall(r"[a-z]{3,}", text.lower()) if re.search(r"\d", text) else []
    return next((_MONTHS.index(word[:3]) + 1 for word in words if word[:3] in _MONTHS), 0)
