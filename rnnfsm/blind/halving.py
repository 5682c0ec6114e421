"""Successive halving on the exact likelihood, which uses all moments of the output at once.

With `b` the belief about the state, a row of output `y` and input probability `p` gives

    b'(s') = Σ b(s) P(i | p) P(y | output[s, i])    over the arrows (s, i) into s'.

This is the filter's recursion, written apart because it runs a quarter of a million tiny
machines, at eight noise rates each, on the processor's vector lanes.
"""

import numpy as np
from numpy.typing import NDArray

from rnnfsm.blind.family import Family, Table
from rnnfsm.blind.rows import stretches
from rnnfsm.inference.noise import Noise
from rnnfsm.inference.rows import Rows
from rnnlab.compiled import kernel

LANES = 8  # noise rates that are tried at once
MAX_FLIP, MIN_FLIP = 0.3, 1e-9
MARGIN = 15.0  # nats; the true machine falls this far behind another with probability e^−15
STRETCH = 128  # rows
ROUND_WORK = 4_000_000  # machines × rows in one round of halving, after the first
FINALISTS = 64
ALL_TWINS = 4  # up to this many states, halving keeps all machines that score exactly alike


def log_likelihood(
    family: Family, recording: Rows, flips: NDArray[np.float64]
) -> NDArray[np.float64]:
    """`(machines, LANES)`, for `flips` that broadcast to that shape."""
    result = np.zeros((len(family), LANES))
    flips = np.maximum(flips + result, MIN_FLIP)
    wrong_or_right = Noise(flips[:, None], len(recording.output_names)).emission(np.c_[[0, 1]])
    emission = np.concatenate([wrong_or_right, np.ones_like(flips[:, None])], axis=1)
    tables = np.ascontiguousarray(family.next_state), np.ascontiguousarray(family.output)
    _forward(*tables, emission, recording.outputs, recording.probability, recording.begins, result)
    return result


def halve(family: Family, recording: Rows, random: np.random.Generator) -> Family:
    """The likeliest machines, best first, found without running the others over every row.

    All run on a few stretches from anywhere in the recording, and those that keep up with the
    leader on twice as many. The margin grows by a nat for each stretch: it begins in an unknown
    state, and the noise rates are coarse.

    At a steady probability, dozens of large machines share each output process. Two of each
    are kept, enough to show the tie, so that they do not crowd out the other processes.
    """
    parts = random.permutation(stretches(recording, STRETCH))
    flips = np.linspace(0, np.sqrt(MAX_FLIP), LANES) ** 2
    thin_twins = family.states > ALL_TWINS and np.ptp(recording.probability) == 0
    totals, done = np.zeros((len(family), LANES)), 0
    while done < len(parts) and (done == 0 or len(family) > FINALISTS):
        batch = parts[done : max(1, 2 * done)]
        totals += log_likelihood(family, recording[batch.ravel()], flips)
        done += len(batch)
        affordable = max(ROUND_WORK // (done * STRETCH), FINALISTS)
        scores = totals.max(axis=1)
        kept = _leaders(scores, MARGIN + done)
        if thin_twins:
            kept = np.append(kept[:2], kept[2:][scores[kept[:-2]] - scores[kept[2:]] > 1e-10])
        family, totals = family[kept[:affordable]], totals[kept[:affordable]]
    return family[:FINALISTS]


def fit_flip(
    family: Family, recording: Rows, *, needed: float = -np.inf
) -> tuple[Family, NDArray[np.float64], NDArray[np.float64]]:
    """The machines near the best, best first, with each one's noise rate and log-likelihood.

    The search narrows an even grid in `√flip`, on which the likelihood has a constant curvature.
    It stays coarse if no machine can come near the log-likelihood `needed`.
    """
    rows = len(recording.known)
    low, width = np.zeros(len(family)), np.sqrt(MAX_FLIP)
    while True:
        spacing = width / (LANES - 1)
        roots = low[:, None] + spacing * np.arange(LANES)
        grid = log_likelihood(family, recording, roots**2)
        best, root = grid.max(axis=1), roots[np.arange(len(roots)), grid.argmax(axis=1)]
        slack = rows * spacing**2  # what the grid can cost
        kept = _leaders(best, MARGIN + slack)
        family, best, root = family[kept], best[kept], root[kept]
        if slack < 0.1 or best[0] + MARGIN + slack < needed:
            return family, np.maximum(root**2, MIN_FLIP), best
        low, width = np.maximum(root - spacing, 0), 2 * spacing


def _leaders(scores: NDArray[np.float64], margin: float) -> NDArray[np.int64]:
    close = np.flatnonzero(scores >= scores.max() - margin)
    return close[np.argsort(-scores[close], kind="stable")]


@kernel(fastmath=True, error_model="numpy")
def _forward(
    next_state: Table,
    output: Table,
    emission: NDArray[np.float64],  # (machines, 3, LANES): of a wrong, right and unknown output
    seen: NDArray[np.int64],
    probability: NDArray[np.float64],
    restart: NDArray[np.bool_],
    result: NDArray[np.float64],
) -> None:
    states, lanes = next_state.shape[1], result.shape[1]
    belief = np.empty((2, states, lanes))  # before and after a row, in turns
    for m in range(len(next_state)):
        for row in range(len(seen)):
            now, after = row & 1, 1 - (row & 1)
            if restart[row]:
                belief[now] = 1 / states
            belief[after] = 0
            for s in range(states):
                for i in range(2):
                    chance = probability[row] if i else 1 - probability[row]
                    case = np.uint8((output[m, s, i] == seen[row]) + 2 * (seen[row] < 0))
                    target = np.uint8(next_state[m, s, i])
                    for lane in range(lanes):
                        weight = chance * emission[m, case, lane]
                        belief[after, target, lane] += weight * belief[now, s, lane]
            if row % 16 == 15 or row + 1 == len(seen) or restart[row + 1]:
                for lane in range(lanes):
                    total = 0.0
                    for s in range(states):
                        total += belief[after, s, lane]
                    for s in range(states):
                        belief[after, s, lane] /= total
                    result[m, lane] += np.log(total)
