"""Users' recordings, whatever their format, as named columns."""

from collections.abc import Sequence
from pathlib import Path

from rnnlab.errors import InputError
from rnnlab.reading.table import Table
from rnnlab.text import check_file, read_text

_NEEDS_EXPORT = {".sal", ".dsl", ".zip", ".gz", ".pkl", ".npy", ".h5", ".tdms"}


def open_table(path: Path, wanted: Sequence[str], *, symbols: bool) -> Table:
    """Open a recording by its suffix.

    Args:
        path: The file.
        wanted: The column options, whose names help to find the header of a table of text.
        symbols: Whether words can be data, as in a capture, or only numbers, as in a plant log.

    Raises:
        InputError: If the file cannot be read as the format that its name gives.
    """
    from rnnlab.reading import abbadingo, arrays, delimited, sigrok, waveform, workbook

    suffix = check_file(path).suffix.lower()
    if suffix in _NEEDS_EXPORT:
        raise InputError(f"{path}: {suffix} files are not read; export CSV, VCD, .mat or .npz")
    if suffix in (".vcd", ".fst"):
        return waveform.WaveformTable(path)
    if suffix == ".sr":
        return sigrok.SessionTable(path)
    if suffix in (".mat", ".npz", ".parquet"):
        return arrays.read_arrays(path)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return delimited.DelimitedTable(path, workbook.as_csv(path, wanted), wanted, symbols)
    # A stray byte in a unit or a remark is harmless; where it matters, it is refused later.
    text = read_text(path, errors="replace").encode()
    if symbols and abbadingo.is_abbadingo(text):
        return abbadingo.read_abbadingo(path, text)
    return delimited.DelimitedTable(path, text, wanted, symbols)
