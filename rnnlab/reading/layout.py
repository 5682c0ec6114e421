"""Find a text table's separator, header and first row of data, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile, zip_longest

from rnnlab.reading.names import count_found
from rnnlab.reading.numbers import MISSING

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
    fields, names = lines[top].split(","), channels[1].split(", ")
    timed = len(fields) > len(names) + (fields[-1] == "Trigger")
    if all(map(_is_value, fields)):  # no header
        timed &= len({line.partition(",")[0] for line in lines[top:] if line}) > 2
        fields, top = ["Time", *["Trigger"] * (len(fields) - 1)], top - 1
    fields[timed : timed + len(names)] = names
    return [""] * top + [",".join(fields), *lines[top + 1 :]]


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
    data = rows[len(rows) // 2 :]
    width = Counter(len(row.fields) for row in data).most_common(1)[0][0]
    usual = Counter(row.used for row in data).most_common(1)[0][0]
    columns = [[row.fields[i] for row in data if any(row.fields[i : i + 1])] for i in range(width)]
    numeric = [sum(map(_is_value, cells)) > 0.8 * len(cells) for cells in columns]

    def is_data(row: Row) -> bool:
        """It has values where the table has numbers, or repeats a word of the rows below."""
        cells = [cell for cell, n in zip(row.fields, numeric, strict=False) if n and cell]
        others = [other.fields for other in data if other.fields != row.fields]
        words = [(i, c) for i, c in enumerate(row.fields[:width]) if c and not numeric[i]]
        return (
            len(row.fields) >= usual
            and not _COMMENT.match(row.fields[0])
            and (
                (all(map(_is_value, cells)) and any(re.search(r"\d", cell) for cell in cells))
                or (symbols and any(o[i : i + 1] == [c] for i, c in words for o in others))
                or (symbols and row.fields in [other.fields for other in rows[1:3] if other != row])
            )
        )

    def is_aligned(row: Row) -> bool:
        below = [other for other in rows if other.line > row.line and separator != " "]
        return len(row.fields) >= usual and row.used <= max(len(r.fields) for r in below + data)

    def rank(row: Row) -> tuple[int, bool, int]:
        return count_found(wanted, row.fields), is_aligned(row), sum(map(bool, row.fields))

    first = next((i for i, row in enumerate(rows) if is_data(row)), min(len(rows) - 1, 30))
    above = [_uncommented(row, width) for row in rows[: first + 1]]
    header: Row | None = max(above, key=rank)
    if header and not (found := count_found(wanted, header.fields)):
        counts = rows[first].fields == [*map(str, range(width))]  # pandas' names, above decimals
        first += counts and not any(f.isdigit() for row in rows[first + 1 :] for f in row.fields)
        header = max(filter(is_aligned, above[:first]), key=rank, default=None)
    body = [row for row in rows if row.line > header.line] if header else rows[first:]
    if header and len(header.fields) == width - 1 and _has_row_names(body, lines):
        header = Row(header.line, ["", *header.fields])
    skipped = list(takewhile(lambda row: _is_no_data(row, columns, numeric, symbols), body))

    labels = header.fields[: header.used] if header else []
    names = [label or str(i) for i, label in enumerate(labels)]
    names += map(str, range(len(names), usual if header else max(row.used for row in data)))
    aligned = header is None or is_aligned(header)
    agreeing = sum(len(row.fields) == width for row in rows)
    plain = all(_is_value(cell) and ":" not in cell for cells in columns for cell in cells)
    positions = [int(item) for text in wanted for item in text.split(",") if item.isdecimal()]
    found += max(positions, default=0) < len(names)
    splits = width > 1 and agreeing >= 0.4 * len(rows) and (separator != " " or header is not None)
    merit = found, aligned, plain and width > 1, splits, agreeing
    start = body[len(skipped)].line if len(skipped) < len(body) else rows[-1].line + 1
    units = skipped[0].fields if skipped and not _is_rule(skipped[0]) else []
    return Layout(separator, header, names, units, start, width, aligned, merit)


def _is_value(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field) or _TIME.fullmatch(field)) or (
        field.lower() in (*MISSING, "x", "z")
    )


def _is_no_data(row: Row, columns: list[list[str]], numeric: list[bool], symbols: bool) -> bool:
    """Whether a row under the header cannot be data: a rule, or words where only numbers fit.

    Among symbols a word may be an answer such as `timeout`. There it must stand in a column that
    never repeats a value, as a time does, or all of the row's words must stand above bits.
    """
    cells = list(zip_longest(row.fields[: len(columns)], columns, numeric, fillvalue=""))
    if any(_is_value(cell) for cell, _, is_numeric in cells if is_numeric) or not any(numeric):
        return _is_rule(row)
    counts = any(n and len(set(column)) == len(column) > 1 for _, column, n in cells)
    above_bits = all({*column} <= {"0", "1"} for cell, column, _ in cells if cell)
    return not symbols or counts or above_bits or _is_rule(row)


def _is_rule(row: Row) -> bool:
    return all(re.fullmatch(r"([-=_]{3,}|\[.*\])?", field) for field in row.fields)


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
