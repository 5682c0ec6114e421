"""Arrays stored by MATLAB or NumPy, as a table. A matrix `u` gives `u[0]`, `u[1]`, and so on."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rnnlab.errors import InputError
from rnnlab.reading.table import Column, UnequalLengths, check_length


class ArrayTable:
    """Time runs along the longer axis of each array. Scalars are not columns."""

    def __init__(self, source: Path) -> None:
        self.source = source
        try:
            found = dict(_vectors(_read(source), ""))
        except Exception as error:  # a damaged archive fails in many ways, all the file's fault
            reason = "save it with -v7" if "7.3" in str(error) else str(error).partition(". ")[0]
            raise InputError(f"{source} cannot be read as plain arrays: {reason}") from None
        self.names: Sequence[str] = list(found)
        self._vectors = list(found.values())
        check_length(source, max(map(len, self._vectors), default=0))

    def load(self, columns: Sequence[int]) -> list[Column]:
        lengths = {self.names[i]: len(self._vectors[i]) for i in columns}
        if len(set(lengths.values())) > 1:
            raise UnequalLengths(f"{self.source}: the columns differ in length: {lengths}")
        rows = np.arange(max(lengths.values()))
        return [
            Column(self.source, self.names[i], _cells(self._vectors[i]), rows, "row")
            for i in columns
        ]


def _read(source: Path) -> Mapping[str, Any]:
    if source.suffix.lower() == ".mat":
        from scipy.io import loadmat

        return loadmat(source, simplify_cells=True)
    with np.load(source, allow_pickle=False) as archive:
        return dict(archive)


def _vectors(variables: Mapping[str, Any], scope: str) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, value in variables.items():
        if isinstance(value, Mapping):
            yield from _vectors(value, f"{scope}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
            array = value.squeeze()
            if array.ndim == 1:
                yield scope + name, array
            elif array.ndim == 2:
                for i, vector in enumerate(array.T if len(array) >= len(array.T) else array):
                    yield f"{scope}{name}[{i}]", vector


def _cells(vector: NDArray[Any]) -> pl.Series:
    if vector.dtype.kind == "U":
        return pl.Series(vector).replace("", None)
    whole = vector.dtype.kind != "f" or (np.abs(np.nan_to_num(vector)) < 2**53).all()
    cells = pl.Series(vector.astype(np.float64), nan_to_null=True)
    return cells.cast(pl.Int64) if whole and (cells == cells.round()).all() else cells
