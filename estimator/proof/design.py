"""Find a gain and its proof."""

from dataclasses import replace
from typing import Literal

import numpy as np

from estimator.proof.box import gate_error, reach, whole_space
from estimator.proof.certificate import Certificate, Obstacle, seal_of
from estimator.proof.checker import check, holds
from estimator.proof.condition import Condition, condition_of
from estimator.proof.obstacles import hopeless, stalled
from estimator.proof.scalings import BoundCost, Candidate, evidence_of, first_guess
from estimator.proof.system import Array, System, checked_limits
from rnnlab.errors import InputError
from rnnlab.monitor import SILENT, Monitor

MOST_UNITS = 256
SMALL = 8  # up to this many units, SCS settles what the descent leaves in doubt
DOUBTFUL = 1.01  # a norm this near to 1

# The candidates that a solver found, and the point that came nearest to holding.
Outcome = tuple[list[Candidate], Candidate]


def prove(
    system: System,
    *,
    noise: Array = 0.0,
    gain: Array | None = None,
    solver: Literal["descent", "scs"] = "descent",
    monitor: Monitor = SILENT,
) -> Certificate | Obstacle:
    """Design the gain of the observer and prove that its error contracts, or say why not.

    Args:
        system: the network, its disturbance model if it has one, and the range of its inputs.
        noise: the largest error of each measurement, which is weighed against the rate.
        gain: a K (n + q, p) to keep, in place of a designed one.
        solver: L-BFGS on the condition's scalings, or cvxpy and SCS on the LMI.
        monitor: receives the progress.

    Returns:
        A certificate that has passed `check`, or the obstacle to one.

    Raises:
        InputError: if the arrays do not fit together, or are not finite float64.
    """
    system.validate()
    noise = checked_limits(noise, system.outputs, "noise")
    if solver not in ("descent", "scs"):
        raise InputError(f"solver must be descent or scs, not {solver}")
    if system.units > MOST_UNITS:
        return Obstacle(f"proofs are sought for up to {MOST_UNITS} units, not {system.units}")
    zero = np.zeros((system.order, system.outputs))
    if gain is not None and np.shape(gain) != zero.shape:
        raise InputError(f"the gain must have the shape {zero.shape}, not {np.shape(gain)}")
    pushed = system.disturbance and system.disturbance.cells is not None
    box = whole_space(system) if pushed else reach(system)
    condition = condition_of(system, box)
    if not system.is_gru and (obstacle := hopeless(system, box, condition)):
        return obstacle

    half = (box.hidden_high - box.hidden_low if system.is_gru else box.cell_high - box.cell_low) / 2
    cost = BoundCost(half, gate_error(system, box), noise)
    solve = _with_scs if solver == "scs" else _with_descent
    alone = condition_of(replace(system, disturbance=None), box)
    opened, _ = solve(alone, cost, first_guess(alone, zero[: system.units]), False, monitor)
    open_loop = _cheapest(alone, cost, opened)

    start = first_guess(condition, zero if gain is None else np.array(gain, float))
    if open_loop and gain is None and not system.disturbance:
        start = open_loop
    cost = replace(cost, cell_error=np.pad(half, (0, system.order - len(half)), "mean"))
    closed, nearest = solve(condition, cost, start, gain is None, monitor)
    if (best := _cheapest(condition, cost, closed)) is None:
        return stalled(system, box, condition, nearest)
    certificate = Certificate(
        best.gain,
        box,
        system.input_low,
        system.input_high,
        evidence_of(condition, best),
        evidence_of(alone, open_loop) if open_loop else None,
        seal_of(system, best.gain),
    )
    fault = check(system, certificate)
    return Obstacle(f"the certificate was rejected, as {fault}") if fault else certificate


def _with_descent(
    condition: Condition, cost: BoundCost, start: Candidate, free_gain: bool, monitor: Monitor
) -> Outcome:
    from estimator.proof.descent import Search

    search = Search(condition, free_gain, monitor)
    found, norm = search.find(start)
    if norm < 1:
        return [found, search.improve(found, cost)], found
    if free_gain and norm < DOUBTFUL and condition.units <= SMALL:
        return _with_scs(condition, cost, found, free_gain, monitor)
    return [], found


def _with_scs(
    condition: Condition, cost: BoundCost, start: Candidate, free_gain: bool, monitor: Monitor
) -> Outcome:
    from estimator.proof.descent import Search
    from estimator.proof.lmi import Inequality

    found = Inequality(condition, None if free_gain else start.gain).candidates(monitor)
    # Where SCS fails, it leaves no point from which to name the obstacle.
    return found, start if found else Search(condition, free_gain).find(start)[0]


def _cheapest(
    condition: Condition, cost: BoundCost, candidates: list[Candidate]
) -> Candidate | None:
    """The candidate with the best bound, among those that the checker accepts."""
    best, least = None, np.inf
    for candidate in candidates:
        evidence = evidence_of(condition, candidate)
        price = cost.total(candidate, evidence.rate)
        if price < least and holds(condition, candidate.gain, evidence):
            best, least = candidate, price
    return best
