"""Where each row has its own forecast, and so no miss: can one win by betting against them?

A gambler sorts the rows into cells by something known beforehand, and in each cell multiplies the
forecast odds of a symbol by a factor of their own. If the forecasts are right, the winnings,
averaged over any prior on the factors and on the ways to sort, have mean 1. They then reach
`1 / α` with probability `α` at most, however rare the symbol and however short the recording.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from rnnfsm.inference.rows import Rows
from rnnfsm.verdict.forecast import held_out

LOG_FACTORS = np.outer([-1, 1], [0.03, 0.08, 0.2, 0.5, 1.2, 3]).ravel()
BETTING_SHARES = np.array([0.02, 0.2, 0.9])  # priors on the share of cells worth a bet
MAX_CELLS = 4096
MAX_LAG = 64
MAX_PROBABILITY_LAG = 6

Cells = NDArray[np.int64]


@dataclass(frozen=True)
class Misfit:
    """The best bet against the forecasts."""

    evidence: float  # nats; above `−log α` with probability `α` at most if the machine is right
    cue: str  # what that bet looks at


def find_misfit(chances: NDArray[np.float64], recording: Rows) -> Misfit:
    """Bet against `chances` `(rows, symbols)` in every way that `_cues` lists."""
    rows, symbols = chances.shape
    known, edges = (recording.outputs >= 0).astype(np.float64), np.arange(rows + 1)
    bets = []
    for symbol in range(1 if symbols == 2 else symbols):  # of two, either stands for both
        chance, happened = chances[:, symbol], recording.outputs == symbol
        gains = -np.log1p(np.outer(chance, np.expm1(LOG_FACTORS)))
        gains[happened] += LOG_FACTORS
        for cue, cells in _cues(chance, happened, recording):
            by_cell = csc_array((known, cells, edges)) @ gains
            betting = np.logaddexp.reduce(by_cell, axis=1) - np.log(len(LOG_FACTORS))
            for share in BETTING_SHARES:
                bets.append((np.logaddexp(np.log1p(-share), np.log(share) + betting).sum(), cue))
    winnings, cue = max(bets)
    return Misfit(float(winnings - np.log(len(bets))), cue)


def _cues(
    chance: NDArray[np.float64], happened: NDArray[np.bool_], recording: Rows
) -> Iterator[tuple[str, Cells]]:
    """Ways to sort the rows, each using only earlier outputs and the input probabilities."""
    rows, probability = np.arange(len(chance)), recording.probability
    side = np.digitize(chance, [1 / 3, 2 / 3])
    high = (probability > probability.mean()).astype(np.int64)
    error = np.where(recording.outputs >= 0, happened - chance, 0)

    yield "the forecast itself", (20 * chance).astype(np.int64)
    yield "the input probability", 3 * (10 * probability).astype(np.int64) + side
    yield "the part of the recording", 3 * (8 * rows // len(rows)) + side
    yield "whether a row was held out", 3 * held_out(recording) + side
    yield "the rows since the episode began", 3 * _since(recording.begins) + side
    for surprise in (0.6, 0.85):  # the misses of a hidden counter keep their distance
        since = _since(abs(error) > surprise)
        yield "the rows since the last miss", 3 * since + side
        for limit in range(6, since.max()):
            yield "the rows since the last miss", 3 * np.digitize(since, [3, limit]) + side

    base = len(recording.output_names)
    history, inputs = np.zeros_like(rows), high
    for lag in range(1, int(np.log(MAX_CELLS + 1) / np.log(max(base, 2))) + 1):
        history = base * history + _earlier(np.maximum(recording.outputs, 0), lag)
        yield f"the last {lag} outputs", history
        yield f"the last {lag} outputs", 3 * (2 * history + high) + side
        if lag <= MAX_PROBABILITY_LAG and np.ptp(probability) > 0:
            inputs = 2 * inputs + _earlier(high, lag)
            yield f"the last {lag} input probabilities", 3 * inputs + side
            yield f"the last {lag} rows", history * 2 ** (lag + 1) + inputs

    past = 2 * happened + (abs(error) > 0.5)
    for lag in range(1, MAX_LAG + 1):
        yield f"the output {lag} rows before", 3 * _earlier(past, lag) + side
        if np.ptp(probability) > 0:
            yield f"the input probability {lag} rows before", 3 * _earlier(high, lag) + side


def _earlier(values: NDArray[np.integer], lag: int) -> Cells:
    return np.concatenate([np.zeros(lag, np.int64), values])[: len(values)]


def _since(events: NDArray[np.bool_]) -> Cells:
    """The rows since the last earlier event, in steps of half an octave."""
    rows = np.arange(len(events))
    last = _earlier(np.maximum.accumulate(rows * events), 1)
    return (2 * np.log2(np.maximum(rows - last, 1))).astype(np.int64)
