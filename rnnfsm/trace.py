"""A recording of a machine: one input and one output on each row, in one or more episodes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rnnlab.errors import InputError
from rnnlab.symbols import UNKNOWN, Symbols

if TYPE_CHECKING:
    from rnnlab.captures import Capture


@dataclass(frozen=True, eq=False)
class Trace:
    """Row `t` holds an input and the output made on consuming it."""

    inputs: Symbols
    outputs: Symbols
    starts: NDArray[np.int64]  # (episodes,): the first row of each, beginning with 0

    def __len__(self) -> int:
        return len(self.outputs.codes)

    @classmethod
    def from_arrays(
        cls,
        inputs: ArrayLike | Symbols,
        outputs: ArrayLike | Symbols,
        *,
        starts: ArrayLike | None = None,
    ) -> "Trace":
        """A trace of values as `as_symbols` takes them, with episodes beginning at `starts`."""
        inputs, outputs = as_symbols(inputs), as_symbols(outputs)
        rows = len(outputs.codes)
        if len(inputs.codes) != rows:
            raise InputError(
                f"{len(inputs.codes)} inputs but {rows} outputs: give one of each a row"
            )
        return cls(inputs, outputs, as_starts(starts, rows))

    @classmethod
    def from_capture(cls, capture: "Capture") -> "Trace":
        """The trace in a capture whose inputs were recorded."""
        if capture.inputs is None:
            raise InputError("name the input columns with inputs=")
        return cls.from_arrays(capture.inputs, capture.outputs, starts=capture.starts)

    def part(self, first: int, stop: int) -> "Trace":
        """The rows `first:stop`, with the same alphabets."""
        inputs, outputs = (
            Symbols(side.codes[first:stop], side.alphabet, side.columns)
            for side in (self.inputs, self.outputs)
        )
        inside = self.starts[(self.starts > first) & (self.starts < stop)]
        return Trace(inputs, outputs, np.append(0, inside - first))


def as_starts(starts: ArrayLike | None, rows: int) -> NDArray[np.int64]:
    """The first row of each episode, in order, beginning with 0."""
    given = np.ravel(0 if starts is None else starts)
    if given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= rows):
        raise InputError(f"starts must be row numbers from 0 to {rows - 1}")
    return np.union1d([0], given).astype(np.int64)


def as_symbols(values: ArrayLike | Symbols) -> Symbols:
    """Values of shape (rows,) or (rows, columns) as symbols, spelled as a file would spell them.

    `True` and `1.0` are both `1`. None, NaN and empty text are unknown. Columns of bits join as
    `01`, and others with commas.
    """
    if isinstance(values, Symbols):
        return values
    array = np.asarray(values, None if hasattr(values, "dtype") else object)
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(f"symbols must have shape (rows,) or (rows, columns), not {array.shape}")
    keys = array.tolist() if array.ndim == 1 else map(tuple, array.tolist())
    distinct: dict[object, int] = {}
    codes = np.array([distinct.setdefault(key, len(distinct)) for key in keys])
    cells = [[_spell(v) for v in (key if isinstance(key, tuple) else [key])] for key in distinct]
    separator = "" if {cell for row in cells for cell in row} <= {"0", "1", ""} else ","
    texts = [separator.join(row) if all(row) else "" for row in cells]
    alphabet = tuple(sorted(set(texts) - {""}))
    position = {text: index for index, text in enumerate(alphabet)}
    return Symbols(np.array([position.get(t, UNKNOWN) for t in texts], np.int32)[codes], alphabet)


def _spell(value: object) -> str:
    if isinstance(value, bool | np.bool_ | float | np.floating):
        number = float(value)
        return "" if np.isnan(number) else str(int(number) if number.is_integer() else value)
    return "" if value is None else str(value)
