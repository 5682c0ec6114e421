"""`track`: a machine and a recording in; states, departures and a verdict out."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rnnfsm.machine import UNDEFINED, Machine
from rnnfsm.trace import Trace
from rnnfsm.tracking.faults import Change, find_faults
from rnnfsm.tracking.filtering import Problem, pose, run_filter
from rnnfsm.tracking.spelling import check_spelling
from rnnfsm.tracking.verdict import find_slips, misfit, unevenness
from rnnlab.errors import InputError
from rnnlab.symbols import Symbols

MAX_STATES = 4096
MIN_CHECKED = 0.5  # share of the rows that a clean bill must rest on

Verdict = Literal["conforms", "noise", "fault", "unexplained", "insufficient"]


@dataclass(frozen=True)
class Fault:
    """A transition that the device does not take as the machine says."""

    state: str
    input: str
    expected_output: str
    expected_next: str
    observed_output: str | None  # None where the wrong outputs vary
    observed_next: str
    first_row: int  # the first visit on which the fault shows
    last_row: int
    occurrences: int  # visits on which it shows
    visits: int  # from the first row to the last
    alternatives: tuple["Fault", ...] = ()  # other transitions that would explain it as well


@dataclass(frozen=True, eq=False)
class Tracking:
    """`states` and `mismatch` on a row use no later row. The rest is judged with hindsight."""

    states: NDArray[np.int32]  # (rows,): position in the machine's states before the input, or −1
    mismatch: NDArray[np.int8]  # (rows,): 1 for a departure, 0 for none, −1 while not known
    verdict: Verdict
    reason: str  # one line
    reason_row: int | None  # where what `reason` describes begins
    faults: tuple[Fault, ...]
    flip: float  # share of wrong outputs on the rows that no fault touches
    slips: NDArray[np.int64]  # rows where the device proved to be in another state, faults aside
    unspecified: NDArray[np.int64]  # rows that take a transition that the machine lacks


def track(
    machine: Machine,
    inputs: ArrayLike | Symbols,
    outputs: ArrayLike | Symbols,
    *,
    starts: ArrayLike | None = None,
    reset: bool = False,
) -> Tracking:
    """Follow `machine` through a recording, and tell noise from faulty transitions.

    Symbols are matched by their text; None, NaN and empty text are unknown. `starts` lists the
    first row of each episode. Each begins in an unknown state or, with `reset`, in the initial one.
    """
    trace = Trace.from_arrays(inputs, outputs, starts=starts)
    if len(machine.states) > MAX_STATES:
        raise InputError(f"{len(machine.states):,} states exceed the tracker's {MAX_STATES:,}")
    if reset and machine.initial is None:
        raise InputError("reset=true needs a machine with an initial state, and this one has none")
    check_spelling("input", trace.inputs, machine)
    check_spelling("output", trace.outputs, machine)
    problem = pose(machine, trace, (machine.initial or 0) if reset else UNDEFINED)
    whole = run_filter(problem)
    changes, rest = find_faults(problem) if (whole.mismatch == 1).any() else ([], problem)
    remainder = run_filter(rest) if changes else whole

    wrong, checked = (np.count_nonzero(remainder.mismatch >= least) for least in (1, 0))
    slips = find_slips(remainder)[0]
    lacking = (whole.state != UNDEFINED) & (
        problem.output[problem.inputs, whole.state] == UNDEFINED
    )
    lacking |= problem.inputs == UNDEFINED
    unspecified = np.flatnonzero(lacking & (trace.inputs.codes != UNDEFINED))
    faults = _name_faults(changes, machine, trace, problem)
    uneven, row = unevenness(machine, rest, remainder) or (None, None)

    verdict: Verdict
    if reason := misfit(rest, remainder):
        verdict, faults, row = "unexplained", (), None
        reason += "; check the machine, the order of the columns and the clock"
    elif faults:
        verdict, reason = "fault", f"{len(faults)} faulty transition{'s' * (len(faults) > 1)}"
        reason += f"; besides, {uneven}" if uneven else ""
    elif uneven:
        verdict, reason = "unexplained", uneven
    elif checked < MIN_CHECKED * len(trace):
        verdict = "insufficient"
        reason = f"the expected output is known on only {checked:,} of {len(trace):,} rows"
    elif wrong or len(slips):
        verdict, reason = "noise", "the departures are scattered; no transition stands out"
    else:
        verdict, reason = "conforms", f"no departure on the {checked:,} rows that could be checked"
    flip = wrong / max(checked, 1)
    return Tracking(
        whole.state, whole.mismatch, verdict, reason, row, faults, flip, slips, unspecified
    )


def _name_faults(
    changes: list[list[Change]], machine: Machine, trace: Trace, problem: Problem
) -> tuple[Fault, ...]:
    """The faults in words, in order of onset, each transition once."""

    def name(change: Change) -> Fault:
        cell = change.letter, change.state
        output, target = machine.outputs[problem.output[cell]], problem.next_state[cell]
        observed = [trace.outputs.alphabet[code] for code in change.outputs] or [output]
        return Fault(
            state=machine.states[change.state],
            input=machine.inputs[change.letter],
            expected_output=output,
            expected_next=machine.states[target],
            observed_output=observed[0] if len(observed) == 1 else None,
            observed_next=machine.states[target if change.target == UNDEFINED else change.target],
            first_row=int(change.visits[0]),
            last_row=int(change.visits[-1]),
            occurrences=int(change.occurrences),
            visits=len(change.visits),
        )

    faults: dict[tuple[int, int], Fault] = {}
    for best, *ties in changes:
        fault = replace(name(best), alternatives=tuple(map(name, ties)))
        earlier = faults.setdefault((best.state, best.letter), fault)
        if earlier is not fault:
            faults[best.state, best.letter] = replace(
                earlier,
                first_row=min(earlier.first_row, fault.first_row),
                last_row=max(earlier.last_row, fault.last_row),
                occurrences=earlier.occurrences + fault.occurrences,
                visits=earlier.visits + fault.visits,
            )
    return tuple(sorted(faults.values(), key=lambda fault: fault.first_row))
