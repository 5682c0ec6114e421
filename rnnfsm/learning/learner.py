"""From a recording to a machine and a verdict."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rnnfsm.learning.doubt import settle, transition_doubt
from rnnfsm.learning.export import as_tables, export
from rnnfsm.learning.fit import lay_over
from rnnfsm.learning.rows import Floats, Rows, prepare
from rnnfsm.learning.stages import Stages
from rnnfsm.learning.verdict import Verdict, judge
from rnnfsm.machine.mealy import UNDEFINED, Machine
from rnnlab.monitor import SILENT, Monitor
from rnnlab.recording import Recording
from rnnlab.symbols import Symbols
from rnnlab.threads import one_thread

HELD_OUT = 10  # the last tenth of the rows


@dataclass(frozen=True, eq=False)
class Learning:
    """The best machine that was found, and how far it can be trusted."""

    machine: Machine
    verdict: Verdict
    reason: str  # one line: the cause and, unless explained, a remedy
    flip: float  # the share of outputs that the machine misses
    held_out_misses: int  # by the machine as it stood before it saw those rows
    held_out_rows: int
    doubt: Floats  # (states, inputs): the chance that each is wrong, by the rows alone, or NaN
    states: NDArray[np.int32]  # (rows,): the state before each input, or −1
    mismatch: NDArray[np.int8]  # (rows,): 1 where the output is missed, 0 where not, or −1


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

    `inputs` and `outputs` have shape (rows,) or (rows, columns); None and NaN are unknown.
    `starts` lists the rows where episodes begin, and `reset` says that they share a start state.
    """
    trace = Recording.from_arrays(inputs, outputs, starts=starts)
    with one_thread():
        return _learn(trace, prepare(trace, reset), np.random.default_rng(seed), device, monitor)


def _learn(
    trace: Recording, rows: Rows, random: np.random.Generator, device: str, monitor: Monitor
) -> Learning:
    stages, cut = Stages(rows, random, device, monitor), len(rows) - len(rows) // HELD_OUT
    frozen = lay_over(rows, settle(stages.grow(cut), random).tables, random)
    held_out = int((frozen.misses | frozen.jumps)[cut:].sum()), int(frozen.scored[cut:].sum())

    fit = settle(stages.refit(), random)
    machine = replace(
        export(fit), input_columns=trace.inputs.columns, output_columns=trace.outputs.columns
    )
    fit = lay_over(rows, as_tables(machine, fit.tables.flip), random)
    odds = transition_doubt(fit)
    verdict, reason = judge(fit, machine, odds, held_out)

    states, mismatch = np.full(len(trace), UNDEFINED, np.int32), np.full(len(trace), -1, np.int8)
    states[rows.source] = np.where(fit.sure, fit.states, UNDEFINED)
    mismatch[rows.source] = np.where(fit.sure & fit.scored, fit.misses, -1)
    doubt = np.where(machine.defined, odds / (1 + odds), np.nan)
    return Learning(machine, verdict, reason, fit.flip, *held_out, doubt, states, mismatch)
