"""A recording of a machine, whether from a file, a simulation or arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rnnlab.errors import InputError
from rnnlab.signals import Signal, Signals
from rnnlab.symbols import Symbols


@dataclass(frozen=True, eq=False)
class Recording:
    """Row `t` holds the inputs and the outputs made on consuming them. Episodes lie end to end."""

    inputs: Signals  # false if none were recorded
    outputs: Signals
    starts: NDArray[np.int64]  # (episodes,): the first row of each, beginning with 0
    rows: NDArray[np.int64]  # (rows,): the data row in its file; in a dump, the sample's number
    times: NDArray[Any] | None = None  # (rows,): in `time_unit`; with a clock, of its edge
    time_unit: str = ""  # such as ns; empty if the file does not say
    clocked: bool = False  # whether each row was sampled just before its time, or holds from it
    reset: bool = False  # whether the format says that all episodes start in one state
    probability: NDArray[np.float64] | None = None  # (rows,): of input 1, if it was logged
    notes: tuple[str, ...] = ()  # what the user should know about the reading

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def tabular(self) -> bool:
        """Whether the inputs and the outputs take few enough values to be symbols."""
        try:
            _ = self.inputs.alphabet, self.outputs.alphabet
        except InputError:
            return False
        return True

    @classmethod
    def from_arrays(
        cls,
        inputs: ArrayLike | Symbols | None,
        outputs: ArrayLike | Symbols,
        *,
        starts: ArrayLike | None = None,
    ) -> "Recording":
        """A recording of values in memory.

        Args:
            inputs: Values as `as_signals` takes them, or None if there are no inputs.
            outputs: Likewise, with as many rows.
            starts: The rows on which episodes begin.

        Returns:
            The recording, with its rows numbered from 0.

        Raises:
            InputError: If the shapes disagree, or a start is no row.
        """
        outputs = as_signals(outputs)
        rows = outputs.length
        inputs = Signals([], rows) if inputs is None else as_signals(inputs)
        if inputs.length != rows:
            raise InputError(f"{inputs.length} inputs but {rows} outputs: give one of each a row")
        return cls(inputs, outputs, as_starts(starts, rows), np.arange(rows))

    def part(self, first: int, stop: int) -> "Recording":
        """The rows `first:stop`, with each signal's codes unchanged."""
        rows, inside = slice(first, stop), (self.starts > first) & (self.starts < stop)
        return replace(
            self,
            inputs=self.inputs.take(rows),
            outputs=self.outputs.take(rows),
            starts=np.append(0, self.starts[inside] - first),
            rows=self.rows[rows],
            times=None if self.times is None else self.times[rows],
            probability=None if self.probability is None else self.probability[rows],
        )


def as_starts(starts: ArrayLike | None, rows: int) -> NDArray[np.int64]:
    """The first row of each episode, in order, beginning with 0."""
    given = np.ravel(0 if starts is None else starts)
    if given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= rows):
        raise InputError(f"starts must be row numbers from 0 to {rows - 1}")
    return np.union1d([0], given).astype(np.int64)


def as_signals(values: ArrayLike | Symbols) -> Signals:
    """Values of shape (rows,) or (rows, columns) as signals, spelled as a file would spell them.

    `True` and `1.0` are both `1`. None, NaN, masked entries and empty text are unknown. A
    dictionary of columns gives the signals its keys as names; other signals have none.
    """
    if isinstance(values, Symbols):
        return Signals.from_symbols(values)
    if isinstance(values, dict):
        signals = [_signal(str(name), _array(column, 1)) for name, column in values.items()]
    else:
        array = _array(values, 2)
        signals = [_signal("", column) for column in array.reshape(len(array), -1).T]
    if len(lengths := {len(signal) for signal in signals}) != 1:
        raise InputError(f"the columns must have one length, not {sorted(lengths)}")
    return Signals(signals, lengths.pop())


def _array(values: Any, axes: int) -> NDArray[Any]:
    array = np.asanyarray(values, None if hasattr(values, "dtype") else object)
    if not 1 <= array.ndim <= axes or array.size == 0:
        raise InputError(f"symbols must have shape (rows,) or (rows, columns), not {array.shape}")
    return array


def _signal(name: str, column: NDArray[Any]) -> Signal:
    if column.dtype.kind in "biuf" and not np.ma.isMaskedArray(column):
        distinct = np.unique(column)
        keys, codes = distinct.tolist(), np.searchsorted(distinct, column)
    else:
        seen: dict[object, int] = {}
        codes = np.array([seen.setdefault(key, len(seen)) for key in column.tolist()])
        keys = list(seen)
    texts: dict[str, int] = {}
    same = np.array([texts.setdefault(_spell(key), len(texts)) for key in keys])
    return Signal.from_texts(name, same[codes], list(texts))


def _spell(value: object) -> str:
    if isinstance(value, bool | np.bool_ | float | np.floating):
        number = float(value)
        return "" if np.isnan(number) else str(int(number) if number.is_integer() else value)
    return "" if value is None else str(value)
