"""Learn a machine from its outputs and the probability of its input."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rnnfsm.blind.correlations import Correlations, measure
from rnnfsm.blind.process import probability_levels, same_process
from rnnfsm.blind.rows import prepare
from rnnfsm.blind.search import MAX_STATES, Finalist, search
from rnnfsm.machine.algebra import renumber
from rnnfsm.machine.mealy import Machine
from rnnfsm.verdict.blind import held_out_gain, judge
from rnnfsm.verdict.forecast import forecast, held_out
from rnnlab.errors import InputError
from rnnlab.monitor import SILENT, Monitor
from rnnlab.recording import Recording
from rnnlab.symbols import UNKNOWN, Symbols

TIE = 5.0  # nats: odds of about 150 to 1
NEGLIGIBLE = 12.0
PARSIMONY = 1.0  # nats a state: a near tie goes to the smaller machine, with no more confidence


@dataclass(frozen=True, eq=False)
class Tie:
    """Another machine that the recording supports about as well."""

    machine: Machine
    same_process: bool  # then no length of recording at a steady probability would decide
    delay: int
    extra_cost: float  # nats; negative for a larger machine that is just ahead


@dataclass(frozen=True, eq=False)
class BlindResult:
    """The best machine, and how far the outputs pin it down."""

    machine: Machine  # its counts are expected ones, since no input was seen
    verdict: str  # explained, insufficient or unexplained
    reason: str
    flip: float
    delay: int
    ties: tuple[Tie, ...]
    confidence: float  # the posterior probability of its output process, among the machines tried
    held_out_gain: float  # nats, over independent draws
    correlations: Correlations  # as measured on the fitting rows


def learn_blind(
    outputs: ArrayLike | Symbols,
    input_prob: ArrayLike,
    *,
    starts: ArrayLike | None = None,
    max_states: int = MAX_STATES,
    seed: int = 0,
    monitor: Monitor = SILENT,
) -> BlindResult:
    """Find the machine behind `outputs`, whose binary inputs were drawn independently.

    Args:
        outputs: (rows,) or (rows, columns). None and NaN are unknown.
        input_prob: The probability of input 1: one number, or one for each row.
        starts: The rows on which episodes begin.
        max_states: The largest size that is tried.
        seed: Of the order in which rows are used.
        monitor: Receives progress.

    Returns:
        The machine with the shortest description of four fifths of the rows, its ties, and a
        verdict that rests on the other fifth.

    Raises:
        InputError: If a probability is none, or the outputs pass a limit.
    """
    if not 1 <= max_states <= MAX_STATES:
        raise InputError(f"max_states must lie between 1 and {MAX_STATES}")
    given = Recording.from_arrays(None, outputs, starts=starts)
    recording = prepare(given, input_prob)
    fitting = replace(recording, outputs=np.where(held_out(recording), UNKNOWN, recording.outputs))
    correlations = measure(fitting)
    found = search(fitting, correlations, max_states, np.random.default_rng(seed), monitor)
    best, *others = sorted(
        found, key=lambda c: round(c.cost + PARSIMONY * len(c.machine.states), 6)
    )
    rivals = _rivals(best, others, probability_levels(recording.probability))
    odds = np.exp([-rival.extra_cost for rival in rivals])
    confidence = 1 - odds[[not rival.same_process for rival in rivals]].sum() / (1 + odds.sum())

    forecasts = forecast(best.machine, best.flip, recording)
    gain = held_out_gain(recording, forecasts)
    verdict, reason = judge(recording, forecasts, best.flip, confidence, gain)
    counts = np.rint(forecasts.counts).astype(np.int64)
    machine = replace(best.machine, counts=counts, output_columns=given.outputs.columns)
    return BlindResult(
        machine=renumber(machine),
        verdict=verdict,
        reason=reason,
        flip=float(best.flip),
        delay=best.delay,
        ties=tuple(rival for rival in rivals if _ties(rival, machine)),
        confidence=float(confidence),
        held_out_gain=gain,
        correlations=correlations,
    )


def _rivals(best: Finalist, others: list[Finalist], levels: ArrayLike) -> list[Tie]:
    return [
        Tie(other.machine, same_process(other.machine, best.machine, levels), other.delay, extra)
        for other in others
        if (extra := float(other.cost - best.cost)) < NEGLIGIBLE
    ]


def _ties(rival: Tie, machine: Machine) -> bool:
    """Larger machines with the same process always exist, so those do not count."""
    larger = len(rival.machine.states) > len(machine.states)
    return rival.extra_cost < TIE and not (larger and rival.same_process)
