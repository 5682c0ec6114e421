"""Score every change of one transition in a single backward pass, to find a few suspects."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnnfsm.inference.fit import Fit
from rnnfsm.machine.mealy import UNDEFINED
from rnnlab.compiled import kernel

MAX_SUSPECTS = 4  # of each kind
MIN_VISITS = 3


class Suspect(NamedTuple):
    state: int
    letter: int
    target: int  # where it seems to lead instead, or UNDEFINED
    wrong_output: bool


def find_suspects(fit: Fit, least: float) -> tuple[list[Suspect], int]:
    """The transitions on the filter's way whose change would save most, above `least` nats.

    The chief suspect comes first, and the number is the row where its trouble begins.
    """
    rows, tables, guess, size = fit.rows, fit.tables, fit.filtered.prior, len(fit.tables)
    taken = guess * rows.width + rows.inputs
    often = np.bincount(taken, minlength=tables.output.size) >= MIN_VISITS
    often &= tables.output.ravel() != UNDEFINED
    states, letters = np.divmod(np.flatnonzero(often), rows.width)
    slots = np.where(often, np.cumsum(often) - 1, UNDEFINED)[taken]
    allows = np.array(tables.allows)
    allows[-1] = True  # an unknown output
    # Unsigned indices spare the loops a test for −1, and let them run on vectors.
    target = np.ascontiguousarray(tables.target.T % (size + 1), np.uint32)
    output = np.ascontiguousarray(tables.output.T % allows.shape[1], np.uint32)
    arrays = target, output, allows, rows.inputs, rows.outputs, rows.begins
    nats = -np.log(tables.noise.flip)
    slip_cost = int(np.ceil(np.log(size / tables.noise.slip) / nats))
    peaks, targets, onsets = _screen(arrays, guess, slots, len(states), nats, slip_cost)

    strength = peaks.max(axis=0)
    if strength.max(initial=0) <= least:
        return [], 0
    leaders = np.unique(np.argsort(-peaks, kind="stable")[:, :MAX_SUSPECTS])
    targets[peaks[0] <= least] = UNDEFINED
    suspects = [
        Suspect(states[k], letters[k], targets[k], peaks[1, k] > least)
        for k in sorted(leaders, key=lambda k: -strength[k])
        if strength[k] > max(least, strength.max() / 2)
    ]
    chief = strength.argmax()
    return suspects, int(onsets[peaks[:, chief].argmax(), chief])


@kernel()
def _screen(
    arrays: Any,
    guess: NDArray[np.int32],
    slots: NDArray[np.int64],
    count: int,
    nats: float,
    slip_cost: int,
) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]:
    """Each transition's CUSUM peaks (other target, wrong output), that target, and their rows.

    `ahead[q]` is the number of misses that later rows force on a run from state `q`, above the
    least. A visit credits each target with the misses that it would save, at `nats` each.
    """
    next_state, output, allows, inputs, outputs, begins = arrays
    peaks, onsets = np.zeros((2, count)), np.zeros((2, count), np.int64)
    targets, miss_cost = np.zeros(count, np.int64), np.float32(nats)
    size, zero, half = next_state.shape[1], np.float32(0), np.float32(np.log(2))
    turns, answers = np.zeros((count, size), np.float32), np.zeros(count)
    ahead, behind = np.zeros(size + 1, np.int32), np.zeros(size + 1, np.int32)
    for row in range(len(inputs) - 1, -1, -1):
        leads, gives, fits = next_state[inputs[row]], output[inputs[row]], allows[outputs[row]]
        slot = slots[row]
        if slot != UNDEFINED:
            nominal, sums = ahead[leads[guess[row]]], turns[slot]
            for q in range(size):
                saved = np.float32(np.int32(nominal - ahead[q]))
                credit = max(saved, zero) * miss_cost - (half if saved != 0 else zero)
                sums[q] = max(sums[q] + credit, zero)
            for q in range(size if nominal > 0 else 0):
                if sums[q] > peaks[0, slot]:
                    peaks[0, slot], targets[slot], onsets[0, slot] = sums[q], q, row
            credit = np.log(0.8) if fits[gives[guess[row]]] else np.log(0.2) + miss_cost
            answers[slot] = max(answers[slot] + credit, 0.0)
            if answers[slot] > peaks[1, slot]:
                peaks[1, slot], onsets[1, slot] = answers[slot], row
        for q in range(size):
            behind[q] = ahead[leads[q]] + (not fits[gives[q]])
        least, cap = behind[0], np.int32(0 if begins[row] else slip_cost)
        for q in range(size):
            least = min(least, behind[q])
        for q in range(size):
            ahead[q] = min(np.int32(behind[q] - least), cap)
    return peaks, targets, onsets
