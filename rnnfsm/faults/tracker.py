"""`track`: a machine and a recording in; states, departures and a verdict out."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rnnfsm.faults.extended import track_extended
from rnnfsm.faults.following import DATA, follow
from rnnfsm.faults.locating import MAX_FAULTS, find_faults
from rnnfsm.faults.results import Fault, Tracking
from rnnfsm.faults.spelling import check_spelling
from rnnfsm.faults.trials import Change
from rnnfsm.inference.fit import align
from rnnfsm.inference.noise import Noise
from rnnfsm.inference.rows import Rows
from rnnfsm.machine.extended import ExtendedMachine
from rnnfsm.machine.mealy import UNDEFINED, Machine
from rnnfsm.verdict.tracked import judge
from rnnlab.errors import InputError
from rnnlab.recording import Recording, as_signals
from rnnlab.symbols import Symbols

MAX_STATES = 4096


def track(
    machine: Machine | ExtendedMachine,
    inputs: ArrayLike | Symbols,
    outputs: ArrayLike | Symbols | None = None,
    *,
    starts: ArrayLike | None = None,
    reset: bool = False,
) -> Tracking:
    """Follow `machine` through a recording, and tell noise from faulty transitions.

    Args:
        machine: What the device should do.
        inputs: (rows,) or (rows, columns), matched to the machine's symbols by their text. None,
            NaN and empty text are unknown.
        outputs: Likewise. Without them, the states follow from the inputs alone.
        starts: The rows on which episodes begin.
        reset: Whether each begins in the initial state. Otherwise it may begin in any.

    Returns:
        The state and any departure on each row, the faulty transitions, and a verdict.

    Raises:
        InputError: If the symbols are plainly not the machine's, or it is too large.
    """
    if outputs is None:
        outputs = Symbols(np.full(as_signals(inputs).length, UNDEFINED, np.int32), ())
    trace = Recording.from_arrays(inputs, outputs, starts=starts)
    if reset and machine.initial is None:
        raise InputError("reset=true needs a machine with an initial state, and this one has none")
    if isinstance(machine, ExtendedMachine):
        return track_extended(machine, trace, reset)
    if len(machine.states) > MAX_STATES:
        raise InputError(f"{len(machine.states):,} states exceed the tracker's {MAX_STATES:,}")
    check_spelling("input", trace.inputs, machine)
    check_spelling("output", trace.outputs, machine)
    rows = Rows.of(trace, reset=True)  # so that no start-up is excused
    started = machine if reset else replace(machine, initial=None)
    states, mismatch, fit = follow(*align(started, rows, Noise(0.05, len(machine.outputs), 1e-5)))
    changes, rest = find_faults(fit)
    faults = _name_faults(changes, machine, fit.rows)
    checked, onsets = int(np.sum(mismatch != UNDEFINED)), [fault.first_row for fault in faults]
    verdict, reason, reason_row = judge(rest, machine, checked, onsets, len(changes) == MAX_FAULTS)
    lacking = fit.tables.output[fit.filtered.prior, fit.rows.inputs] == UNDEFINED
    lacking &= (mismatch == UNDEFINED) & (trace.inputs.codes != UNDEFINED)
    lacking &= fit.sure | (fit.rows.inputs == len(machine.inputs))
    return Tracking(
        states=states,
        mismatch=np.where(mismatch == DATA, np.int8(UNDEFINED), mismatch),
        verdict=verdict,
        reason=reason,
        reason_row=reason_row,
        faults=faults if verdict == "fault" else (),
        flip=rest.flip,
        slips=np.flatnonzero(rest.slips),
        unspecified=np.flatnonzero(lacking),
    )


def _name_faults(changes: list[list[Change]], machine: Machine, rows: Rows) -> tuple[Fault, ...]:
    """The faults in words, in order of onset. Changes to the same transition make one fault."""

    def name(parts: list[Change]) -> Fault:
        cell = parts[0].state, machine.inputs.index(rows.input_names[parts[0].letter])
        output = machine.outputs[machine.output[cell]]
        major = [part for part in parts if 2 * len(part.visits) > len(parts[0].visits)]
        observed = {rows.output_names[code] for part in major for code in part.outputs} or {output}
        targets = [part.target for part in major if part.target != UNDEFINED]
        visits = np.unique(np.concatenate([part.visits for part in parts]))
        shown = np.unique(np.concatenate([part.visits[part.gains > 0] for part in parts]))
        return Fault(
            state=machine.states[cell[0]],
            input=machine.inputs[cell[1]],
            expected_output=output,
            expected_next=machine.states[machine.next_state[cell]],
            observed_output=observed.pop() if len(observed) == 1 else None,
            observed_next=machine.states[targets[0] if targets else machine.next_state[cell]],
            first_row=int(visits[0]),
            last_row=int(visits[-1]),
            occurrences=len(shown),
            visits=len(visits),
        )

    groups = defaultdict(list)
    for ties in changes:
        groups[ties[0].state, rows.input_names[ties[0].letter]].append(ties)
    faults = [
        replace(
            name([ties[0] for ties in group]),
            alternatives=tuple(name([tie]) for tie in group[0][1:]),
        )
        for group in groups.values()
    ]
    return tuple(sorted(faults, key=lambda fault: fault.first_row))
