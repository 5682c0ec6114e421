"""A causal filter for the state of a machine whose outputs are noisy and whose state may slip.

Each output is wrong with probability ε, and on each row the state slips to any of the n states
with probability δ (a glitch, a dropped row). The weight of a state is that of the likeliest
history that ends in it, relative to the best (Viterbi's recursion):

    w'(s') = max(δ/n, max {w(s) · (1 if s gives the output, else ε') : s leads to s'})

A state at the floor δ/n cannot gain on the best while the best fits, so such states are listed
only on the rows where it does not. That is exact, and makes most rows cost O(1).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnnfsm.machine.mealy import UNDEFINED, Machine, positions
from rnnlab.compiled import kernel
from rnnlab.recording import Recording

DOUBT_TO_FIND = 1e-3  # the rivals' share of the weight, below which a state becomes known
DOUBT_TO_LOSE = 1e-2  # and above which it ceases to be
MEMORY = 2000  # rows over which ε and δ are estimated
ORIGIN, MISSES, SLIPS = range(3)  # what a history remembers


class Problem(NamedTuple):
    """A machine and a recording as arrays. In each table, index −1 answers for "unknown"."""

    next_state: NDArray[np.int32]  # (inputs + 1, states)
    output: NDArray[np.int32]  # (inputs + 1, states)
    allows: NDArray[np.bool_]  # (recorded outputs + 1, the machine's outputs + 1)
    inputs: NDArray[np.int32]  # (rows,)
    outputs: NDArray[np.int32]  # (rows,)
    begins: NDArray[np.bool_]  # (rows,): the first row of an episode
    initial: int  # the state in which episodes begin, or UNDEFINED

    def excerpt(self, first: int, length: int) -> "Problem":
        """`length` rows from `first` on, entered in an unknown state."""
        rows = slice(first, first + length)
        begins = np.append(True, self.begins[rows][1:])
        inputs, outputs = self.inputs[rows], self.outputs[rows]
        return self._replace(inputs=inputs, outputs=outputs, begins=begins, initial=UNDEFINED)


def pose(machine: Machine, trace: Recording, initial: int = UNDEFINED) -> Problem:
    """Line up the recording's symbols with the machine's, by their text."""
    next_state, output = np.full((2, len(machine.inputs) + 1, len(machine.states)), UNDEFINED, "i4")
    next_state[:-1] = machine.next_state.T
    output[:-1] = np.where(machine.defined, machine.output, UNDEFINED).T
    allows = np.zeros((len(trace.outputs.alphabet) + 1, len(machine.outputs) + 1), bool)
    allows[:-1, :-1], allows[-1, :-1] = machine.allows(trace.outputs.alphabet).T, True
    letters = np.append(positions(trace.inputs.alphabet, machine.inputs), UNDEFINED).astype("i4")
    begins = np.zeros(len(trace), bool)
    begins[trace.starts] = True
    outputs = np.array(trace.outputs.codes, np.int32)
    return Problem(
        next_state, output, allows, letters[trace.inputs.codes], outputs, begins, initial
    )


class Filtered(NamedTuple):
    """What the filter held on each row; every array is (rows,)."""

    state: NDArray[np.int32]  # before the input, given this row too; UNDEFINED while in doubt
    mismatch: NDArray[np.int8]  # 0 or 1; UNDEFINED while the expected output is in doubt
    guess: NDArray[np.int32]  # the likeliest state given earlier rows alone, however doubtful
    origin: NDArray[np.int32]  # where the likeliest history last began: 2 × row, + 1 for a slip
    gain: NDArray[np.float32]  # what the row added to the log weight of the likeliest history


def run_filter(problem: Problem, *, miss: float = 0.0, slip: float = 0.0) -> Filtered:
    """Filter with the weights ε' = `miss` and δ = `slip`, or by default with running estimates."""
    rows = len(problem.inputs)
    filtered = Filtered(*(np.zeros(rows, kind) for kind in ("i4", "i1", "i4", "i4", "f4")))
    _filter(problem, float(miss), float(slip), filtered)
    return filtered


def missed_rows(problem: Problem, filtered: Filtered) -> NDArray[np.bool_]:
    """Where the likeliest state gave another output, and no state as likely gave the right one."""
    expected = problem.output[problem.inputs, filtered.guess]
    return (
        ~problem.allows[problem.outputs, expected] & (expected != UNDEFINED) & (filtered.gain < 0)
    )


def located_rows(problem: Problem, filtered: Filtered) -> NDArray[np.bool_]:
    """Where the state was known before the row's own output was seen."""
    followed = filtered.state != UNDEFINED
    followed &= problem.output[problem.inputs, filtered.state] != UNDEFINED
    return np.where(problem.begins, problem.initial != UNDEFINED, np.roll(followed, 1))


@kernel()
def _filter(problem: Problem, miss: float, slip: float, filtered: Filtered) -> None:
    next_state, output, allows, inputs, outputs, begins, initial = problem
    state_at, mismatch_at, guess_at, origin_at, gain_at = filtered
    size = next_state.shape[1]
    adaptive, others = miss == 0, max(allows.shape[1] - 2, 1)
    # The first `count` entries list the states above the floor; `slot` finds a state among them.
    state, weight, history = np.zeros(size, np.int64), np.zeros(size), np.zeros((size, 3), np.int64)
    slot = np.full(size, -1, np.int64)
    count = best = 0
    rows = misses = slips = loose = 0.0
    blamed_misses = blamed_slips = 0
    doubt = DOUBT_TO_FIND
    for row in range(len(inputs)):
        letter, fits = inputs[row], outputs[row]
        if adaptive:
            flip = min((max(misses, 0.0) + 1) / (rows + 20), 0.4)
            miss = flip / (1 - flip) / others
            slip = min((max(slips, 0.0) + 0.1) / (rows + 1000), 0.02)
        floor = slip / size

        # List the states that this row makes worth following.
        if begins[row]:
            for entry in range(count):
                slot[state[entry]] = -1
            count, best, loose, doubt = 0, 0, 1.0, DOUBT_TO_FIND
        if begins[row] and initial != UNDEFINED:
            count, loose, state[0], weight[0], slot[initial] = 1, 0.0, initial, 1.0, 0
            history[0, ORIGIN], history[0, MISSES] = 2 * row, blamed_misses
            history[0, SLIPS] = blamed_slips
        slipped = loose <= floor
        if not (slipped and allows[fits, output[letter, state[best]]]):
            level = max(loose, floor)
            for candidate in range(size):
                if slot[candidate] < 0:
                    slot[candidate], state[count], weight[count] = count, candidate, 0.0
                    count += 1
                entry = slot[candidate]
                if weight[entry] < level:
                    weight[entry], history[entry, ORIGIN] = level, 2 * row + slipped
                    history[entry, MISSES] = blamed_misses
                    history[entry, SLIPS] = blamed_slips + slipped

        # Weigh them by the output. An unspecified transition costs as much as a miss.
        guess_at[row] = state[best]
        agree = differ = silent = top = 0.0
        for entry in range(count):
            slot[state[entry]] = -1
            expected = output[letter, state[entry]]
            if allows[fits, expected]:
                agree += weight[entry]
            elif expected == UNDEFINED:
                silent += weight[entry]
                weight[entry] *= miss
            else:
                differ += weight[entry]
                weight[entry] *= miss
                history[entry, MISSES] += 1
            if weight[entry] > top:
                top, best = weight[entry], entry
        known = top >= (1 - doubt) * (agree + miss * (differ + silent))
        expected, mismatch_at[row] = output[letter, state[best]], UNDEFINED
        if fits != UNDEFINED:
            if max(agree, differ) >= (1 - doubt - slip) * (agree + differ + silent):
                mismatch_at[row] = differ > agree
            elif known and expected != UNDEFINED:
                mismatch_at[row] = not allows[fits, expected]
        state_at[row] = state[best] if known else UNDEFINED
        doubt = DOUBT_TO_LOSE if known else DOUBT_TO_FIND
        origin_at[row], gain_at[row] = history[best, ORIGIN], np.log(top)
        if letter != UNDEFINED and fits != UNDEFINED:
            rows = rows * (1 - 1 / MEMORY) + 1
            misses = misses * (1 - 1 / MEMORY) + history[best, MISSES] - blamed_misses
            slips = slips * (1 - 1 / MEMORY) + history[best, SLIPS] - blamed_slips
        blamed_misses, blamed_slips = history[best, MISSES], history[best, SLIPS]

        # Follow the input. Where states meet the heavier stays; `loose` weight may be anywhere.
        listed, count, best, loose = count, 0, 0, 0.0
        for entry in range(listed):
            target, share = next_state[letter, state[entry]], weight[entry] / top
            if target == UNDEFINED:
                loose = max(loose, share)
            elif share > 1.001 * floor:
                if slot[target] < 0:
                    slot[target] = count
                    count += 1
                elif weight[slot[target]] >= share:
                    continue
                place = slot[target]
                state[place], weight[place] = target, share
                for field in range(3):
                    history[place, field] = history[entry, field]
                if share > weight[best]:
                    best = place
