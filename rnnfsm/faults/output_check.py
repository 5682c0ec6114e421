"""Test outputs against a machine when the inputs were not recorded, by their autocorrelation.

For each group of output symbols, let x be its indicator and R(τ) = E[x_t x_{t+τ}]. Noise that
turns a share ε of the outputs into another of the K symbols gives x the mean αx + β, with
α = 1 − εK/(K − 1) and β = ε·|group|/(K − 1), so that

    R'(0) = αR(0) + β        R'(τ) = α²R(τ) + 2αβR(0) + β².

The statistic is the Mahalanobis distance from the recorded R to the nearest R'. Its p-value is
its rank among simulated recordings that are treated alike (a parametric bootstrap).
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rnnfsm.faults.spelling import check_spelling
from rnnfsm.machine.algebra import recurrent_classes, restrict
from rnnfsm.machine.autocorrelation import exact_autocorrelation, input_distribution
from rnnfsm.machine.mealy import UNDEFINED, Machine, positions
from rnnfsm.machine.simulation import record_outputs, simulate
from rnnlab.errors import InputError
from rnnlab.recording import as_signals, as_starts
from rnnlab.symbols import Symbols

FALSE_ALARM = 0.01
LAGS = np.array([0, 1, 2, 3, 4, 6, 8, 16])
GROUPS = 12  # more output symbols than this share groups
COPIES = 199  # simulated recordings: with the real one, ranks come in steps of 0.005
MIN_ROWS = 200
MAX_COPY_ROWS = 10_000  # a longer recording is compared by the 1/√rows law
MAX_STATES = 1024
FLIPS = 0.2 * np.linspace(0, 1, 1500) ** 2  # the noise rates that count as "the same machine"

Verdict = Literal["consistent", "departs", "insufficient"]


@dataclass(frozen=True, eq=False)
class OutputCheck:
    """`departs` is a false alarm on a share `false_alarm` of the machine's own recordings."""

    verdict: Verdict
    reason: str
    p_value: float
    false_alarm: float
    flip: float  # the noise rate that fits best
    groups: tuple[tuple[str, ...], ...]  # of output symbols
    lags: NDArray[np.int64]
    recorded: NDArray[np.float64]  # (groups, lags): R(τ)
    expected: NDArray[np.float64]  # (groups, lags): the machine's, with noise
    spread: NDArray[np.float64]  # (groups, lags): the standard deviation of a recorded value


def check_outputs(
    machine: Machine,
    outputs: ArrayLike | Symbols,
    *,
    input_prob: ArrayLike | None = None,
    starts: ArrayLike | None = None,
    seed: int = 0,
) -> OutputCheck:
    """Could `machine`, running on independent random inputs, have made these noisy outputs?

    Args:
        machine: A complete machine that settles in one set of states.
        outputs: (rows,) or (rows, columns).
        input_prob: The probability of each input or, of two, that of 1. By default all are equal.
        starts: The rows on which episodes begin; all begin mid-run.
        seed: Of the simulated recordings.

    Returns:
        The verdict, its p-value, and the autocorrelations that were compared.

    Raises:
        InputError: If the machine cannot be tested so, or the outputs are not spelled as its own.
    """
    recorded = as_signals(outputs)
    check_spelling("output", recorded, machine)
    if input_prob is None:
        input_prob = np.full(len(machine.inputs), 1 / len(machine.inputs))
    weights = input_distribution(machine, input_prob)
    machine = _settled(machine)
    group = (np.arange(len(machine.outputs)) % GROUPS).astype(np.int8)
    theory = _noisy_autocorrelations(machine, weights, group)
    # A symbol that the machine never gives falls into a group that nothing counts.
    shown = np.append(group, np.int8(GROUPS))[positions(recorded.alphabet, machine.outputs)]
    rows, clock, episode = _layout(recorded, starts)
    observed, pairs = _autocorrelations(shown[recorded.codes[rows]][None], clock, group)

    random, head = np.random.default_rng(seed), clock < MAX_COPY_ROWS
    runs, (calibration, test) = _copies(machine, weights, clock[head], episode[head], random)

    def deviations(copies: NDArray[np.int32], fit: int) -> NDArray[np.float64]:
        """How far noisy copies fall from the theory, scaled to the length of the recording."""
        noisy = record_outputs(machine, copies.ravel(), FLIPS[fit], random)[0].codes
        values, counts = _autocorrelations(group[noisy].reshape(copies.shape), clock[head], group)
        return (values - theory[fit]) * np.sqrt(counts / np.maximum(pairs, 1))

    theory, fit = theory * (pairs > 0), len(FLIPS) // 2
    for _ in range(2):  # the weights depend on the noise rate, and its estimate on the weights
        scatter = deviations(calibration, fit)
        whiten = _whitening(scatter, floor=2 / len(rows))
        fit = int(_distances(observed, theory, whiten).argmin())
    copies = theory[fit] + deviations(test, fit)
    distance = _distances(np.concatenate([observed, copies]), theory, whiten).min(axis=1)
    p_value = float(np.mean(distance >= distance[0]))

    verdict, reason = _judge(p_value, len(rows), runs)
    groups = tuple(machine.outputs[first::GROUPS] for first in range(group.max() + 1))
    spread = np.sqrt(np.mean(scatter**2, axis=0))
    figures = float(FLIPS[fit]), groups, LAGS, observed[0], theory[fit], spread
    return OutputCheck(verdict, reason, p_value, FALSE_ALARM, *figures)


def _settled(machine: Machine) -> Machine:
    """The part of the machine in which it runs for good, if its outputs there are predictable."""
    classes = recurrent_classes(machine)
    problems = {
        "it does not settle in one set of states": len(classes) != 1,
        "its outputs have don't-care bits": machine.dont_care,
        "it has a single output": len(machine.outputs) < 2,
        f"it has over {MAX_STATES} states": len(machine.states) > MAX_STATES,
    }
    for problem, present in problems.items():
        if present:
            raise InputError(f"this machine cannot be tested without inputs=: {problem}")
    return restrict(machine, classes[0])


def _layout(recorded: Symbols, starts: ArrayLike | None) -> tuple[NDArray[np.int64], ...]:
    """The rows with a known output, their times, and their episodes.

    On this clock, a new episode or a long gap takes just too long for any pair to span it.
    """
    rows = np.flatnonzero(recorded.codes != UNDEFINED)
    if not len(rows):
        raise InputError("every output is empty or unknown; check outputs=")
    episode = np.searchsorted(as_starts(starts, len(recorded.codes)), rows, side="right")
    apart = (np.diff(episode) > 0) | (np.diff(rows) > LAGS[-1])
    clock = np.cumsum(np.where(apart, LAGS[-1] + 1, np.diff(rows)))
    return rows, np.append(0, clock), np.append(0, np.cumsum(apart))


def _copies(
    machine: Machine,
    weights: NDArray[np.float64],
    clock: NDArray[np.int64],
    episode: NDArray[np.int64],
    random: np.random.Generator,
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """One run in consecutive pieces; and from it (2, copies, rows) with the recording's gaps.

    A copy's first episode lies in a piece of its own, and each later one anywhere in the run.
    """
    count, length = 2 * COPIES, int(clock[-1]) + 1
    run = simulate(machine, count * length, weights=weights, seed=random).trace.outputs.codes
    offsets = random.integers(len(run), size=(count, episode[-1] + 1))
    offsets[:, 0] = np.arange(count) * length
    copies = run.take(offsets[:, episode] + clock, mode="wrap")
    return run.reshape(count, length), copies.reshape(2, COPIES, -1)


def _noisy_autocorrelations(
    machine: Machine, weights: NDArray[np.float64], group: NDArray[np.int8]
) -> NDArray[np.float64]:
    """(flips, groups, lags): R' for each noise rate."""
    members = np.unique(group)[:, None] == group
    exact = [exact_autocorrelation(machine, weights, LAGS[-1], values=1 * x) for x in members]
    R = np.array(exact)[:, LAGS]
    each = FLIPS[:, None, None] / (len(group) - 1)
    alpha, beta = 1 - each * len(group), each * members.sum(axis=1, keepdims=True)
    apart = alpha**2 * R + 2 * alpha * beta * R[:, :1] + beta**2
    return np.where(LAGS == 0, alpha * R + beta, apart)


def _autocorrelations(
    series: NDArray[np.int8], clock: NDArray[np.int64], group: NDArray[np.int8]
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """(copies, groups, lags) means over the pairs of rows τ apart on `clock`, and their number."""
    spaced = np.full((len(series), clock[-1] + 1 + LAGS[-1]), UNDEFINED, np.int8)
    spaced[:, clock] = series

    def count(marks: NDArray[np.bool_]) -> NDArray[np.int64]:
        pairs = (marks[:, lag:] & marks[:, : marks.shape[1] - lag] for lag in LAGS)
        return np.stack([np.bitwise_count(np.packbits(p, axis=1)).sum(axis=1) for p in pairs], 1)

    pairs = count(spaced[:1] != UNDEFINED)[0]
    hits = np.stack([count(spaced == label) for label in np.unique(group)], axis=1)
    return hits / np.maximum(pairs, 1), pairs


def _whitening(scatter: NDArray[np.float64], floor: float) -> NDArray[np.float64]:
    """A matrix that gives `scatter` unit covariance. No deviation below `floor` counts."""
    flat = scatter.reshape(len(scatter), -1)
    variances, axes = np.linalg.eigh(flat.T @ flat / len(flat))
    return axes / np.sqrt(variances + floor**2)


def _distances(
    values: NDArray[np.float64], theory: NDArray[np.float64], whiten: NDArray[np.float64]
) -> NDArray[np.float64]:
    """(copies, flips)"""
    ours, theirs = (side.reshape(len(side), -1) @ whiten for side in (values, theory))
    return np.array([np.sum((theirs - copy) ** 2, axis=1) for copy in ours])


def _judge(p_value: float, rows: int, pieces: NDArray[np.int32]) -> tuple[Verdict, str]:
    """If neighbouring `pieces` of a run are alike, the machine has not mixed within one."""
    if rows < MIN_ROWS:
        return "insufficient", f"a test without inputs needs {MIN_ROWS} outputs; there are {rows}"
    shares = np.mean(pieces == np.bincount(pieces.ravel()).argmax(), axis=1)
    shares -= shares.mean()
    if shares[1:] @ shares[:-1] > 0.3 * (shares @ shares) + 1e-4:
        return "insufficient", "the machine changes too slowly for a test of this length"
    if p_value <= FALSE_ALARM:
        return "departs", (
            "the outputs' autocorrelation is not the machine's: the device differs, or its "
            "inputs are not independent with the probabilities in input_prob="
        )
    return "consistent", "the outputs' autocorrelation fits the machine's, which proves no more"
