"""A recording without inputs: on each row an output, and the probability that the input was 1."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rnnfsm.inference.rows import FOLLOWS, START, Integers, Rows
from rnnlab.errors import InputError
from rnnlab.recording import Recording
from rnnlab.symbols import UNKNOWN

MAX_ROWS = 5_000_000
MAX_SYMBOLS = 8
LEAD_IN = 16  # rows of unknown output before each episode, in which a guessed state settles


def prepare(recording: Recording, input_prob: ArrayLike) -> Rows:
    """Check the recording, and give each episode its lead-in."""
    rows, name = Rows.of(recording), ", ".join(recording.outputs.columns) or "the output"
    if not len(rows.known):
        raise InputError(f"{name} has no value on any row")
    if len(rows.output_names) > MAX_SYMBOLS:
        raise InputError(
            f"{name} takes {len(rows.output_names):,} values, and at most {MAX_SYMBOLS} can be "
            "learned without inputs: choose a logic signal, or fewer columns"
        )
    if len(rows) + LEAD_IN * (len(recording.starts) - 1) > MAX_ROWS:
        raise InputError(f"at most {MAX_ROWS:,} rows can be used: choose some with rows=")
    probability = as_probability(input_prob, len(rows))
    if probability.max() == 0 or probability.min() == 1:
        raise InputError(
            f"input_prob is {probability[0]:g} on every row, so one input never occurs: "
            "give a probability between 0 and 1, such as 0.5"
        )
    before = np.repeat(recording.starts, LEAD_IN)
    links = np.where(np.arange(len(before)) % LEAD_IN, FOLLOWS, START)
    return replace(
        rows,
        inputs=np.insert(rows.inputs, before, 0),
        outputs=np.insert(rows.outputs, before, UNKNOWN),
        links=np.insert(np.full_like(rows.links, FOLLOWS), before, links),
        source=np.insert(rows.source, before, before),
        input_prob=probability,
    )


def stretches(rows: Rows, length: int) -> Integers:
    """`(stretches, length)` row numbers that tile the rows, without the empty ones."""
    length = min(length, len(rows))
    tiles = np.arange(len(rows) // length * length).reshape(-1, length)
    return tiles[(rows.outputs[tiles] != UNKNOWN).any(axis=1)]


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
