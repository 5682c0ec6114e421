"""A machine's states as a waveform, to open beside the capture in a viewer."""

from io import StringIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from vcd import VCDWriter

from rnnlab.reading.times import SECONDS
from rnnlab.recording import Recording
from rnnlab.symbols import UNKNOWN, Symbols

_TIMESCALES = ["s", "ms", "us", "ns", "ps", "fs"]


def states_vcd(recording: Recording, states: Symbols, mismatch: NDArray[Any]) -> str | None:
    """The text of `states.vcd`, with the signals `state` and `mismatch` at the capture's times.

    With a clock, a row's values stand during the cycle that ends at its edge, as a state register's
    do. Without one, they stand from the row's time. They are unknown between episodes.

    Args:
        recording: The capture.
        states: The state before each row's input, or UNKNOWN.
        mismatch: (rows,): 1 where the output was missed, 0 where not, and −1 where unknown.

    Returns:
        None if the rows have no times, or come from several files, whose times overlap.
    """
    if recording.times is None or np.bincount(recording.rows).max() > 1:
        return None
    rows = np.flatnonzero(~np.isnan(recording.times))
    rows = rows[np.argsort(recording.times[rows], kind="stable")]
    if not len(rows):
        return None
    times, unit, shift = _ticks(recording.times[rows], recording.time_unit)
    steps = np.diff(times)
    usual = int(np.median(steps[steps > 0])) if steps.any() else 1
    values = np.column_stack([states.codes[rows], mismatch[rows]])
    last = times[-1] + usual
    if recording.clocked:
        previous, last = np.append(0, times[:-1]), times[-1]
        first = np.isin(rows, recording.starts)
        begins = np.where(first, np.maximum(times - usual, previous), previous)
        pauses = np.flatnonzero(begins > previous)
        times = np.insert(begins, pauses, previous[pauses])
        values = np.insert(values, pauses, UNKNOWN, axis=0)
    times, values = np.append(times, last), np.vstack([values, [UNKNOWN, UNKNOWN]])

    text, names = StringIO(), [*states.alphabet, "?"]
    comment = f"Times are later than the capture's by {shift} {unit}." if shift else ""
    with VCDWriter(text, timescale=f"1 {unit}", date="", comment=comment) as writer:
        state = writer.register_var("machine", "state", "string", init="?")
        missed = writer.register_var("machine", "mismatch", "wire", size=1)
        changed = np.diff(values, axis=0, prepend=UNKNOWN).any(axis=1)
        for time, (code, miss) in zip(
            times[changed].tolist(), values[changed].tolist(), strict=True
        ):
            writer.change(state, time, names[code])
            writer.change(missed, time, "01x"[miss])
    return text.getvalue()


def _ticks(times: NDArray[Any], unit: str) -> tuple[NDArray[np.int64], str, int]:
    """Times as whole numbers from 0 up, their unit, and how much was added to them."""
    if times.dtype.kind == "f" or unit not in _TIMESCALES:
        seconds = times * SECONDS.get(unit, 1.0)
        for unit in _TIMESCALES:  # the coarsest that loses nothing, or the finest that fits
            times = seconds / SECONDS[unit]
            error = np.abs(times - np.round(times))
            if (error <= 1e-9 + 1e-12 * np.abs(times)).all() or np.abs(times).max() > 1e15:
                break
        times = np.round(times).astype(np.int64)
    shift = max(-int(times[0]), 0)
    return times + shift, unit, shift
