"""Whether a machine has earned the word `explained`. Each check names a cause and a remedy."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from rnnfsm.learning.audit.misses import excess
from rnnfsm.learning.audit.patterns import find_pattern
from rnnfsm.learning.doubt import initial_doubt
from rnnfsm.learning.fit import MAX_FLIP, Fit
from rnnfsm.learning.rivals import miss_price
from rnnfsm.learning.rows import Floats
from rnnfsm.machine.mealy import Machine

Verdict = Literal["explained", "insufficient", "unexplained"]

MIN_ROWS = 200
MIN_TAKEN = 5  # times that every transition must have been taken
MIN_MISSES = 20  # fewer cannot be tested for independence
MIN_PAIRS, PAIR_EVIDENCE = 5, 20.0  # rows and nats, for a transition and the input after it
ROWS_A_FLIP = 30_000  # rows needed for each unit of `flip`
MAX_DOUBT = 0.02  # odds that some transition is wrong
CHANCE = -np.log(1e-4)

_MISSING = "check that every input is listed and that the clock is right, or record more rows"


def judge(
    fit: Fit, machine: Machine, doubt: Floats, held_out: tuple[int, int]
) -> tuple[Verdict, str]:
    """The verdict and its reason. `held_out` is (misses, rows) before those rows were used."""
    for reason in _too_little(fit):
        return "insufficient", reason
    for reason in _structure(fit):
        return "unexplained", reason
    for reason in _weak_evidence(fit, machine, doubt, held_out):
        return "insufficient", reason
    misses, rows = held_out
    kind = "the misses look like independent noise" if fit.misses.any() else "nothing is missed"
    return "explained", f"{rows - misses:,} of {rows:,} held-out rows are right, and {kind}"


def _too_little(fit: Fit) -> Iterator[str]:
    rows = fit.rows
    if len(rows.known) < MIN_ROWS:
        yield f"{len(rows.known)} rows are too few to tell; record at least a few thousand"
    if len(rows.output_names) == 1:
        yield (
            f"the output is always {rows.output_names[0]}, so it shows no state; "
            "check outputs=, or record while the device is active"
        )


def _structure(fit: Fit) -> Iterator[str]:
    rows = fit.rows
    misses, jumps = fit.misses & rows.settled, np.flatnonzero(fit.jumps & rows.settled)
    if fit.flip > MAX_FLIP:
        yield (
            f"the best machine misses {fit.flip:.0%} of the outputs: they are random, scrambled, "
            f"or come from more states than these rows can show; {_MISSING}"
        )
    if pattern := find_pattern(fit):
        yield (
            f"the misses {pattern.description}, so they are not noise: "
            f"a state is missing, or the probe is faulty; {_MISSING}"
        )
    if len(jumps):
        cause = "episodes that start differently" if rows.reset else "an unrecorded reset"
        yield (
            f"the machine loses the state on {len(jumps):,} of the rows, the first being "
            f"{rows.source[jumps[0]]:,} (a missing state, dropped rows, or {cause}); "
            "cut the recording there with episode= or rows=, or record more rows"
        )
    wrong = np.bincount(rows.outputs[misses], minlength=len(rows.output_names))
    wrong[fit.predicted[fit.scored]] = 0
    if excess(wrong.max(), misses.sum(), 0.5) > CHANCE:
        yield (
            f"the output {rows.output_names[wrong.argmax()]} occurs {wrong.max():,} times and is "
            f"never predicted: a long counter or an unlisted input may cause it; {_MISSING}"
        )


def _weak_evidence(
    fit: Fit, machine: Machine, doubt: Floats, held_out: tuple[int, int]
) -> Iterator[str]:
    rows, counts = fit.rows, np.asarray(machine.counts)
    misses, scored = (int((mask & rows.settled).sum()) for mask in (fit.misses, fit.scored))
    if len(np.unique(machine.output[machine.defined])) < 2:
        yield "the machine's output never changes; check outputs=, or record more activity"

    def name(cell: np.integer) -> str:
        state, symbol = divmod(int(cell), len(machine.inputs))
        return f"input {machine.inputs[symbol]} in {machine.states[state]}"

    if thin := np.count_nonzero(counts < MIN_TAKEN):
        yield (
            f"the machine fits, but {thin:,} of its {counts.size:,} transitions were taken fewer "
            f"than {MIN_TAKEN} times ({np.count_nonzero(counts == 0):,} never), such as "
            f"{name(counts.argmin())}; record more rows, or more varied inputs"
        )
    if len(rows.known) < (needed := _rows_needed(fit)):
        yield (
            f"the machine fits, but {len(rows.known):,} rows with {fit.flip:.1%} of them missed "
            f"could hide a further state; record at least {needed:,.0f}"
        )
    if 0 < misses < MIN_MISSES:
        first = rows.source[(fit.misses & rows.settled).argmax()]
        yield (
            f"the machine fits all but {misses} of the rows, the first being {first:,}: "
            "too few misses to tell noise from a rare state; record more rows"
        )
    if doubt.sum() > MAX_DOUBT:
        yield (
            "the machine fits, but the rows hardly tell some transitions from their rivals, "
            f"above all {name(doubt.argmax())}; the likeliest were taken; record more rows"
        )
    if initial_doubt(fit) > MAX_DOUBT:
        yield "the machine fits, but so does another initial state; record more episodes"
    late, size = held_out
    if size < MIN_ROWS // 10 or excess(late, size, (misses + 3) / scored) > CHANCE:
        yield (
            f"the machine fits all rows, but before it saw the last {size:,} it missed {late:,} "
            "of them, so new behaviour was still appearing; record more rows"
        )


def _rows_needed(fit: Fit) -> float:
    """Enough to expose a typical hidden twin: one edge leads to it, and one input shows it."""
    pairs = fit.tables.target.size * min(fit.rows.width, 16)
    evidence = miss_price(fit) * (1 - 2 * fit.flip)  # nats from one row, on average
    return max(pairs * max(MIN_PAIRS, PAIR_EVIDENCE / evidence), ROWS_A_FLIP * fit.flip)
