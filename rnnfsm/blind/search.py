"""The machines that describe a recording most briefly, of every size that can be searched."""

import math
from dataclasses import dataclass

import numpy as np

from rnnfsm.blind.correlations import Correlations
from rnnfsm.blind.family import Family
from rnnfsm.blind.halving import fit_flip, halve
from rnnfsm.blind.sieve import sift
from rnnfsm.inference.rows import Rows
from rnnfsm.machine.delay import delay
from rnnfsm.machine.mealy import Machine
from rnnlab.monitor import Monitor

MAX_STATES = 8
MAX_LISTED = 200_000_000  # sizes with no more tables than this are searched in full
PARENTS = 16  # machines whose neighbours are tried
DELAY_COST = 1.0  # nats a row: of machines that the outputs cannot tell apart, the promptest wins


@dataclass(frozen=True, eq=False)
class Finalist:
    """A machine, and how well it does on the fitting rows."""

    machine: Machine
    flip: float
    delay: int
    cost: float  # nats, to describe the machine and then the outputs


def tables(states: int, symbols: int) -> float:
    """About how many machines there are of one size: `(states × symbols)^(2 states) / states!`."""
    return (states * symbols) ** (2 * states) / math.factorial(states)


def search(
    recording: Rows,
    correlations: Correlations,
    max_states: int,
    random: np.random.Generator,
    monitor: Monitor,
) -> list[Finalist]:
    """The best machines of each size, cheapest first.

    Where all machines of a size can be listed, the autocorrelation loss sifts them and the
    likelihood ranks the rest. Larger ones are grown from the best, while growing pays.
    """
    symbols = len(recording.output_names)
    found: list[Finalist] = []
    family: Family
    for states in monitor.progress(range(1, (max_states if symbols > 1 else 1) + 1), "states"):
        least = found[0].cost if found else np.inf
        if tables(states, symbols) <= MAX_LISTED:
            sifted = sift(states, symbols, correlations).distinct()
            if not len(sifted):
                continue
            family = halve(sifted, recording, random)
        elif states <= len(found[0].machine.states) + 2:
            family = _climb(family[:PARENTS].grown(symbols).distinct(), recording, random)
        else:
            break
        price = math.log(tables(family.states, symbols))
        finalists, flips, likelihoods = fit_flip(family, recording, needed=price - least)
        for index, (flip, likelihood) in enumerate(zip(flips, likelihoods, strict=True)):
            machine = finalists.machine(index, recording.output_names)
            rows = delay(machine)
            found.append(Finalist(machine, flip, rows, price + DELAY_COST * rows - likelihood))
        found.sort(key=lambda candidate: round(candidate.cost, 6))
        monitor.scalar("description_length", found[0].cost, states)
    return found


def _climb(family: Family, recording: Rows, random: np.random.Generator) -> Family:
    """Change one arrow at a time, for as long as that gives a clearly likelier machine."""
    family, likelihood = halve(family, recording, random), -np.inf
    while (best := fit_flip(family[:PARENTS], recording)[2][0]) > likelihood + 1:
        neighbours = family[:PARENTS].altered(len(recording.output_names)).distinct()
        family, likelihood = halve(neighbours, recording, random), best
    return family
