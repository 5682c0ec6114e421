"""`fsm_track`: follow a machine through a recording, and report where the device departs."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnfsm.faults.plots import plot_autocorrelation, plot_timeline
from rnnfsm.jobs.files import read_beside
from rnnfsm.machine.extended import ExtendedMachine
from rnnfsm.machine.mealy import UNDEFINED, Machine
from rnnfsm.options import TrackOptions
from rnnfsm.verdict.wording import spell
from rnnlab.captures import read_capture
from rnnlab.errors import InputError
from rnnlab.options import parse_numbers
from rnnlab.recording import Recording
from rnnlab.run import Report, Run
from rnnlab.states_vcd import states_vcd
from rnnlab.symbols import Symbols

if TYPE_CHECKING:
    from rnnfsm.faults.results import Fault

MAX_LISTED = 1000  # rows of slips in result.json


def run(options: TrackOptions, run: Run) -> Report:
    """Track the state if the inputs were recorded, and otherwise test the outputs alone."""
    if options.machine is None:
        raise InputError("name the machine to track: machine=good.kiss2, or an earlier run")
    if options.inputs is not None and options.input_prob is not None:
        raise InputError("input_prob= is for a recording without inputs; drop it, or inputs=")
    if options.inputs and not options.outputs:
        capture = read_capture(replace(options, inputs=None, outputs=options.inputs))
        capture = replace(capture, inputs=capture.outputs, outputs=capture.inputs)
    else:
        capture = read_capture(options)
    machine = read_beside(options.machine, capture)
    if isinstance(machine, Machine) and not capture.inputs and machine.inputs != ("",):
        if options.reset:
            raise InputError("reset=true needs inputs=; the test of outputs alone is made mid-run")
        report = _check_outputs(machine, capture, options, run)
    else:
        report = _track(machine, capture, options.reset or capture.reset, run)
    return Report(report.result, [*report.lines, *capture.notes])


def _track(machine: Machine | ExtendedMachine, capture: Recording, reset: bool, run: Run) -> Report:
    from rnnfsm.faults.tracker import track

    found = track(
        machine, capture.inputs, capture.outputs or None, starts=capture.starts, reset=reset
    )
    rows, total = capture.rows, len(capture.rows)
    table = {
        "row": rows,
        "state": Symbols(found.states, machine.states),
        "mismatch": np.ma.masked_equal(found.mismatch, UNDEFINED),
    }
    if capture.tabular:
        table |= {"input": capture.inputs, "output": capture.outputs}
    run.write_table("states.csv", table)
    if waveform := states_vcd(capture, Symbols(found.states, machine.states), found.mismatch):
        run.write_text("states.vcd", waveform)
    run.figure("timeline", plot_timeline(machine.states, found, capture))

    def place(index: int) -> str:
        details = [f"sample {index}"] * bool(rows[index] != index)
        if capture.times is not None:
            details.append(f"at {capture.times[index]:.12g} {capture.time_unit}".strip())
        return f"row {rows[index]}" + f" ({', '.join(details)})" * bool(details)

    known, departures = (
        np.count_nonzero(found.states != UNDEFINED),
        np.flatnonzero(found.mismatch == 1),
    )
    lines = [f"verdict: {found.verdict}: {found.reason}"]
    say = capture if isinstance(machine, Machine) else None
    if found.verdict == "unexplained" and found.reason_row is not None:
        lines[0] += f", from {place(found.reason_row)}"
    for fault in found.faults:
        lines.append(f"fault from {place(fault.first_row)}: {_describe(fault, say)}")
        lines += [f"  or, as likely: {_describe(other, say)}" for other in fault.alternatives]
    lines.append(f"state known on {known:,} of {total:,} rows")
    for label, indices in (
        ("departures", departures),
        ("slips to another state (glitches, dropped rows)", found.slips),
        ("transitions that the machine does not specify", found.unspecified),
    ):
        if len(indices):
            lines.append(f"{label}: {len(indices):,}, the first on {place(indices[0])}")
    result = {
        "verdict": found.verdict,
        "reason": found.reason,
        "states": len(machine.states),
        "rows": total,
        "known": known,
        "mismatches": len(departures),
        "time_unit": capture.time_unit,
        "flip": found.flip,
        "slips": len(found.slips),
        "slip_rows": rows[found.slips[:MAX_LISTED]],
        "unspecified": len(found.unspecified),
        "faults": [_stored(fault, capture) for fault in found.faults],
    }
    return Report(result, lines)


def _check_outputs(machine: Machine, capture: Recording, options: TrackOptions, run: Run) -> Report:
    from rnnfsm.faults.output_check import check_outputs

    given = None if options.input_prob is None else parse_numbers(options.input_prob, "input_prob")
    check = check_outputs(
        machine,
        capture.outputs,
        input_prob=None if given is None else given.squeeze(),
        starts=capture.starts,
        seed=options.seed,
    )
    run.figure("autocorrelation", plot_autocorrelation(check))
    keys = ("verdict", "reason", "p_value", "false_alarm", "flip")
    result = {key: getattr(check, key) for key in keys}
    odds = "equal probabilities" if given is None else f"input_prob={options.input_prob}"
    lines = [
        f"verdict: {check.verdict}: {check.reason}",
        f"p-value {check.p_value:g}, at a false-alarm rate of {check.false_alarm:.0%}",
        f"assuming independent inputs with {odds}, and {check.flip:.1%} of outputs wrong (fitted)",
    ]
    return Report({**result, "states": len(machine.states), "rows": len(capture.rows)}, lines)


def _describe(fault: "Fault", capture: Recording | None) -> str:
    """With a `capture`, the fault's symbols are put in its signals' names; without, they are so."""
    given, expected, observed = fault.input, fault.expected_output, fault.observed_output
    if capture:
        given, expected = f"input {spell(capture.inputs, given)}", spell(capture.outputs, expected)
        observed = observed and spell(capture.outputs, observed)
    effects = [f"gives {observed or 'various outputs'}, not {expected}"] * (observed != expected)
    if fault.observed_next != fault.expected_next:
        effects.append(f"leads to {fault.observed_next}, not {fault.expected_next}")
    return (
        f"{given} in {'state ' * bool(capture)}{fault.state} {', and '.join(effects)} "
        f"(seen on {fault.occurrences:,} of {fault.visits:,} visits)"
    )


def _stored(fault: "Fault", capture: Recording) -> dict[str, Any]:
    """A fault with its rows numbered as in the file, and its place in states.csv."""
    return {
        **asdict(fault),
        "first_time": None if capture.times is None else capture.times[fault.first_row],
        "first_row": capture.rows[fault.first_row],
        "last_row": capture.rows[fault.last_row],
        "first_sample": fault.first_row,
        "alternatives": [_stored(other, capture) for other in fault.alternatives],
    }
