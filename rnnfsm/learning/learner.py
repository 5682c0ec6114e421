"""From a recording to a machine and a verdict."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rnnfsm.inference.fit import lay_over
from rnnfsm.inference.noise import Noise
from rnnfsm.inference.rows import Floats, Rows, prepare
from rnnfsm.learning.export import as_tables, export
from rnnfsm.learning.search.prior import settle
from rnnfsm.learning.search.stages import grow, refit
from rnnfsm.machine.mealy import UNDEFINED, Machine
from rnnfsm.verdict.learned import Verdict, judge
from rnnfsm.verdict.written import run_freely
from rnnlab.monitor import SILENT, Monitor
from rnnlab.recording import Recording
from rnnlab.symbols import UNKNOWN, Symbols
from rnnlab.threads import one_thread

HELD_OUT = 10  # the last tenth of the rows


@dataclass(frozen=True, eq=False)
class Learning:
    """The best machine that was found, and how far it can be trusted."""

    machine: Machine
    verdict: Verdict
    reason: str  # one line: the cause and, unless explained, a remedy
    untried: tuple[str, ...]  # inputs that the recording avoids, in the signals' names
    flip: float  # the share of outputs that the machine misses, running freely as written
    slips: NDArray[np.int64]  # the rows on which it would have to be put back in step
    held_out_misses: int  # by the machine as it stood before it saw those rows
    held_out_rows: int
    doubt: Floats  # (states, inputs): the chance that each is wrong, by the rows alone, or NaN
    states: NDArray[np.int32]  # (rows,): the state before each input, or −1
    mismatch: NDArray[np.int8]  # (rows,): 1 where the output is missed, 0 where not, or −1


@one_thread()
def learn(
    inputs: ArrayLike | Symbols,
    outputs: ArrayLike | Symbols,
    *,
    starts: ArrayLike | None = None,
    reset: bool = False,
    seed: int = 0,
    device: str = "cpu",
    monitor: Monitor = SILENT,
) -> Learning:
    """Learn a Mealy machine from a recording that may start mid-run and hold wrong outputs.

    Args:
        inputs: (rows,) or (rows, columns), or a dictionary of columns. None and NaN are unknown.
        outputs: Likewise: row `t` holds the output made on consuming input `t`.
        starts: The rows on which episodes begin.
        reset: Whether all episodes begin in one state.
        seed: Of the search.
        device: Where a network would run. The search itself needs none.
        monitor: Receives progress.

    Returns:
        The machine with the shortest description of the rows, and the verdict on it.

    Raises:
        InputError: If the arrays disagree in length, or pass a limit.
    """
    recording = Recording.from_arrays(inputs, outputs, starts=starts)
    return learn_table(recording, reset, seed, monitor)


def learn_table(recording: Recording, reset: bool, seed: int, monitor: Monitor) -> Learning:
    """The best machine that is a plain table over the recorded symbols."""
    rows, random = prepare(recording, reset), np.random.default_rng(seed)
    cut = len(rows) - len(rows) // HELD_OUT
    early = settle(grow(rows[:cut], random, monitor), random)
    missed = run_freely(lay_over(rows, early.tables))[1][cut:]
    held_out = int(missed.sum()), int(np.count_nonzero(rows.outputs[cut:] != UNKNOWN))
    fit = settle(refit(rows, early, random, monitor), random)
    return assess(recording, rows, export(fit), fit.tables.noise.flip, held_out)


def assess(
    recording: Recording, rows: Rows, machine: Machine, flip: float, held_out: tuple[int, int]
) -> Learning:
    """Judge a machine, however it was found.

    Args:
        recording: What it was learned from.
        rows: The same, from `prepare`.
        machine: With the inputs and outputs of `rows`, in their order. Its counts are made here.
        flip: About what share of the outputs it misses.
        held_out: Its misses on the last rows before it had learned from them, and their number.
    """
    noise = Noise(max(flip, 0.5 / (len(rows) + 1)), len(rows.output_names))
    fit = lay_over(rows, as_tables(machine, noise))
    counts = np.bincount(fit.cells, minlength=machine.output.size).reshape(machine.output.shape)
    machine = replace(
        machine,
        counts=counts * machine.defined,
        input_columns=recording.inputs.columns,
        output_columns=recording.outputs.columns,
    )
    found = judge(fit, machine, held_out, recording.inputs)

    states, mismatch = np.full(len(recording), UNDEFINED, "i4"), np.full(len(recording), -1, "i1")
    states[rows.source] = np.where(fit.sure, found.states, UNDEFINED)
    mismatch[rows.source] = np.where(fit.sure & (rows.outputs != UNKNOWN), found.misses, -1)
    doubt = np.where(machine.defined, found.doubt / (1 + found.doubt), np.nan)
    slips = rows.source[fit.slips & rows.settled]
    verdict = found.verdict, found.reason, found.untried
    return Learning(machine, *verdict, found.flip, slips, *held_out, doubt, states, mismatch)
