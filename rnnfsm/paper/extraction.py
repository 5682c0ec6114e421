"""From a network's states to a machine, and from many such machines to one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rnnfsm.machine.algebra import minimise, recurrent_classes, renumber, restrict
from rnnfsm.machine.autocorrelation import exact_autocorrelation
from rnnfsm.machine.comparison import compare
from rnnfsm.machine.delay import delay
from rnnfsm.machine.mealy import Machine, numbered
from rnnfsm.machine.simulation import replay

BITS = ("0", "1")
MAX_CLUSTERS = 6
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Candidate:
    """A machine that one or more starts arrived at."""

    machine: Machine
    misfit: float  # the loss of its exact autocorrelation
    delay: int
    starts: list[int]


def extract(
    inputs: NDArray[np.int32], outputs: NDArray[np.float32], states: NDArray[np.float32]
) -> Machine:
    """The machine that best repeats a network's `outputs`, rounded to 0 or 1.

    `states` `(rows, units)` holds the network's state before each input. They are cut into ever
    more clusters, each arrow going where most rows take it, until the machine, running on its
    own, agrees with the network on every row.
    """
    bits = (outputs > 0.5).astype(np.int64)
    tried = []
    for clusters in _ever_finer_clusters(states):
        machine = _majority_machine(clusters, inputs, bits)
        if machine is None:
            break
        path = replay(machine, inputs, clusters[0])
        tried.append((np.count_nonzero(machine.output[path, inputs] != bits), machine))
        if tried[-1][0] == 0:
            break
    machine = min(tried, key=lambda entry: entry[0])[1]
    return renumber(minimise(restrict(machine, recurrent_classes(machine)[0])))


def best_fitting(
    machines: Mapping[int, Machine], target: NDArray[np.float64], probabilities: Sequence[float]
) -> list[Candidate]:
    """Of each start's machine, those that tie for the best fit, least delay and size first."""
    distinct: list[Candidate] = []
    for start, machine in machines.items():
        twin = next((known for known in distinct if compare(machine, known.machine)), None)
        if twin is None:
            error = misfit(machine, target, probabilities)
            distinct.append(twin := Candidate(machine, error, delay(machine), []))
        twin.starts.append(start)
    least = min(candidate.misfit for candidate in distinct)
    tied = [candidate for candidate in distinct if candidate.misfit <= least + ROUNDING]
    return sorted(tied, key=lambda candidate: (candidate.delay, len(candidate.machine.states)))


def misfit(machine: Machine, target: NDArray[np.float64], probabilities: Sequence[float]) -> float:
    """`½ Σ (R − target)²` for the machine's exact `R`; `target` is `(probabilities, T + 1)`."""
    exact = [exact_autocorrelation(machine, p, target.shape[1] - 1) for p in probabilities]
    return float(np.sum((exact - target) ** 2) / 2)


def _ever_finer_clusters(points: NDArray[np.float32]) -> Iterator[NDArray[np.int64]]:
    """Each point's cluster, for 1, 2, … centres; each new one is the point farthest from all."""
    distances = np.empty((0, len(points)))
    centre = points[0]
    for _ in range(MAX_CLUSTERS):
        distances = np.vstack([distances, np.linalg.norm(points - centre, axis=1)])
        yield distances.argmin(axis=0)
        centre = points[distances.min(axis=0).argmax()]


def _majority_machine(
    clusters: NDArray[np.int64], inputs: NDArray[np.int32], bits: NDArray[np.int64]
) -> Machine | None:
    """The likeliest arrow from each cluster and input, or None if one was never taken."""
    size = clusters.max() + 1
    votes = np.zeros((size, 2, size, 2), np.int64)
    np.add.at(votes, (clusters[:-1], inputs[:-1], clusters[1:], bits[:-1]), 1)
    counts = votes.sum(axis=(2, 3))
    if not counts.all():
        return None
    next_state = votes.sum(axis=3).argmax(axis=2).astype(np.int32)
    output = votes.sum(axis=2).argmax(axis=2).astype(np.int32)
    return Machine(numbered(size), BITS, BITS, next_state, output, counts)
