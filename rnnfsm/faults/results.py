"""What tracking finds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rnnfsm.verdict.tracked import Verdict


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
    flip: float  # share of wrong outputs, faults aside
    slips: NDArray[np.int64]  # rows where the device proved to be in another state, faults aside
    unspecified: NDArray[np.int64]  # rows that take a transition that the machine lacks
