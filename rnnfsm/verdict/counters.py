"""Misses that a hidden counter would cause. One that pulses rarely looks much like noise."""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from rnnfsm.inference.rows import FOLLOWS, Floats, Integers, Mask, sums
from rnnfsm.verdict.misses import Misses, Pattern, since

EVENTS = 8  # of each kind, at most
TEETH = 256  # multiples of a period whose autocorrelations are added


def counter_patterns(misses: Misses) -> list[Pattern]:
    """The signs of a counter that is cleared, and of one that wraps."""
    events = _events(misses)
    return [*_cleared(misses, events), *_wrapping(misses, events)]


def _cleared(misses: Misses, events: dict[str, Mask]) -> Iterator[Pattern]:
    counted = list(events.items())[: EVENTS + 1]
    clearings = {f"the last of the {name}": rows for name, rows in counted[1:]}
    clearings |= {"the start": ~events["rows"], "a change of state": misses.moved}
    clearings["the last miss"] = misses.wrong
    for name, rows in counted:
        for origin, clearing in clearings.items():
            if clearing is not rows:
                count = since(rows, clearing, misses.rows.links)
                worst, surprise = misses.worst(count, len(counted) * len(clearings))
                yield Pattern(f"gather {worst} {name} after {origin}, as from a counter", surprise)


def _wrapping(misses: Misses, events: dict[str, Mask]) -> Iterator[Pattern]:
    residuals = misses.wrong[misses.at] - misses.flip
    for name, rows in events.items():
        count = since(rows, ~events["rows"], misses.rows.links if misses.rows.reset else FOLLOWS)
        for period in _likely_periods(sums(count[misses.at], residuals)):
            surprise = misses.worst(count % period, len(events) * period**2)[1]
            yield Pattern(f"repeat every {period} {name}, as from a counter", surprise)


def _events(misses: Misses) -> dict[str, Mask]:
    """What a counter might count: rows, input bits, inputs, states and transitions."""
    rows = misses.rows
    events = {"rows": np.ones(len(rows), bool)}
    for bit, column in enumerate(rows.bits.T[:EVENTS] if rows.width > 2 else []):
        for level in 1, 0:
            events[f"rows with input bit {bit} at {level}"] = (column == level)[rows.inputs]
    for symbol in _commonest(rows.inputs):
        events[f"rows with input {rows.input_names[symbol]}"] = rows.inputs == symbol
    if misses.moved.any():
        for state in _commonest(misses.states):
            events[f"rows in s{state}"] = misses.states == state
        for cell in _commonest(misses.cells):
            state, symbol = divmod(cell, rows.width)
            events[f"rows with input {rows.input_names[symbol]} in s{state}"] = misses.cells == cell
    return events


def _commonest(values: Integers) -> list[int]:
    counts = np.bincount(values)
    return np.argsort(-counts, kind="stable")[: min(EVENTS, np.count_nonzero(counts))].tolist()


def _likely_periods(residuals: Floats) -> list[int]:
    """The lag at whose multiples the autocorrelation is highest, and its strong divisors."""
    longest = len(residuals) // 3
    if longest < 3:
        return []
    size = fft.next_fast_len(2 * len(residuals), real=True)
    power = np.abs(fft.rfft(residuals.astype(np.float32), size)) ** 2
    correlation = fft.irfft(power, size)[: len(residuals)]
    comb, teeth = np.zeros(longest), np.zeros(longest)
    for multiple in range(1, TEETH + 1):
        lags = correlation[::multiple][:longest]
        comb[: len(lags)] += lags
        teeth[: len(lags)] += 1
    score = comb / np.sqrt(teeth)
    best = int(score[2:].argmax()) + 2
    divisors = np.arange(2, best)
    divisors = divisors[(best % divisors == 0) & (score[divisors] > 0.8 * score[best])]
    return [best, *divisors[:2].tolist()]
