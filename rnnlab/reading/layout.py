"""Find a text table's separator, header and first row of data, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from rnnlab.reading.names import matching, named, split_names
from rnnlab.reading.numbers import MISSING

SEPARATORS = "\t;|, "  # in order of preference; a space stands for any run of blanks
SAMPLE_LINES = 400
_NUMBER = re.compile(r"[-+−]?([\d.,]*\d[\d.,]*)([eE][-+]?\d+)?")
_COMMENT = re.compile(r"^\s*(#|%|//)\s*")
_SIGROK_CHANNELS = re.compile(r"; Channels \(\d+/\d+\): (.*)")


@dataclass(frozen=True)
class Row:
    """One record that is not blank."""

    start: int  # its first line, from 0
    fields: list[str]

    @property
    def used(self) -> int:
        """The number of fields without the empty ones at the end."""
        return max(i for i, field in enumerate(self.fields) if field) + 1


@dataclass(frozen=True)
class Layout:
    """One way to read a file, and how well it fits."""

    separator: str
    header: Row | None
    names: list[str]
    start: int  # the line, from 0, where the data begin
    width: int  # fields in a usual row of data
    aligned: bool  # whether the header has as many fields as the data
    merit: tuple[float, ...]


def find_layout(lines: Sequence[str], wanted: Sequence[str]) -> Layout | None:
    """The layout that best fits `lines` and the column options `wanted`; None if they are blank.

    The header is the row that holds the names asked for and is as wide as the data. If only
    positions are asked for, it is the fullest row of words above the first row of numbers.
    """
    lines = _name_sigrok_channels(list(lines))
    separators = SEPARATORS
    if declared := re.fullmatch(r'"?sep=(.)"?', lines[0], re.IGNORECASE):  # Excel's convention
        separators, lines = declared[1], ["", *lines[1:]]
    splits = {separator: _split(lines, separator) for separator in separators}
    layouts = [_fit(separator, rows, wanted) for separator, rows in splits.items() if rows]
    if not all(splits.values()):  # nothing but separators
        return None
    return max(layouts, key=lambda layout: layout.merit)


def _name_sigrok_channels(lines: list[str]) -> list[str]:
    """sigrok names its channels in a comment; its header may say only `logic` for each."""
    channels = next(filter(None, map(_SIGROK_CHANNELS.match, lines[:10])), None)
    header = next((i for i, line in enumerate(lines) if not line.startswith(";")), None)
    if channels is None or header is None:
        return lines
    fields, names = lines[header].split(","), channels[1].split(", ")
    leading = fields[: -len(names)]
    if "logic" in fields:
        lines[header] = ",".join(leading + names)
    elif all(map(_is_value, fields)):
        header -= 1
        lines[header] = ",".join(["Time"] * len(leading) + names)
    return [""] * header + lines[header:]


def _split(lines: Sequence[str], separator: str) -> list[Row]:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, start = [], 0
    try:
        for record in reader:
            if any(fields := [field.strip() for field in record]):
                rows.append(Row(start, fields))
            start = reader.line_num
    except csv.Error:  # a field longer than any cell: the rows before it are the sample
        pass
    return rows


def _fit(separator: str, rows: list[Row], wanted: Sequence[str]) -> Layout:
    data = rows[len(rows) // 2 :][-50:]
    width, agreeing = Counter(len(row.fields) for row in data).most_common(1)[0]
    usual = Counter(row.used for row in data).most_common(1)[0][0]
    widest = max(len(row.fields) for row in rows if row.fields[0][:1].isdigit() or row in data)
    numeric = [i for i in range(width) if _is_numeric([row.fields[i : i + 1] for row in data])]

    def aligned(row: Row) -> bool:
        return len(row.fields) >= usual and row.used <= widest

    def words(row: Row) -> bool:
        cells = [row.fields[i] for i in numeric if i < len(row.fields)]
        return any(cells) and not any(_is_value(cell) for cell in cells if cell)

    def rank(row: Row) -> tuple[int, bool, int]:
        return _hits(row, wanted), aligned(row), sum(map(bool, row.fields))

    first = next((i for i, r in enumerate(rows) if aligned(r) and _holds_data(r, numeric)), 0)
    candidates = [_uncommented(row, width) for row in rows[: first + 1 if numeric else 30]]
    header: Row | None = max(candidates, key=rank)
    if header and not _hits(header, wanted):
        titles = [row for row in candidates[:first] if aligned(row)]
        header = max(titles, key=rank) if titles else _unmarked_header(rows[first:], numeric)
    body = [row for row in rows if row.start > header.start] if header else rows[first:]
    start = next((row.start for row in body if not words(row) and not _is_rule(row)), len(rows))

    labels = header.fields[: header.used] if header else []
    names = [label or str(i) for i, label in enumerate(labels)]
    names += [str(i) for i in range(len(names), usual if header else max(row.used for row in data))]
    merit = (
        _hits(header, wanted) if header else 0,
        header is None or aligned(header),
        fmean(_is_value(field) for row in data for field in row.fields if field),
        width > 1 and agreeing >= 0.8 * len(data),
    )
    start = start if body and start >= body[0].start else rows[-1].start + 1
    return Layout(separator, header, names, start, width, bool(merit[1]), merit)


def _is_value(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field)) or field.lower() in (*MISSING, "x", "z")


def _is_numeric(cells: list[list[str]]) -> bool:
    filled = [cell[0] for cell in cells if cell and cell[0]]
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) > 0.8 * len(filled)


def _holds_data(row: Row, numeric: list[int]) -> bool:
    cells = [row.fields[i] for i in numeric if i < len(row.fields) and row.fields[i]]
    is_comment = _COMMENT.match(row.fields[0])
    return not is_comment and all(map(_is_value, cells)) and any(map(_NUMBER.fullmatch, cells))


def _is_rule(row: Row) -> bool:
    return all(re.fullmatch(r"([-=_]{3,})?", field) for field in row.fields)


def _uncommented(row: Row, width: int) -> Row:
    """NumPy writes its header as a comment, `# u y`; but `#` alone may name a column."""
    first = _COMMENT.sub("", row.fields[0])
    if first:
        return Row(row.start, [first, *row.fields[1:]])
    return Row(row.start, row.fields[1:]) if row.fields[0] and row.used > width else row


def _hits(row: Row, wanted: Sequence[str]) -> int:
    """How many of the names and patterns asked for the row holds."""
    labels = [field for field in row.fields if field and not _NUMBER.fullmatch(field)]
    items = [item for text in wanted for item in split_names(text, labels)]
    return sum(bool(named(item, labels) or matching(item, labels)) for item in items)


def _unmarked_header(rows: list[Row], numeric: list[int]) -> Row | None:
    """The first row, if it is `0,1,2` above decimals, or words that never come again."""
    first, *rest = rows
    if not numeric:
        repeats = (a == b for row in rest for a, b in zip(first.fields, row.fields, strict=False))
        return None if any(repeats) else first
    counts = first.fields == [str(i) for i in range(len(first.fields))]
    return first if counts and not any(f.isdigit() for r in rest for f in r.fields) else None
