"""A recording in the form that the learner reads."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rnnlab.errors import InputError
from rnnlab.recording import Recording
from rnnlab.symbols import MAX_SYMBOLS, UNKNOWN, Symbols

MAX_ROWS = 20_000_000
MAX_STATES = 512
MAX_CELLS = 1 << 17  # states × inputs
START_UP = 200  # rows, and at most a hundredth of an episode

FOLLOWS, GAP, START = 0, 1, 2  # how a row is linked to the one before it

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows whose input is known. A row that was left out becomes a `GAP` before the next."""

    inputs: Integers  # (rows,): positions in `input_names`
    outputs: Integers  # (rows,): positions in `output_names`, or UNKNOWN
    links: NDArray[np.int8]  # (rows,): FOLLOWS, GAP or START
    source: Integers  # (rows,): positions in the trace
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    reset: bool  # every START is in the same state

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def width(self) -> int:
        """The number of input symbols."""
        return len(self.input_names)

    @property
    def max_states(self) -> int:
        """The largest machine that is tried."""
        return min(MAX_STATES, MAX_CELLS // self.width)

    @cached_property
    def linked(self) -> Integers:
        """The rows that the next one follows."""
        return np.flatnonzero(self.links[1:] == FOLLOWS)

    @cached_property
    def known(self) -> Integers:
        """The rows that have an output."""
        return np.flatnonzero(self.outputs != UNKNOWN)

    @cached_property
    def pairs(self) -> tuple[Integers, Integers, Integers]:
        """The inputs and the outputs of the distinct pairs, and the pair on each row."""
        size = len(self.output_names) + 1
        keys, index = np.unique(self.inputs * size + self.outputs + 1, return_inverse=True)
        return keys // size, keys % size - 1, index

    @cached_property
    def bits(self) -> Mask:
        """(inputs, bits): the inputs, if all are binary words of one width; else no columns."""
        names = self.input_names
        binary = len({len(name) for name in names}) == 1 and set("".join(names)) <= {"0", "1"}
        return np.array([[bit == "1" for bit in name if binary] for name in names], bool)

    @cached_property
    def settled(self) -> Mask:
        """(rows,): past the start-up, in which a device may be in states that never recur."""
        starts = np.union1d([0], np.flatnonzero(self.links == START))
        lengths = np.diff(starts, append=len(self))
        start_up = np.minimum(lengths // 100, START_UP) * (not self.reset)
        return np.arange(len(self)) >= np.repeat(starts + start_up, lengths)

    def head(self, count: int) -> "Rows":
        """The first `count` rows."""
        fields = ("inputs", "outputs", "links", "source")
        return replace(self, **{name: getattr(self, name)[:count] for name in fields})


def prepare(trace: Recording, reset: bool) -> Rows:
    """Check `trace` against the limits, and keep only the rows and symbols that occur."""
    if len(trace) > MAX_ROWS:
        raise InputError(
            f"{len(trace):,} rows pass the limit of {MAX_ROWS:,}; choose some by rows="
        )
    source = np.flatnonzero(trace.inputs.codes != UNKNOWN)
    if not (trace.outputs.codes[source] != UNKNOWN).any():
        raise InputError("no row has both an input and an output")
    links = np.where(np.roll(trace.inputs.codes, 1) == UNKNOWN, GAP, FOLLOWS).astype(np.int8)
    links[trace.starts] = START
    inputs, input_names = _occurring(trace.inputs, source, "input")
    outputs, output_names = _occurring(trace.outputs, source, "output")
    return Rows(inputs, outputs, links[source], source, input_names, output_names, reset)


def renumber(labels: Integers) -> Integers:
    """The same grouping, numbered from 0 without holes."""
    if labels.max(initial=0) > 8 * len(labels):
        return np.unique(labels, return_inverse=True)[1]
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def sums(groups: Integers, values: NDArray[np.generic], size: int = 0) -> Floats:
    """The sum of `values` in each group, for at least `size` groups."""
    return np.bincount(groups, np.asarray(values, float), size).astype(float, copy=False)


def _occurring(symbols: Symbols, source: Integers, role: str) -> tuple[Integers, tuple[str, ...]]:
    codes = symbols.codes[source]
    seen = np.flatnonzero(np.bincount(codes[codes != UNKNOWN]))
    limit = min(MAX_SYMBOLS, max(len(codes) * 9 // 10, 100))  # a symbol must recur to teach
    if len(seen) > limit:
        raise InputError(
            f"the {role} {', '.join(symbols.columns) or 'sequence'} has {len(seen):,} distinct "
            f"values, past the limit of {limit:,} for {len(codes):,} rows; "
            "is it a timestamp or an analogue signal?"
        )
    names = tuple(symbols.alphabet[code] for code in seen)
    return np.where(codes == UNKNOWN, UNKNOWN, np.searchsorted(seen, codes)), names
