"""The paper's experiment: learn the NAND/AND machine from its autocorrelation alone."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from rnnfsm.machine.autocorrelation import exact_autocorrelation, stationary_distribution
from rnnfsm.machine.comparison import compare
from rnnfsm.machine.mealy import Machine, numbered
from rnnfsm.machine.simulation import simulate
from rnnfsm.nn.elman import ElmanNetwork
from rnnfsm.paper.extraction import BITS, ROUNDING, Candidate, best_fitting, extract, misfit
from rnnfsm.paper.scoring import SETTLING, Response, Score, measure_autocorrelation, respond, score
from rnnfsm.paper.training import ROWS, STREAMS, train_literally, train_on_means
from rnnlab.devices import resolve_device
from rnnlab.errors import InputError
from rnnlab.monitor import SILENT, Monitor
from rnnlab.threads import one_thread

NAND = Machine(
    numbered(2),
    BITS,
    BITS,
    next_state=np.array([[1, 1], [1, 0]], np.int32),  # NAND(input, state)
    output=np.array([[0, 0], [0, 1]], np.int32),  # AND(input, state)
)
LAGS = 7  # as in the paper's Table 2
TEST_ROWS = 2500  # as in its section 4
TEMPERATURE = 0.2
HELD_OUT_PROBABILITIES, HELD_OUT_LAGS = (0.1, 0.9), 30


@dataclass(frozen=True, eq=False)
class Emulation:
    """What training achieved. The true machine supplied `target` and the scores, nothing else."""

    machine: Machine
    verdict: str  # explained: its exact R is also right at probabilities and lags not trained on
    equivalent: bool
    candidates: tuple[Candidate, ...]  # `machine`, then any others that fit `target` as well
    network: ElmanNetwork  # every start
    start: int  # the one that `machine` came from with the least loss
    loss: NDArray[np.float32]  # (updates, starts)
    probabilities: tuple[float, ...]
    target: NDArray[np.float64]  # (probabilities, lags + 1)
    autocorrelation: NDArray[np.float32]  # likewise, of the chosen start on fresh inputs
    true_states: NDArray[np.int32]  # (test rows,)
    response: Response
    score: Score
    untrained_response: Response
    untrained_score: Score


def emulate_nand(
    *,
    literal: bool = False,
    starts: int = 64,
    updates: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    monitor: Monitor = SILENT,
) -> Emulation:
    """Train `starts` networks, extract a machine from each, and choose by fit, then least delay.

    With `literal` the training is the paper's Steps 0 to 5, and the start with the least final
    loss is chosen. `updates` defaults to 300, or to 5,000 with `literal`.
    """
    probabilities = (0.5,) if literal else (0.25, 0.5, 0.75)
    weight_range = (0.0, 1.0) if literal else (-0.3, 0.3)
    if updates is None:
        updates = 5000 if literal else 300
    if min(starts, updates) < 1:
        raise InputError("starts and updates must be at least 1")
    generator = torch.Generator().manual_seed(seed)
    untrained = ElmanNetwork(
        starts=starts, temperature=TEMPERATURE, weight_range=weight_range, generator=generator
    )
    work = untrained.weight.numel() * len(probabilities) * STREAMS * ROWS
    network = copy.deepcopy(untrained).to(resolve_device(device, work=work))
    target = _target(probabilities, LAGS)
    goal = torch.as_tensor(target).to(network.weight)
    test = simulate(NAND, SETTLING + TEST_ROWS, seed=seed)
    inputs = test.trace.inputs.codes
    with one_thread():
        if literal:
            state = stationary_distribution(NAND, 0.5)[1]
            loss = train_literally(network, goal, state, updates, generator, monitor)
        else:
            loss = train_on_means(network, goal, probabilities, updates, generator, monitor)
        measured = measure_autocorrelation(network, goal, probabilities, generator)
        response, control = respond(network, inputs), respond(untrained, inputs)

    kept = [int(loss[-100:].mean(axis=0).argmin())] if literal else range(starts)
    machines = {
        s: extract(inputs[SETTLING:], response.outputs[s], response.states[s]) for s in kept
    }
    candidates = best_fitting(machines, target, probabilities)
    start = min(candidates[0].starts, key=lambda start: np.sum((measured[start] - target) ** 2))

    held_out = _target(HELD_OUT_PROBABILITIES, HELD_OUT_LAGS)
    explained = misfit(machines[start], held_out, HELD_OUT_PROBABILITIES) <= ROUNDING
    truth = test.states[SETTLING:], test.trace.outputs.codes[SETTLING:]
    return Emulation(
        machine=machines[start],
        verdict="explained" if explained else "unexplained",
        equivalent=compare(machines[start], NAND).equivalent,
        candidates=tuple(candidates),
        network=network,
        start=start,
        loss=loss,
        probabilities=probabilities,
        target=target,
        autocorrelation=measured[start],
        true_states=truth[0],
        response=response,
        score=score(response, *truth),
        untrained_response=control,
        untrained_score=score(control, *truth),
    )


def _target(probabilities: tuple[float, ...], lags: int) -> NDArray[np.float64]:
    return np.array([exact_autocorrelation(NAND, p, lags) for p in probabilities])
