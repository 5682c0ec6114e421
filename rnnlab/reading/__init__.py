"""Users' recordings, whatever their format, as named columns."""

from collections.abc import Sequence
from pathlib import Path

from rnnlab.errors import InputError
from rnnlab.reading.table import Table
from rnnlab.text import check_file

_NEEDS_EXPORT = {".xlsx", ".xls", ".ods", ".sr", ".sal", ".zip", ".gz", ".parquet", ".pkl", ".npy"}


def open_table(path: Path, wanted: Sequence[str]) -> Table:
    """Open a recording. The column options in `wanted` help to find a text file's header."""
    suffix = check_file(path).suffix.lower()
    if suffix in _NEEDS_EXPORT:
        raise InputError(f"{path}: {suffix} files are not read; export CSV, VCD, .mat or .npz")
    if suffix in (".vcd", ".fst"):
        from rnnlab.reading.waveform import WaveformTable

        return WaveformTable(path)
    if suffix in (".mat", ".npz"):
        from rnnlab.reading.arrays import ArrayTable

        return ArrayTable(path)
    from rnnlab.reading.delimited import DelimitedTable

    return DelimitedTable(path, wanted)
