"""From a network's states to a machine, and from many such machines to one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rnnfsm.machine.algebra import minimise, recurrent_classes, renumber, restrict
from rnnfsm.machine.comparison import compare
from rnnfsm.machine.delay import delay
from rnnfsm.machine.mealy import Machine, numbered
from rnnfsm.machine.simulation import replay
from rnnfsm.paper.target import Target

CLUSTERS_PER_UNIT = 3
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Extraction:
    """A machine that one or more starts arrived at."""

    machine: Machine
    misfit: float  # the loss of its exact autocorrelation
    delay: int
    starts: list[int]


def extract(
    inputs: NDArray[np.integer],
    outputs: NDArray[np.integer],
    states: NDArray[np.floating],
    symbols: Machine,
) -> Machine:
    """The machine that best repeats a network's rounded `outputs`, in the alphabets of `symbols`.

    `states` `(rows, units)` holds the network's state before each input. They are cut into ever
    more clusters, each transition going where most rows take it, until the machine, running on
    its own, agrees with the network on every row.
    """
    tried = []
    for clusters in _farthest_point_clusters(states):
        size = clusters.max() + 1
        votes = np.zeros((size, len(symbols.inputs), size, len(symbols.outputs)), np.int64)
        np.add.at(votes, (clusters[:-1], inputs[:-1], clusters[1:], outputs[:-1]), 1)
        if not (counts := votes.sum(axis=(2, 3))).all():
            break
        machine = replace(
            symbols,
            states=numbered(size),
            next_state=votes.sum(axis=3).argmax(axis=2).astype(np.int32),
            output=votes.sum(axis=2).argmax(axis=2).astype(np.int32),
            counts=counts,
        )
        path = replay(machine, inputs, clusters[0])
        tried.append((np.count_nonzero(machine.output[path, inputs] != outputs), machine))
        if tried[-1][0] == 0:
            break
    machine = min(tried, key=lambda entry: entry[0])[1]
    return renumber(minimise(restrict(machine, recurrent_classes(machine)[0])))


def best_fitting(machines: Mapping[int, Machine], target: Target) -> list[Extraction]:
    """Of each start's machine, those that tie for the best fit, least delay and size first."""
    misfits = {start: target.misfit(machine) for start, machine in machines.items()}
    tied: list[Extraction] = []
    for start, machine in machines.items():
        if misfits[start] <= min(misfits.values()) + ROUNDING:
            alike = (known for known in tied if len(known.machine.states) == len(machine.states))
            twin = next((known for known in alike if compare(machine, known.machine)), None)
            if twin is None:
                tied.append(twin := Extraction(machine, misfits[start], delay(machine), []))
            twin.starts.append(start)
    return sorted(tied, key=lambda each: (each.delay, len(each.machine.states)))


def _farthest_point_clusters(points: NDArray[np.floating]) -> Iterator[NDArray[np.int64]]:
    """Each point's cluster, for 1, 2, … centres; each new one is the point farthest from all."""
    distances = np.empty((0, len(points)))
    centre = points[0]
    for _ in range(CLUSTERS_PER_UNIT * points.shape[1]):
        distances = np.vstack([distances, np.linalg.norm(points - centre, axis=1)])
        yield distances.argmin(axis=0)
        centre = points[distances.min(axis=0).argmax()]
