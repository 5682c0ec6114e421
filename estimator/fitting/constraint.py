"""The observer's matrix inequality, as a constraint on the weights being fitted."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from estimator.fitting.weights import Weights
from estimator.nn.network import Floats
from estimator.proof import System, contraction, initial_scalings, reach

SWEEPS = 3  # of the reachable box; more would tighten it little, and slow every step


class Constraint(Protocol):
    """‖matrix(weights, evidence)‖₂ < 1, where the evidence is fitted with the weights."""

    def start(self, weights: Weights) -> tuple[Weights, Tensor]:
        """Weights near these, and evidence, that satisfy the constraint."""

    def matrix(self, weights: Weights, evidence: Tensor) -> Tensor:
        """The matrix whose norm must stay below 1."""


@dataclass(frozen=True, eq=False)
class Contraction:
    """For scaled inputs from `low` to `high`, the observer's error falls at `rate`.

    The evidence is the gain K (n, p), row by row, and then the scalings of the inequality.
    """

    low: Floats
    high: Floats
    rate: float

    def start(self, weights: Weights) -> tuple[Weights, Tensor]:
        """Improve the scalings by gradient steps, and calm the network until they suffice."""
        gain = weights.vector.new_zeros(weights.units * len(weights.head))
        evidence = torch.cat([gain, initial_scalings(self.system(weights))])
        while True:
            for _ in range(20):
                values = torch.linalg.svdvals(self.matrix(weights, evidence.requires_grad_()))
                if values[0] < max(self.rate, 0.99):
                    return weights, evidence.detach()
                (slope,) = torch.autograd.grad((50 * values.log()).logsumexp(0), evidence)
                slope[: len(gain)] = 0
                evidence = evidence.detach() - 0.3 * slope / slope.abs().max()
            weights = Weights(weights.vector.clone(), weights.inputs, weights.units)
            weights.recurrent_weight.mul_(0.5)
            weights.bias[weights.units : 2 * weights.units] -= 0.2

    def matrix(self, weights: Weights, evidence: Tensor) -> Tensor:
        system = self.system(weights)
        box = reach(system, sweeps=SWEEPS, joint=False)
        return contraction(system, box, *gain_and_scalings(weights, evidence), self.rate)

    def system(self, weights: Weights) -> System:
        return System(
            input_weight=weights.input_weight,
            recurrent_weight=weights.recurrent_weight,
            bias=weights.bias,
            measurement=weights.head[:, :-1],
            on_cell=False,
            input_low=torch.tensor(self.low),
            input_high=torch.tensor(self.high),
        )


def gain_and_scalings(weights: Weights, evidence: Tensor) -> tuple[Tensor, Tensor]:
    """The two parts of the evidence of a `Contraction`."""
    count = weights.units * len(weights.head)
    return evidence[:count].view(weights.units, -1), evidence[count:]
