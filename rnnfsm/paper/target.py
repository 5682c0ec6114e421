"""What a network is told of a machine: its output's autocorrelation under random inputs."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rnnfsm.machine.algebra import minimise, recurrent_classes, restrict
from rnnfsm.machine.autocorrelation import exact_autocorrelation
from rnnfsm.machine.mealy import Machine
from rnnlab.errors import InputError

MAX_STATES, MAX_SYMBOLS, MAX_LAGS = 64, 16, 100


@dataclass(frozen=True, eq=False)
class Target:
    """`R(0), …, R(lags)` under each of several distributions of the input."""

    distributions: NDArray[np.float64]  # (distributions, inputs)
    values: NDArray[np.float64]  # (distributions, lags + 1)

    @classmethod
    def of(cls, machine: Machine, distributions: NDArray[np.float64], lags: int) -> "Target":
        """The outputs stand for evenly spaced levels from 0 to 1."""
        levels = np.linspace(0, 1, len(machine.outputs))
        values = [exact_autocorrelation(machine, p, lags, values=levels) for p in distributions]
        return cls(distributions, np.array(values))

    @property
    def lags(self) -> int:
        return self.values.shape[1] - 1

    def misfit(self, machine: Machine) -> float:
        """`½ Σ (R − target)²` for the machine's exact `R`."""
        error = Target.of(machine, self.distributions, self.lags).values - self.values
        return float(np.sum(error**2) / 2)

    def draw_inputs(self, streams: int, rows: int) -> Tensor:
        """`streams` sequences from each distribution in turn: `(batch, rows, lines)`."""
        above = torch.tensor(1 - self.distributions.cumsum(axis=1)[:, :-1], dtype=torch.float32)
        above = above.repeat_interleave(streams, dim=0)[:, None]
        symbols = (torch.rand(len(above), rows, 1) < above).sum(dim=2)
        return input_lines(symbols, self.distributions.shape[1])


def input_lines(symbols: Tensor, count: int) -> Tensor:
    """A line for each of `count` symbols but the first, so that a bit stands for itself."""
    return torch.eye(max(count, 2))[symbols, 1:]


def input_distributions(count: int) -> NDArray[np.float64]:
    """The uniform one, and for each symbol one that gives it half of the rows outright.

    For a bit they make a 1 as likely as ¼, ½ and ¾.
    """
    favouring = (np.eye(count) + 1 / count) / 2
    return np.insert(favouring, 1, 1 / count, axis=0)


def steady_part(machine: Machine) -> Machine:
    """The minimal machine for the states that recur, with its symbols in sorted order."""
    classes = recurrent_classes(machine)
    if len(classes) != 1:
        raise InputError(
            f"this machine can settle in {len(classes)} separate sets of states, "
            "and it has one autocorrelation only if there is exactly one"
        )
    machine = restrict(machine, classes[0])
    inputs, order = np.unique(machine.inputs, return_index=True)
    outputs, renamed = np.unique(machine.built_outputs, return_inverse=True)
    if len(machine.states) > MAX_STATES or max(len(inputs), len(outputs)) > MAX_SYMBOLS:
        raise InputError(
            f"the paper's method takes up to {MAX_STATES} states, {MAX_SYMBOLS} inputs and "
            f"{MAX_SYMBOLS} outputs; use experiment=fsm_learn for this machine"
        )
    output = np.where(machine.defined, renamed[machine.output], machine.output)
    return minimise(
        replace(
            machine,
            inputs=tuple(inputs.tolist()),
            outputs=tuple(outputs.tolist()),
            next_state=machine.next_state[:, order],
            output=output[:, order].astype(np.int32),
            counts=None,
            initial=None,
            dont_care=False,
        )
    )
