"""A recording without inputs: on each row an output, and the probability that the input was 1."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rnnlab.errors import InputError
from rnnlab.recording import as_signals, as_starts
from rnnlab.symbols import UNKNOWN, Symbols

MAX_ROWS = 5_000_000
MAX_SYMBOLS = 8
LEAD_IN = 16  # rows of unknown output before each episode, in which a guessed state settles
FOLDS, FOLD_ROWS = 5, 128  # every fifth stretch of 128 rows is held out


@dataclass(frozen=True, eq=False)
class Recording:
    """The rows as the learner reads them, each episode with its lead-in."""

    outputs: NDArray[np.int32]  # (rows,): positions in `alphabet`, or UNKNOWN
    probability: NDArray[np.float64]  # (rows,)
    restart: NDArray[np.bool_]  # (rows,): the state before this row is unrelated to the past
    held_out: NDArray[np.bool_]  # (rows,)
    alphabet: tuple[str, ...]
    columns: tuple[str, ...]

    @classmethod
    def from_arrays(
        cls, outputs: ArrayLike | Symbols, input_prob: ArrayLike, starts: ArrayLike | None = None
    ) -> "Recording":
        """Check the arrays, and choose the held-out rows throughout them."""
        symbols = as_signals(outputs)
        codes, rows = symbols.codes, len(symbols.codes)
        name = ", ".join(symbols.columns) or "the output"
        if not (codes != UNKNOWN).any():
            raise InputError(f"{name} has no value on any row")
        if len(symbols.alphabet) > MAX_SYMBOLS:
            raise InputError(
                f"{name} takes {len(symbols.alphabet):,} values, and at most {MAX_SYMBOLS} can be "
                "learned without inputs: choose a logic signal, or fewer columns"
            )
        first = as_starts(starts, rows)
        if rows + LEAD_IN * (len(first) - 1) > MAX_ROWS:
            raise InputError(f"at most {MAX_ROWS:,} rows can be used: choose some with rows=")
        probability = as_probability(input_prob, rows)
        if probability.max() == 0 or probability.min() == 1:
            raise InputError(
                f"input_prob is {probability[0]:g} on every row, so one input never occurs: "
                "give a probability between 0 and 1, such as 0.5"
            )
        held_out = np.arange(rows) // FOLD_ROWS % FOLDS == FOLDS - 1
        before = np.repeat(first, LEAD_IN)
        return cls(
            np.insert(codes, before, UNKNOWN).astype(np.int32),
            np.insert(probability, before, probability[before]),
            np.insert(np.zeros(rows, bool), before, np.arange(len(before)) % LEAD_IN == 0),
            np.insert(held_out, before, held_out[before]),
            symbols.alphabet,
            symbols.columns,
        )

    @property
    def known(self) -> NDArray[np.bool_]:
        """(rows,): where an output was recorded."""
        return self.outputs != UNKNOWN

    def for_fitting(self) -> "Recording":
        """The same with the held-out outputs erased."""
        return replace(self, outputs=np.where(self.held_out, np.int32(UNKNOWN), self.outputs))

    def stretches(self, length: int) -> NDArray[np.int64]:
        """`(stretches, length)` row numbers that tile the recording, without the empty ones."""
        length = min(length, len(self.outputs))
        rows = np.arange(len(self.outputs) // length * length).reshape(-1, length)
        return rows[self.known[rows].any(axis=1)]

    def take(self, stretches: NDArray[np.int64]) -> "Recording":
        """Only those stretches, each beginning in an unknown state."""
        restart, rows = self.restart[stretches], stretches.ravel()
        restart[:, 0] = True
        return replace(
            self,
            outputs=self.outputs[rows],
            probability=self.probability[rows],
            restart=restart.ravel(),
            held_out=self.held_out[rows],
        )


def as_probability(input_prob: ArrayLike, rows: int) -> NDArray[np.float64]:
    """One probability for each of `rows` rows, from those or from a single number."""
    try:
        probability = np.broadcast_to(np.asarray(input_prob, np.float64), rows)
    except (TypeError, ValueError):
        raise InputError(f"input_prob must be one number, or one for each of {rows} rows") from None
    for row in np.flatnonzero(~((probability >= 0) & (probability <= 1)))[:1]:
        where = f" on row {row}" if np.ndim(input_prob) else ""
        raise InputError(f"input_prob is {probability[row]:g}{where}; it must lie between 0 and 1")
    return probability
