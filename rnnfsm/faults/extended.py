"""Follow a machine that is too large for a table, and tell noise from faulty transitions."""

from dataclasses import replace

import numpy as np

from rnnfsm.faults.results import Fault, Tracking
from rnnfsm.inference.rows import Integers, Mask
from rnnfsm.machine.conversion import assignments
from rnnfsm.machine.extended import ExtendedMachine
from rnnfsm.machine.mealy import UNDEFINED
from rnnfsm.machine.replay import replay
from rnnfsm.verdict.misses import excess
from rnnfsm.verdict.situations import Evidence
from rnnfsm.verdict.tracked import MAX_NOISE, MIN_CHECKED, SIGNIFICANT, UNEVEN, Verdict
from rnnlab.recording import Recording
from rnnlab.signals import Signal, Signals

MAX_FAULTS = 5


def track_extended(machine: ExtendedMachine, recording: Recording, reset: bool) -> Tracking:
    """As `track`. A fault is a guard, or a case of the logic, under which departures crowd."""
    if not any(
        own.known.any() for own in recording.outputs.signals
    ):  # the states follow from the inputs alone
        blank = np.full(len(recording), UNDEFINED, np.int32)
        unknown = [
            Signal.from_words(port.name, blank, ["0" * port.width]) for port in machine.outputs
        ]
        recording = replace(recording, outputs=Signals(unknown, len(recording)))
    run = replay(machine, recording, reset=reset, resync=True)
    evidence, missed = Evidence(machine, recording, reset, run), np.flatnonzero(run.misses)
    faults, checked = _faults(evidence), int(run.scored.sum())
    rows, onset = f"{checked:,} of {len(recording):,} rows", None
    verdict: Verdict
    if run.flip > MAX_NOISE and len(missed) > 2:
        verdict, reason = "unexplained", f"{run.flip:.0%} of the outputs differ from the machine's"
    elif faults:
        verdict, reason = "fault", f"{len(faults)} faulty transition{'s' * (len(faults) > 1)}"
        onset = faults[0].first_row
    elif len(run.slips):
        verdict, onset = "unexplained", int(missed[missed <= run.slips[0]][-1:].sum())
        reason = f"the device leaves the machine's path {len(run.slips):,} times"
    elif pattern := evidence.pattern(UNEVEN):
        verdict, reason, onset = "unexplained", f"the departures {pattern.description}", pattern.row
    elif checked < MIN_CHECKED * len(recording):
        verdict, reason = "insufficient", f"the expected output is known on only {rows}"
    elif 0 < len(missed) < 3:
        verdict, reason = "insufficient", "the departures are too few to tell a fault from noise"
    elif len(missed):
        verdict, reason = "noise", "the departures are scattered, and no transition stands out"
    else:
        verdict, reason = "conforms", f"no departure on the {rows} that could be checked"
    return Tracking(
        states=run.states,
        mismatch=np.where(run.scored, run.misses, UNDEFINED).astype(np.int8),
        verdict=verdict,
        reason=reason,
        reason_row=onset,
        faults=faults if verdict == "fault" else (),
        flip=run.flip,
        slips=run.slips,
        unspecified=np.zeros(0, np.int64),
    )


def _faults(evidence: Evidence) -> tuple[Fault, ...]:
    """The most crowded cases in turn. Only the first of several missed rows in a row counts."""
    run, found = evidence.run, list[Fault]()
    fresh = run.misses & ~np.roll(run.misses, 1) & evidence.sure
    cases = list(evidence.cases)
    while fresh.sum() > 1 and len(found) < MAX_FAULTS:
        since = [rows & (np.cumsum(rows & fresh) > 0) for _, _, rows in cases]
        hits, visits = np.array([((own & fresh).sum(), own.sum()) for own in since]).T
        elsewhere = (fresh.sum() - hits + 1) / (evidence.sure.sum() - visits + 2)
        surprise = excess(
            np.maximum(hits - 1, 0), np.maximum(visits - 1, 1), np.minimum(UNEVEN * elsewhere, 0.99)
        )
        surprise[2 * hits < visits] = 0
        if surprise[worst := int(surprise.argmax())] < SIGNIFICANT + np.log(len(cases)):
            break
        found.append(_named(evidence, *cases[worst][:2], np.flatnonzero(since[worst]), fresh))
        fresh = fresh & ~since[worst]
    return tuple(sorted(found, key=lambda fault: fault.first_row))


def _named(evidence: Evidence, guard: str, place: str, visits: Integers, fresh: Mask) -> Fault:
    machine, run = evidence.machine, evidence.run
    shown = visits[fresh[visits]]
    ports = [
        port for port, wrong in zip(machine.outputs, run.wrong[shown[0]], strict=True) if wrong
    ]
    inputs = tuple(int(evidence.values[port.name][shown[0]]) for port in machine.inputs)
    outcome = machine.step(int(run.states[shown[0]]), run.variables[shown[0]], inputs)[0]
    expected = [outcome.outputs[machine.outputs.index(port)] or 0 for port in ports]
    observed = {
        assignments(ports, [evidence.values[port.name][row] for port in ports])
        for row in shown[:100]
    }
    return Fault(
        state=place,
        input=guard,
        expected_output=assignments(ports, expected),
        expected_next=machine.states[outcome.target],
        observed_output=observed.pop() if len(observed) == 1 else None,
        observed_next=machine.states[outcome.target],
        first_row=int(shown[0]),
        last_row=int(shown[-1]),
        occurrences=len(shown),
        visits=int(np.sum(visits <= shown[-1])),
    )
