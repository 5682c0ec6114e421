"""`learn`: a plain table or an extended machine, whichever explains the recording."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rnnfsm.inference.rows import MAX_ROWS, Integers
from rnnfsm.learning.learner import HELD_OUT, Learning, learn_table
from rnnfsm.machine.conversion import flat_states, flatten
from rnnfsm.machine.extended import ExtendedMachine
from rnnfsm.machine.mealy import UNDEFINED, Machine, positions
from rnnfsm.machine.naming import with_state_names
from rnnfsm.machine.replay import Replay, replay
from rnnfsm.machine.transitions import bit_width
from rnnfsm.rtl.learner import Learner
from rnnfsm.rtl.subject import Subject
from rnnfsm.verdict.extended import judge_extended
from rnnfsm.verdict.misses import excess
from rnnlab.errors import InputError
from rnnlab.monitor import SILENT, Monitor
from rnnlab.recording import Recording
from rnnlab.symbols import Symbols
from rnnlab.threads import one_thread

MAX_SIGNALS = 64
MAX_WIDTH = 1024  # bits of one bus
MAX_BITS = 4096  # of all signals together
NARROW = 16  # input symbols, up to which a table is tried first
TABULAR = 64  # input or output symbols, past which a table is the last resort
ROWS_A_SYMBOL = 200  # that such a table needs
FIRST_ROWS = 100_000  # that an extended machine is first learned from; then ten times as many
MAX_CELLS = 2e8  # rows × bits that it is ever learned from
LONG_WAIT = 8  # rows without a change of output, which a counter may be behind
RANKS = {"explained": 0, "partial": 0, "insufficient": 1, "unexplained": 2}


@one_thread()
def learn(
    inputs: ArrayLike | Symbols | None,
    outputs: ArrayLike | Symbols,
    *,
    starts: ArrayLike | None = None,
    reset: bool = False,
    seed: int = 0,
    device: str = "cpu",
    monitor: Monitor = SILENT,
) -> Learning:
    """Learn a machine from a recording that may start mid-run and hold wrong outputs.

    Args:
        inputs: (rows,) or (rows, columns), or a dictionary of columns, whose keys name the
            signals. None and NaN are unknown. With None for the whole, the outputs are a log of
            events.
        outputs: Likewise: row `t` holds the output made on consuming input `t`.
        starts: The rows on which episodes begin.
        reset: Whether all episodes begin in one state.
        seed: Of the search.
        device: Where a network trains, if wide inputs call for one.
        monitor: Receives progress.

    Returns:
        The best machine that was found, and the verdict on it.

    Raises:
        InputError: If the arrays disagree in length, or pass a limit.
    """
    recording = Recording.from_arrays(inputs, outputs, starts=starts)
    _check_limits(recording)
    found = []
    for learning in _attempts(recording, reset, seed, device, monitor):
        found.append(learning)
        if RANKS[learning.verdict] == 0 and _complete(learning):
            break
    least = min(map(_unaccounted, found))
    return min(found, key=lambda learning: _rank(learning, least))


def _check_limits(recording: Recording) -> None:
    signals = (*recording.inputs.signals, *recording.outputs.signals)
    widest = max(signals, key=lambda signal: signal.width)
    for what, size, limit in (
        ("rows", len(recording), MAX_ROWS),
        ("signals", len(signals), MAX_SIGNALS),
        (f"bits of {widest.name or 'one signal'}", widest.width, MAX_WIDTH),
        ("bits in all", sum(signal.width for signal in signals), MAX_BITS),
    ):
        if size > limit:
            option = "rows=" if what == "rows" else "inputs= and outputs="
            raise InputError(
                f"{size:,} {what} pass the limit of {limit:,}; choose some by {option}"
            )


def _attempts(
    recording: Recording, reset: bool, seed: int, device: str, monitor: Monitor
) -> Iterator[Learning]:
    """The learners that suit the recording, the more promising first."""
    signals = (*recording.inputs.signals, *recording.outputs.signals)
    if not recording.inputs or not all(signal.width for signal in signals):
        yield learn_table(recording, reset, seed, monitor)
        return
    if not recording.tabular:
        yield learn_extended(recording, reset, seed, device, monitor)
        return
    symbols = len(recording.inputs.alphabet), len(recording.outputs.alphabet)
    early = symbols[0] > NARROW or symbols[1] > TABULAR
    if early := early or _shows_variables(recording.part(0, FIRST_ROWS), reset, seed):
        yield (learning := learn_extended(recording, reset, seed, device, monitor))
        hopeless = max(symbols) > len(recording) / ROWS_A_SYMBOL
        if max(symbols) > TABULAR and (hopeless or learning.verdict != "unexplained"):
            return
    yield (table := learn_table(recording, reset, seed, monitor))
    if not early and (table.verdict == "unexplained" or not _complete(table)):
        yield learn_extended(recording, reset, seed, device, monitor, table)


def _complete(learning: Learning) -> bool:
    """Whether it leaves nothing that guards or registers might fill in: data, damage, or a cell
    that was never seen, such as a reset in a rare state."""
    machine = learning.machine
    if learning.predicted < 1 or learning.repairs:
        return False
    lines = isinstance(machine, Machine) and bit_width(machine.inputs) > 1
    return not (lines and (learning.uses == 0).any())


def _unaccounted(learning: Learning) -> float:
    """The share of rows that a machine misses, calls data, or calls damaged."""
    repairs = sum(map(len, learning.repairs.values()))
    return learning.flip + 1 - learning.predicted + repairs / len(learning.states)


def _rank(learning: Learning, least: float) -> tuple[object, ...]:
    """Lower is better. A claim of data or damage falls if another machine needs half as much."""
    claims, share = learning.predicted < 1 or bool(learning.repairs), _unaccounted(learning)
    rank = 2 if claims and share > 2 * least else RANKS[learning.verdict]
    return rank == 2, round(share, 4) if rank == 2 else rank, not _complete(learning)


def _shows_variables(recording: Recording, reset: bool, seed: int) -> bool:
    """Whether a first look finds a register or a counter."""
    codes = recording.outputs.codes
    waits = np.diff(np.flatnonzero(np.diff(codes, prepend=-2, append=-2)))
    if waits @ waits < LONG_WAIT * len(codes) and len(recording.outputs.alphabet) <= LONG_WAIT:
        return False
    return Learner(Subject(recording, reset), np.random.default_rng(seed), SILENT).promising()


def learn_extended(
    recording: Recording,
    reset: bool,
    seed: int,
    device: str,
    monitor: Monitor,
    table: Learning | None = None,
) -> Learning:
    """The best machine with guards, counters and registers. A `table` lends it a start."""

    def table_states(inputs: Integers, outputs: Integers, starts: Integers) -> Integers:
        unknown = (np.ma.masked_less(codes, 0) for codes in (inputs, outputs))
        return learn_table(
            Recording.from_arrays(*unknown, starts=starts), reset, seed, monitor
        ).states.astype(np.int64)

    total, random = len(recording), np.random.default_rng(seed)
    bits = sum(signal.width for signal in (*recording.inputs.signals, *recording.outputs.signals))
    cut, most = total - total // HELD_OUT, int(MAX_CELLS / bits)
    sizes = sorted(
        {
            min(size, most)
            for size in (
                *(min(FIRST_ROWS * 10**k, cut) for k in range(2)),
                min(total, 10 * FIRST_ROWS),
            )
        }
    )
    hint, held_out = None if table is None else table.states, (0, 0)
    for size in sizes:
        learner = Learner(
            Subject(recording.part(0, size), reset),
            random,
            monitor,
            device,
            hint,
            None if hint is not None else table_states,
        )
        machine, settled = learner.learn()
        machine = with_state_names(machine)
        run = replay(machine, recording, reset=reset)
        if size <= cut:
            held_out = int(run.misses[cut:].sum()), int(run.scored[cut:].sum())
        inside, outside = (run.misses[rows].sum() for rows in (slice(size), slice(size, None)))
        as_good = outside == 0 or (
            inside and excess(outside, total - size, min(inside / size, 0.99)) < 5
        )
        if (settled and as_good) or (not settled and 2 * size > total):
            break
        hint = (
            replay(machine, recording.part(0, 10 * size), reset=reset, resync=True).states
            if settled
            else None
        )
    machine = _counted(machine, run)
    ruling = judge_extended(machine, recording, reset, run, held_out, seed, device)
    flat, states = flatten(machine) if recording.tabular else None, run.states
    if flat is not None:
        states, symbols = flat_states(flat, machine, run), recording.inputs
        inputs = np.append(positions(symbols.alphabet, flat.inputs), UNDEFINED)[symbols.codes]
        cells = (states.astype(np.int64) * len(flat.inputs) + inputs)[(states >= 0) & (inputs >= 0)]
        flat = replace(
            flat, counts=np.bincount(cells, minlength=flat.output.size).reshape(flat.output.shape)
        )
    return Learning(
        machine=flat or machine,
        verdict=ruling.verdict,
        reason=ruling.reason,
        untried=ruling.untried,
        flip=run.flip,
        slips=ruling.slips,
        held_out_misses=held_out[0],
        held_out_rows=held_out[1],
        doubt=np.zeros((0, 0)),
        states=states,
        mismatch=np.where(run.scored, run.misses, UNDEFINED).astype(np.int8),
    )


def _counted(machine: ExtendedMachine, run: Replay) -> ExtendedMachine:
    """The machine with how often the run took each transition."""
    transitions = []
    for state, own in enumerate(machine.transitions):
        taken = run.transitions[(run.states == state) & (run.transitions >= 0)]
        counts = np.bincount(taken, minlength=len(own)).tolist()
        transitions.append(
            tuple(move._replace(rows=n) for move, n in zip(own, counts, strict=True))
        )
    return replace(machine, transitions=tuple(transitions))
