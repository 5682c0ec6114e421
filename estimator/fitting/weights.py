"""The weights being fitted, as one vector, and the simulation that they give."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

FASTEST = -2.0  # the least bias of a forget gate at the start


@dataclass(frozen=True, eq=False)
class Weights:
    """A one-layer LSTM with a linear head, in scaled units.

        (a_i, a_f, a_g, a_o) = gates · (u_t, h_{t−1}, 1)        y_t = head · (h_t, 1)

    `vector` holds `gates` (4n, m + n + 1) and then `head` (p, n + 1), row by row. It is float64
    and on the CPU; a simulation runs in the type and on the device of its inputs.
    """

    vector: Tensor
    inputs: int
    units: int

    @property
    def gates(self) -> Tensor:
        return self.vector[: self._gate_count].view(4 * self.units, -1)

    @property
    def head(self) -> Tensor:
        return self.vector[self._gate_count :].view(-1, self.units + 1)

    @property
    def input_weight(self) -> Tensor:
        return self.gates[:, : self.inputs]

    @property
    def recurrent_weight(self) -> Tensor:
        return self.gates[:, self.inputs : -1]

    @property
    def bias(self) -> Tensor:
        return self.gates[:, -1]

    @property
    def _gate_count(self) -> int:
        return 4 * self.units * (self.inputs + self.units + 1)

    @cached_property
    def _layer(self) -> torch.nn.LSTM:
        layer = torch.nn.LSTM(self.inputs, self.units, batch_first=True, device="meta")
        layer.to_empty(device="cpu").requires_grad_(False)  # draws no random numbers
        values = self.input_weight, self.recurrent_weight, self.bias, 0 * self.bias
        for parameter, value in zip(layer.parameters(), values, strict=True):
            parameter.copy_(value)
        return layer

    def hidden(self, inputs: Tensor, start: Tensor) -> Tensor:
        """h (batch, time, n) for `inputs` (batch, time, m), from `start` = (c, h) (batch, 2n)."""
        c, h = (part.contiguous() for part in start.to(inputs)[None].chunk(2, dim=-1))
        return self._layer.to(inputs)(inputs, (h, c))[0]

    def simulate(self, inputs: Tensor, start: Tensor) -> Tensor:
        """The outputs (batch, time, p) of a free simulation."""
        head = self.head.to(inputs)
        return self.hidden(inputs, start) @ head[:, :-1].T + head[:, -1]


def neutral_weights(inputs: int, units: int, outputs: int, memory: float) -> Weights:
    """Biases alone, for cells that remember from one row up to about `memory` rows.

    Fast cells matter as much as slow ones: a resonance among cells that hardly remember is a plain
    contraction, and so can be proved.
    """
    gates = torch.zeros(4, units, inputs + units + 1, dtype=torch.float64)
    forget = torch.linspace(FASTEST, np.log(memory), units)
    forget[-1] = np.log(memory)  # a lone cell is the slow one
    gates[0, :, -1], gates[1, :, -1], gates[3, :, -1] = (1 - forget) / 2, forget, 1.5
    head = gates.new_zeros(outputs * (units + 1))
    return Weights(torch.cat([gates.flatten(), head]), inputs, units)


def random_weights(neutral: Weights, random: np.random.Generator) -> Weights:
    """Add small random weights into g and the head; smaller into cells that sum up for longer."""
    m, n = neutral.inputs, neutral.units
    spread = Weights(torch.zeros_like(neutral.vector), m, n)
    leak = torch.sigmoid(-neutral.bias[n : 2 * n])
    columns = torch.tensor([0.3 / m**0.5] * m + [0.5 / n**0.5] * n + [0.1])
    spread.gates[2 * n : 3 * n] = leak.sqrt()[:, None] * columns
    spread.head[:, :-1] = 0.1
    noise = torch.from_numpy(random.normal(size=len(neutral.vector)))
    return Weights(neutral.vector + spread.vector * noise, m, n)
