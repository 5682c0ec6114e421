"""`fsm_learn`: learn a machine from a recording of its inputs and outputs."""

from typing import Any

import numpy as np

from rnnfsm.inference.rows import MAX_ROWS, prepare
from rnnfsm.jobs.files import write_machine
from rnnfsm.learning.learner import Learning, learn
from rnnfsm.learning.plots import plot_evidence
from rnnfsm.machine.comparison import compare
from rnnfsm.machine.formats import read_machine
from rnnfsm.machine.mealy import THIN, Machine
from rnnfsm.machine.simulation import simulate
from rnnfsm.options import LearnOptions
from rnnfsm.verdict.next_inputs import next_inputs
from rnnfsm.verdict.wording import signal_values
from rnnlab.errors import InputError
from rnnlab.recording import Recording
from rnnlab.run import Report, Run
from rnnlab.states_vcd import states_vcd
from rnnlab.symbols import Symbols

EPISODE_LENGTH = 20  # rows, when a machine is simulated with reset=true
DOUBTFUL = 0.01
MAX_LISTED = 100  # doubtful transitions, or untried words, in result.json
MAX_SHOWN = 5


def run(options: LearnOptions, run: Run) -> Report:
    """Learn, write the machine and, given `machine=`, compare with it afterwards."""
    trace, reference, notes = _simulate(options) if options.data is None else _read(options)
    reset = options.reset or trace.reset
    found = learn(
        trace.inputs or None,
        trace.outputs,
        starts=trace.starts,
        reset=reset,
        seed=options.seed,
        device=options.device,
        monitor=run,
    )
    machine = found.machine
    write_machine(run, machine)
    run.figure("evidence", plot_evidence(found))
    if waveform := states_vcd(trace, Symbols(found.states, machine.states), found.mismatch):
        run.write_text("states.vcd", waveform)
    if trace.inputs and found.verdict != "explained":
        _write_next_inputs(run, machine, trace, reset, options.seed)
    repairs = sorted((row, kind) for kind, rows in found.repairs.items() for row in rows.tolist())
    result = {
        "verdict": found.verdict,
        "reason": found.reason,
        "states": len(machine.states),
        "flip": found.flip,
        "slips": len(found.slips),
        "untried": found.untried[:MAX_LISTED],
        "predicted": found.predicted,
        "repairs": {kind: len(rows) for kind, rows in found.repairs.items()},
        "equivalent": None,
        "rows": len(trace),
        "episodes": len(trace.starts),
        "held_out_rows": found.held_out_rows,
        "held_out_misses": found.held_out_misses,
        "transitions": int(machine.defined.sum()),
        "thin": int(machine.thin.sum()),
        "unseen": int((~machine.defined).sum()),
        "doubtful": _doubtful(found),
    }
    lines = [
        f"verdict: {found.verdict}: {found.reason}",
        f"states: {result['states']}; outputs missed: {found.flip:.2%} of {len(trace):,} rows"
        + f"; it loses the state {len(found.slips):,} times" * bool(len(found.slips)),
        f"transitions: {result['transitions']:,} seen, {result['thin']:,} of them fewer than "
        f"{THIN} times; {result['unseen']:,} never seen",
        *(f"untried: {line}" for line in found.untried[:MAX_SHOWN]),
    ]
    if len(machine.branches):
        lines.append(f"outputs predicted: {found.predicted:.1%} of the rows; the others vary")
    if repairs:
        rows, kinds = zip(*repairs, strict=True)
        run.write_table("repairs.csv", {"row": trace.rows[list(rows)], "damage": list(kinds)})
        counts = ", ".join(f"{len(rows):,} {kind}" for kind, rows in found.repairs.items())
        lines.append(f"repaired rows, listed in repairs.csv: {counts}")
    if reference is not None:
        comparison = compare(machine, reference, reset=reset)
        result["equivalent"] = comparison.equivalent
        answer = "yes" if comparison.equivalent else "no"
        lines.append(f"equivalent to machine=: {answer}, {comparison.explanation}")
    return Report(result, [*lines, *notes])


def _read(options: LearnOptions) -> tuple[Recording, Machine | None, tuple[str, ...]]:
    from rnnlab.captures import read_capture

    trace, reference = read_capture(options), None
    if options.machine is not None:
        reference = read_machine(options.machine, inputs=trace.inputs.alphabet)
    return trace, reference, trace.notes


def _simulate(options: LearnOptions) -> tuple[Recording, Machine, tuple[str, ...]]:
    if options.machine is None:
        raise InputError("give a recording with data=, or a machine to simulate with machine=")
    if options.steps > MAX_ROWS:
        raise InputError(f"steps={options.steps} passes the limit of {MAX_ROWS:,} rows")
    machine = read_machine(options.machine)
    trace = simulate(
        machine,
        options.steps,
        flip=options.flip,
        seed=options.seed,
        episode_length=EPISODE_LENGTH if options.reset else None,
    ).trace
    return trace, machine, (f"simulated {options.steps:,} rows, {options.flip:.1%} of them wrong",)


def _write_next_inputs(
    run: Run, machine: Machine, trace: Recording, reset: bool, seed: int
) -> None:
    symbols, episodes = next_inputs(machine, prepare(trace, reset), seed)
    names = [signal.name or "input" for signal in trace.inputs.signals]
    values = {symbol: signal_values(trace.inputs, symbol) for symbol in set(symbols)}
    table = {name: [values[symbol][k] for symbol in symbols] for k, name in enumerate(names)}
    run.write_table("next_inputs.csv", {"episode": episodes, **table} if reset else table)


def _doubtful(found: Learning) -> list[dict[str, Any]]:
    """The transitions that may be wrong, the likeliest first."""
    machine, doubt = found.machine, np.nan_to_num(found.doubt).ravel()
    cells = np.argsort(-doubt, kind="stable")[: min(np.count_nonzero(doubt > DOUBTFUL), MAX_LISTED)]
    return [
        {"from": machine.states[state], "input": machine.inputs[symbol], "doubt": doubt[cell]}
        for cell, state, symbol in zip(cells, *np.divmod(cells, len(machine.inputs)), strict=True)
    ]
