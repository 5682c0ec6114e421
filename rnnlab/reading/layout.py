"""Find a text table's separator, header and first row of data, from its first lines."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile, zip_longest
from statistics import mode

from rnnlab.reading.names import count_found
from rnnlab.reading.table import MISSING

SEPARATORS = "\t;|, "  # in order of preference; a space stands for any run of blanks
SAMPLE_LINES = 400
_NUMBER = re.compile(r"[-+−]?([\d.,]*\d[\d.,]*)([eE][-+]?\d+)?")
_TIME = re.compile(r"\d+(:\d\d|[-/.]\w+[-/.]\d).*")
_COMMENT = re.compile(r"^\s*(#|%|//)\s*")
_SIGROK_CHANNELS = re.compile(r"; Channels \(\d+/\d+\): (.*)")


@dataclass(frozen=True)
class Row:
    """One record that is not blank."""

    line: int  # its first, from 0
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
    units: list[str]  # the first row between the header and the data
    start: int  # the line, from 0, where the data begin
    width: int  # fields in a usual row of data
    aligned: bool  # whether the header has as many fields as the data
    merit: tuple[int, ...]


def find_layout(lines: Sequence[str], wanted: Sequence[str], symbols: bool) -> Layout | None:
    """The layout that best fits `lines` and the column options `wanted`; None if they are blank.

    The header is the row that holds the names asked for. If only positions are asked for, it is
    the fullest row above the first that is plainly data. With `symbols`, words may be data.
    """
    lines, separators = _name_sigrok_channels(list(lines)), SEPARATORS
    if declared := re.fullmatch(r'"?sep=(.)"?', lines[0], re.IGNORECASE):  # Excel's convention
        separators, lines = declared[1], ["", *lines[1:]]
    splits = {separator: _split(lines, separator) for separator in separators}
    if not all(splits.values()):  # nothing but separators
        return None
    layouts = [_fit(separator, rows, lines, wanted, symbols) for separator, rows in splits.items()]
    return max(layouts, key=lambda layout: layout.merit)


def _name_sigrok_channels(lines: list[str]) -> list[str]:
    """sigrok names its channels in a comment. A time may precede them, and a trigger follow."""
    channels = next(filter(None, map(_SIGROK_CHANNELS.match, lines[:10])), None)
    top = next((i for i, line in enumerate(lines) if not line.startswith(";")), None)
    if channels is None or top is None:
        return lines
    separator = max(",;\t", key=lines[top].count)
    fields, names = lines[top].split(separator), channels[1].split(", ")
    timed = len(fields) > len(names) + (fields[-1] == "Trigger")
    if all(map(_is_value, fields)):  # no header
        timed &= len({line.partition(separator)[0] for line in lines[top:] if line}) > 2
        fields, top = ["Time", *["Trigger"] * (len(fields) - 1)], top - 1
    fields[timed : timed + len(names)] = names
    return [""] * top + [separator.join(fields), *lines[top + 1 :]]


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


def _fit(
    separator: str, rows: list[Row], lines: list[str], wanted: Sequence[str], symbols: bool
) -> Layout:
    data = _Sample(rows, separator, symbols)
    header, body = _find_header(rows, data, wanted)
    if header and len(header.fields) == data.width - 1 and _has_row_names(body, lines):
        header = Row(header.line, ["", *header.fields])
    skipped = list(takewhile(data.excludes, body))
    start = body[len(skipped)].line if len(skipped) < len(body) else rows[-1].line + 1
    units = skipped[0].fields if skipped and "---" not in "".join(skipped[0].fields) else []

    labels = header.fields[: header.used] if header else []
    count = max(len(labels), data.used) if header else max(row.used for row in data.rows)
    names = [label or str(i) for i, label in zip_longest(range(count), labels)]

    # A separator is judged by the columns that it finds, and only then by how regular it looks.
    # Blanks also stand inside cells, so they need numbers or a header to speak for them.
    positions = [int(item) for text in wanted for item in text.split(",") if item.isdecimal()]
    found = count_found(wanted, labels) + (max(positions, default=0) < count)
    aligned = header is None or data.aligns(header)
    agreeing = sum(len(row.fields) == data.width for row in rows)
    plain = all(_is_value(cell) and ":" not in cell for cells in data.columns for cell in cells)
    splits = agreeing >= 0.4 * len(rows) and (separator != " " or header is not None)
    merit = found, aligned, data.width > 1 and plain, data.width > 1 and splits, agreeing
    return Layout(separator, header, names, units, start, data.width, aligned, merit)


class _Sample:
    """Rows from far enough down to be data, and what they say about the rows above them."""

    def __init__(self, rows: list[Row], separator: str, symbols: bool) -> None:
        self.top, self.separator, self.symbols = rows[:35], separator, symbols
        self.rows = rows = rows[len(rows) // 2 :][-50:]
        self.width = mode(len(row.fields) for row in rows)
        self.used = mode(row.used for row in rows)
        cells = zip_longest(*(row.fields[: self.width] for row in rows))
        self.columns = [list(filter(None, column)) for column in cells]
        self.numeric = [sum(map(_is_value, c)) > 0.8 * len(c) for c in self.columns]

    def aligns(self, header: Row) -> bool:
        """Whether `header` names every column. More names may be one with a comma or a blank."""
        below = [row for row in self.top if row.line > header.line and self.separator == ","]
        widest = max(len(row.fields) for row in [*below[:3], *self.rows])
        fits = header.used <= widest or (self.separator not in ", " and self.width > 1)
        return len(header.fields) >= self.used and fits

    def includes(self, row: Row) -> bool:
        """Whether a row is plainly data: it has numbers where they belong, or words that recur."""
        if len(row.fields) < self.used or _COMMENT.match(row.fields[0]):
            return False
        cells = [cell for cell, n in zip(row.fields, self.numeric, strict=False) if n and cell]
        if all(map(_is_value, cells)) and any(re.search(r"\d", cell) for cell in cells):
            return True
        others = (other.fields for other in self.rows if other.fields != row.fields)
        pairs = (zip(row.fields, other, self.numeric, strict=False) for other in others)
        return self.symbols and any(a and a == b and not n for each in pairs for a, b, n in each)

    def excludes(self, row: Row) -> bool:
        """Whether a row cannot be data: it is a rule, or has words where only numbers fit.

        Among symbols a word may be an answer, such as `timeout`. There the row must also break a
        column that counts up, as a time does, or all its words must stand above bits.
        """
        if all(re.fullmatch(r"([-=_]{3,}|\[\D*\])?", field) for field in row.fields):
            return any(self.numeric) or "---" in row.fields[0]
        cells = list(zip(row.fields, self.columns, self.numeric, strict=False))
        if not any(self.numeric) or any(n and _is_value(cell) for cell, _, n in cells):
            return False
        above_bits = all({*column} <= {"0", "1"} for cell, column, _ in cells if cell)
        return not self.symbols or above_bits or any(map(_counts_up, self.columns))


def _find_header(
    rows: list[Row], data: _Sample, wanted: Sequence[str]
) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and the rows below it."""

    def rank(row: Row) -> tuple[int, bool, int]:
        return count_found(wanted, row.fields), data.aligns(row), sum(map(bool, row.fields))

    first = next((i for i, row in enumerate(rows) if data.includes(row)), min(len(rows) - 1, 30))
    above = [_uncommented(row, data.width) for row in rows[: first + 1]]
    header: Row | None = max(above, key=rank)
    if header and not count_found(wanted, header.fields):
        # pandas names columns 0, 1, 2, which only decimals below can give away.
        numbered = rows[first].fields == [*map(str, range(data.width))]
        first += numbered and not any(f.isdigit() for r in rows[first + 1 :] for f in r.fields)
        header = max(filter(data.aligns, above[:first]), key=rank, default=None)
        if header and data.symbols and [row.fields for row in rows].count(header.fields) > 2:
            return None, [row for row in rows if row.line >= header.line]  # it recurs: it is data
    return header, [row for row in rows if row.line > header.line] if header else rows[first:]


def _is_value(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field) or _TIME.fullmatch(field)) or (
        field.lower() in (*MISSING, "x", "z")
    )


def _counts_up(column: list[str]) -> bool:
    if len({*column}) < max(len(column), 3):
        return False
    try:
        return all(a < b for a, b in pairwise(float(cell.replace(",", ".")) for cell in column))
    except ValueError:
        return all(map(_TIME.fullmatch, column))


def _has_row_names(body: list[Row], lines: list[str]) -> bool:
    """R quotes a name before each row, and gives that column no cell in the header."""
    quoted = all(lines[row.line].startswith('"') for row in body)
    return quoted and all(a.fields[0] != b.fields[0] for a, b in pairwise(body))


def _uncommented(row: Row, width: int) -> Row:
    """NumPy writes its header as a comment, `# u y`; but `#` alone may name a column."""
    first = _COMMENT.sub("", row.fields[0])
    if first:
        return Row(row.line, [first, *row.fields[1:]])
    return Row(row.line, row.fields[1:]) if row.fields[0] and row.used > width else row
