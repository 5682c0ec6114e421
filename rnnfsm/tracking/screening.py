"""Score every change of one transition in a single backward pass, to find a few suspects."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from rnnfsm.machine import UNDEFINED
from rnnfsm.tracking.filtering import Problem

MAX_SUSPECTS = 4  # of each kind
MIN_VISITS = 3


class Suspect(NamedTuple):
    state: int
    letter: int
    target: int  # where it seems to lead instead, or UNDEFINED
    wrong_output: bool


def find_suspects(
    problem: Problem, guess: NDArray[np.int32], *, miss: float, slip: float, least: float
) -> tuple[list[Suspect], int]:
    """The transitions on the path `guess` whose change would save most, above `least` nats.

    The chief suspect comes first, and the number is the row where its trouble begins.
    """
    size = problem.next_state.shape[1]
    taken = problem.inputs % len(problem.output) * size + guess
    often = np.bincount(taken, minlength=problem.output.size) >= MIN_VISITS
    often &= problem.output.ravel() != UNDEFINED
    letters, states = np.divmod(np.flatnonzero(often), size)
    slots = np.where(often, np.cumsum(often) - 1, UNDEFINED)[taken]
    peaks, targets = np.zeros((2, len(states))), np.zeros(len(states), np.int64)
    onsets = np.zeros(peaks.shape, np.int64)
    costs = np.float32(-np.log(miss)), np.float32(np.ceil(np.log(slip / size) / np.log(miss)))
    _screen(*problem[:-1], guess, slots, *costs, peaks, targets, onsets)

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


@njit(cache=True)
def _screen(  # type: ignore[no-untyped-def]
    next_state, output, allows, inputs, outputs, begins, guess, slots, miss_cost, slip_cost,
    peaks, targets, onsets,
):  # fmt: skip
    """For each transition, the CUSUM peak of its best other target, and of a wrong output.

    `ahead[q]` is the number of misses that later rows force on a run from state `q`, above the
    least. A visit credits each target with the misses that it would save.
    """
    size, zero, half = next_state.shape[1], np.float32(0), np.float32(np.log(2))
    turns, answers = np.zeros((len(targets), size), np.float32), np.zeros(len(targets))
    ahead, behind = np.zeros(size + 1, np.float32), np.zeros(size + 1, np.float32)
    for row in range(len(inputs) - 1, -1, -1):
        leads, gives, fits = next_state[inputs[row]], output[inputs[row]], allows[outputs[row]]
        slot = slots[row]
        if slot != UNDEFINED:
            nominal, sums = ahead[leads[guess[row]]], turns[slot]
            for q in range(size):
                saved = nominal - ahead[q]
                credit = max(saved, zero) * miss_cost - (half if saved != 0 else zero)
                sums[q] = max(sums[q] + credit, zero)
            for q in range(size if nominal > 0 else 0):
                if sums[q] > peaks[0, slot]:
                    peaks[0, slot], targets[slot], onsets[0, slot] = sums[q], q, row
            credit = np.log(0.8) if fits[gives[guess[row]]] else np.log(0.2) + miss_cost
            answers[slot] = max(answers[slot] + credit, 0.0)
            if answers[slot] > peaks[1, slot]:
                peaks[1, slot], onsets[1, slot] = answers[slot], row
        least = np.float32(np.inf)
        for q in range(size):
            behind[q] = ahead[leads[q]] + np.float32(not fits[gives[q]])
            least = min(least, behind[q])
        cap = zero if begins[row] else slip_cost
        for q in range(size):
            ahead[q] = min(behind[q] - least, cap)
