"""A Mealy machine, possibly partial, as two tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from rnnfsm.machine.extended import ExtendedMachine

UNDEFINED = -1
THIN = 10  # a transition that a recording took fewer times than this is weak evidence


@dataclass(frozen=True, eq=False)
class Machine:
    """In state `s`, input `i` gives the output `output[s, i]` and leads to `next_state[s, i]`.

    The tables hold positions in `states` and `outputs`, or `UNDEFINED` for a transition
    that is not specified or was never seen: both tables, or neither.

    Where a state and an input may give several outputs, the output is *data*. The tables then hold
    the commonest, and `branches` the others, each with its own next state.
    """

    states: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    next_state: NDArray[np.int32]  # (states, inputs)
    output: NDArray[np.int32]  # (states, inputs)
    counts: NDArray[np.int64] | None = None  # (states, inputs): how often a recording took each
    initial: int | None = None
    input_columns: tuple[str, ...] = ()
    output_columns: tuple[str, ...] = ()
    dont_care: bool = False  # a `-` in an output stands for either bit, as in KISS2
    extended: ExtendedMachine | None = None  # the same machine, with guards and counters
    branches: NDArray[np.int64] = field(default_factory=lambda: np.empty((0, 5), np.int64))

    @property
    def arcs(self) -> NDArray[np.int64]:
        """(arcs, 5): state, input, next state, output and count; the tables', then `branches`."""
        cells = np.nonzero(self.defined)
        counts = np.zeros(self.output.shape, int) if self.counts is None else self.counts
        tables = np.column_stack(
            [*cells, self.next_state[cells], self.output[cells], counts[cells]]
        )
        return np.vstack([tables, self.branches])

    def with_arcs(self, arcs: NDArray[np.int64]) -> "Machine":
        """A machine with the same names, and these `arcs`."""
        state, letter, target, output, count = (
            arcs := arcs[np.argsort(-arcs[:, 4], kind="stable")]
        ).T
        first = np.unique(state * len(self.inputs) + letter, return_index=True)[1]
        tables = np.full((3, len(self.states), len(self.inputs)), UNDEFINED)
        tables[:, state[first], letter[first]] = target[first], output[first], count[first]
        next_state, outputs = tables[:2].astype(np.int32)
        rest, counts = np.delete(arcs, first, axis=0), np.maximum(tables[2], 0)
        return replace(self, next_state=next_state, output=outputs, counts=counts, branches=rest)

    @property
    def data(self) -> NDArray[np.bool_]:
        """(states, inputs): where the output is one of several."""
        several = np.zeros(self.output.shape, bool)
        several[self.branches[:, 0], self.branches[:, 1]] = True
        return several

    @property
    def defined(self) -> NDArray[np.bool_]:
        """(states, inputs): which transitions exist."""
        return self.next_state != UNDEFINED

    @property
    def thin(self) -> NDArray[np.bool_]:
        """(states, inputs): which transitions rest on fewer than `THIN` recorded rows."""
        return self.defined & (False if self.counts is None else self.counts < THIN)

    @property
    def built_outputs(self) -> tuple[str, ...]:
        """The outputs of one device that meets the machine: each don't-care bit is 0."""
        return tuple(text.replace("-", "0") if self.dont_care else text for text in self.outputs)

    def allows(self, symbols: Sequence[str]) -> NDArray[np.bool_]:
        """(outputs, symbols): whether each output may appear as each of the given symbols."""
        table = np.zeros((len(self.outputs), len(symbols)), bool)
        position = {symbol: index for index, symbol in enumerate(symbols)}
        for row, output in zip(table, self.outputs, strict=True):
            if self.dont_care and "-" in output:
                pattern = re.compile(re.escape(output).replace(r"\-", "."))
                row[:] = [pattern.fullmatch(symbol) is not None for symbol in symbols]
            elif output in position:
                row[position[output]] = True
        return table


def positions(symbols: Sequence[str], alphabet: Sequence[str]) -> NDArray[np.int32]:
    """Where each of `symbols` stands in `alphabet`, or `UNDEFINED`."""
    position = {symbol: index for index, symbol in enumerate(alphabet)}
    return np.array([position.get(symbol, UNDEFINED) for symbol in symbols], np.int32)


def numbered(count: int, prefix: str = "s") -> tuple[str, ...]:
    """The names s0, s1, ..."""
    return tuple(f"{prefix}{index}" for index in range(count))
