"""Find a gain and its proof."""

from dataclasses import replace
from typing import Literal

import numpy as np

from estimator.proof.box import Box, gate_error, reach
from estimator.proof.certificate import Certificate, Obstacle, seal_of
from estimator.proof.checker import check, holds
from estimator.proof.condition import Condition, condition_of
from estimator.proof.cost import BoundCost
from estimator.proof.obstacles import hopeless, stalled
from estimator.proof.scalings import Candidate, Scalings, evidence_of, first_guess
from estimator.proof.system import Array, System, checked_limits
from rnnlab.errors import InputError
from rnnlab.monitor import SILENT, Monitor

MOST_UNITS = 256
SMALL = 8  # up to this many units, SCS settles what the descent leaves in doubt
DOUBTFUL = 1.01  # a norm this near to 1

# Candidates with the gain, candidates without one, and the point that came nearest to holding.
Outcome = tuple[list[Candidate], list[Candidate], Candidate]


def prove(
    system: System,
    *,
    noise: Array = 0.0,
    gain: Array | None = None,
    scalings: Array | None = None,
    box: Box | None = None,
    rate: float = 1.0,
    solver: Literal["descent", "scs"] = "descent",
    monitor: Monitor = SILENT,
) -> Certificate | Obstacle:
    """Design the gain of the observer and prove that its error contracts, or say why not.

    `noise`, the largest error of each measurement, is weighed against the rate. A given `gain` is
    kept. `scalings` and `box` are those of a `contraction` that was trained; if they hold already,
    a certificate is certain. None slower than `rate` is taken. Every one has passed `check`.
    """
    system.validate()
    noise = checked_limits(noise, system.outputs, "noise")
    if solver not in ("descent", "scs"):
        raise InputError(f"solver must be descent or scs, not {solver}")
    if system.units > MOST_UNITS:
        return Obstacle(f"proofs are sought for up to {MOST_UNITS} units, not {system.units}")
    zero = np.zeros((system.units, system.outputs))
    if gain is not None and np.shape(gain) != zero.shape:
        raise InputError(f"the gain must have the shape {zero.shape}, not {np.shape(gain)}")
    box = box or reach(system)
    condition = condition_of(system, box)
    if obstacle := hopeless(system, box, condition):
        return obstacle

    start = first_guess(condition, zero if gain is None else np.array(gain, float))
    if scalings is not None:
        start = replace(start, scalings=Scalings.from_vector(scalings, system.units))
    half = (box.cell_high - box.cell_low) / 2
    cost = BoundCost(half, gate_error(system, box), noise)
    search = _with_scs if solver == "scs" else _with_descent
    closed, opened, nearest = search(condition, cost, start, gain is None, monitor)
    closed = [each for each in closed if evidence_of(condition, each).rate <= rate]
    best, open_loop = _cheapest(condition, cost, closed), _cheapest(condition, cost, opened)
    if best is None:
        return stalled(system, box, condition, nearest)
    certificate = Certificate(
        best.gain,
        box,
        system.input_low,
        system.input_high,
        evidence_of(condition, best),
        evidence_of(condition, open_loop) if open_loop else None,
        seal_of(system, best.gain),
    )
    fault = check(system, certificate)
    return Obstacle(f"the certificate was rejected, as {fault}") if fault else certificate


def _with_descent(
    condition: Condition, cost: BoundCost, start: Candidate, free_gain: bool, monitor: Monitor
) -> Outcome:
    from estimator.proof.descent import Search

    closed, opened = Search(condition, free_gain, monitor), Search(condition, False, monitor)
    found, norm = closed.find(start)
    if norm >= 1:
        if norm < DOUBTFUL and condition.units <= SMALL:
            return _with_scs(condition, cost, found, free_gain, monitor)
        return [], [], found
    open_loop, norm = opened.find(replace(found, gain=0 * start.gain))
    open_loops = [opened.improve(open_loop, cost)] if norm < 1 else []
    start = _cheapest(condition, cost, [found, *(open_loops if free_gain else [])]) or found
    return [start, closed.improve(start, cost)], open_loops, found


def _with_scs(
    condition: Condition, cost: BoundCost, start: Candidate, free_gain: bool, monitor: Monitor
) -> Outcome:
    from estimator.proof.descent import Search
    from estimator.proof.lmi import Inequality

    closed = Inequality(condition, None if free_gain else start.gain).candidates(monitor)
    if not closed:  # SCS leaves no point from which to name the obstacle
        return [], [], Search(condition, free_gain).find(start)[0]
    return closed, Inequality(condition, 0 * start.gain).candidates(monitor), start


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
