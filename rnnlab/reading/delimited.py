"""Tables of text: CSV, TSV, and columns set apart by blanks."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rnnlab.errors import InputError
from rnnlab.reading.layout import SAMPLE_LINES, Layout, find_layout
from rnnlab.reading.table import HEAD, Column, Table, check_length
from rnnlab.text import from_cell

_QUOTE, _NEWLINE = b'"\n'
_TOTALS = re.compile(rb'\n\W*((grand )?totals?|summe|average|mean)[":,;| \t]+[-\d].*[\s,;]*$', re.I)


class DelimitedTable(Table):
    """Cells stay text until a reader asks for numbers, so that `01` stays `01`."""

    def __init__(self, source: Path, text: bytes, wanted: Sequence[str], symbols: bool) -> None:
        self.source = source
        layout, body = _split_off_header(source, text, wanted, symbols)
        self.names = [from_cell(name) for name in layout.names]
        self._units = dict(enumerate(layout.units))
        self._header = layout.header
        self._separator = layout.separator
        self._body = _single_spaced(body) if layout.separator == " " else body
        lines, fields, filled = _scan(self._body, layout.separator)
        lines += layout.start + 1
        self._filled, self._lines = filled, lines[filled]
        self._width = max(int(fields.max(initial=0, where=filled)), len(self.names))
        if self._body.count(b'"') % 2:
            raise InputError(f"{source}, after line {lines.max(initial=1)}: a quote is not closed")
        check_length(source, len(self._lines))
        self._check_widths(fields[filled], layout.width)
        if (total := _TOTALS.search(self._body[-4096:])) and self._body.count(total[1]) == 1:
            raise InputError(
                f"{source}, line {self._lines[-1]}: {total[1].decode()!r} is not a sample;"
                " delete that line"
            )

    def load(self, columns: Sequence[int]) -> list[Column]:
        loaded = self._columns(columns, len(self._lines))
        if self._header and len({*columns}) > 1:
            echo = pl.select(pl.all_horizontal(c.cells == c.name for c in loaded)).to_series()
            if all((c.cells == c.name).sum() == echo.sum() for c in loaded):  # else they are data
                loaded[0].refuse(echo, "repeats the header; give each recording a file of its own")
        return loaded

    def heads(self, columns: Sequence[int]) -> list[Column]:
        return self._columns(columns, min(HEAD, len(self._lines))) if columns else []

    def _columns(self, columns: Sequence[int], rows: int) -> list[Column]:
        cells, lines = self._parse(columns, rows), self._lines[:rows]
        blank = Column(self.source, "", pl.Series(), lines, "line", separator=self._separator)
        return [
            replace(blank, name=self.names[i], cells=cells[i], unit=self._units.get(i, ""))
            for i in columns
        ]

    def _parse(self, columns: Sequence[int], rows: int) -> dict[int, pl.Series]:
        records = len(self._filled) if rows == len(self._lines) else self._filled.nonzero()[0][rows]
        filled = self._filled[:records]
        scan = pl.scan_csv(
            self._body,
            has_header=False,
            separator=self._separator,
            schema={str(i): pl.String for i in range(self._width)},
            missing_columns="insert",
            truncate_ragged_lines=True,
            n_rows=None if rows == len(self._lines) else int(records),
        )
        padded = any(mark in self._body for mark in set(b' \t"\xa0') - {ord(self._separator)})
        cells = [pl.col(str(i)) for i in dict.fromkeys(columns)]
        try:
            frame = scan.select(map(_unpadded, cells) if padded else cells).collect()
            frame = frame if filled.all() else frame.filter(filled)
        except pl.exceptions.PolarsError:
            frame = pl.DataFrame()
        if len(frame) != rows:
            raise InputError(f"{self.source} has quotes inside cells; quote whole cells only")
        return {int(series.name): series for series in frame}

    def _check_widths(self, fields: NDArray[np.int64], usual: int) -> None:
        """A lost or extra separator moves cells to other columns, so it is never let pass."""
        wrong = fields < min(usual, len(self.names))
        for extra in range(len(self.names), min(self._width, len(self.names) + 8)):
            if (longer := fields > max(usual, extra)).any():
                wrong |= longer & self._parse([extra], len(fields))[extra].is_not_null().to_numpy()
        if wrong.any():
            row = wrong.argmax()
            raise InputError(
                f"{self.source}, line {self._lines[row]}: {fields[row]} fields, but the table has"
                f" {len(self.names)} columns; mend or delete that line"
            )


def _split_off_header(
    source: Path, text: bytes, wanted: Sequence[str], symbols: bool
) -> tuple[Layout, bytes]:
    if b"\0" in text[:4096]:
        raise InputError(f"{source} is not a table of text, nor named as another format is")
    head = re.match(rb"(\n*[^\n]*){0,%d}" % SAMPLE_LINES, text)
    lines = head[0].split(b"\n") if head else []
    layout = find_layout([line.decode() for line in lines], wanted, symbols)
    if layout is None:
        raise InputError(f"{source} is empty")
    if layout.header and not layout.aligned:
        raise InputError(
            f"{source}, line {layout.header.line + 1}: the header has {layout.header.used} fields"
            f" but the data have {layout.width}; name every column, that of row names too, and"
            " use semicolons between numbers that have decimal commas"
        )
    body = text[sum(len(line) + 1 for line in lines[: layout.start]) :]
    return layout, body if body.endswith(b"\n") else body + b"\n"


def _single_spaced(body: bytes) -> bytes:
    text = pl.Series([body.decode()]).str.replace_all(r"[ \t]+", " ")
    return text.str.replace_all(r"(?m)^ | $", "").item().encode()


def _scan(
    body: bytes, separator: str
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
    """For each record: its line from 0, its number of fields, and whether it holds data."""
    data = np.frombuffer(body, np.uint8)
    newlines, separators = np.flatnonzero(data == _NEWLINE), np.flatnonzero(data == ord(separator))
    lines = np.arange(len(newlines))
    if _QUOTE in body:
        quoted = np.logical_xor.accumulate(data == _QUOTE)
        lines, separators = lines[~quoted[newlines]], separators[~quoted[separators]]
    ends = newlines[lines]
    starts = np.append(0, ends + 1)[:-1]
    fields = np.diff(np.searchsorted(separators, ends), prepend=0) + 1
    ink = (data > ord(" ")) & (data != ord(separator)) & (data != _QUOTE)
    remark = (data[starts] == ord("#")) & (fields == 1) & (fields.max(initial=0) > 1)
    return lines, fields, np.logical_or.reduceat(ink, starts) & ~remark


def _unpadded(cell: pl.Expr) -> pl.Expr:
    """Polars keeps the padding of a cell, and the quotes that follow padding."""
    bare = cell.str.strip_chars()
    quoted = bare.str.starts_with('"') & cell.str.starts_with(" ")
    return pl.when(quoted).then(bare.str.strip_chars('"')).otherwise(bare).replace("", None)
