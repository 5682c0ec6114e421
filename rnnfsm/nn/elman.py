"""The paper's Elman network, for many independent starts at once."""

import torch
from torch import Tensor, nn


class ElmanNetwork(nn.Module):
    """One layer from the input, a constant −1 and the state units, to those units and the output.

        (s_{t+1}, y_t) = σ(W (i_t, −1, s_t) / A)

    `A` is the temperature. With two units these are the twelve weights of the paper's Figure 1.
    `weight` is `(starts, units + 1, units + 2)`: each start is a network of its own. It is drawn
    uniformly from `weight_range`; the default is the paper's Step 0.
    """

    def __init__(
        self,
        *,
        starts: int = 1,
        units: int = 2,
        temperature: float = 1.0,
        weight_range: tuple[float, float] = (0.0, 1.0),
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.starts, self.units, self.temperature = starts, units, temperature
        weight = torch.empty(starts, units + 1, units + 2)
        self.weight = nn.Parameter(weight.uniform_(*weight_range, generator=generator))

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Unroll over `inputs` `(batch, time)`, from a `state` `(starts, batch, units)`.

        `state` may be anything that broadcasts to that shape. Returns the outputs
        `(starts, batch, time)` and the state after each input, `(starts, batch, time, units)`.
        """
        scaled = self.weight / self.temperature
        from_input, from_constant, from_state = scaled.split([1, 1, self.units], dim=2)
        # The long batch axis goes last inside the loop, where it makes the kernels much faster.
        state = state.expand(self.starts, len(inputs), self.units).mT
        layers = []
        for step in inputs.T.contiguous():
            layer = torch.baddbmm(from_input * step - from_constant, from_state, state).sigmoid()
            state = layer[:, : self.units]
            layers.append(layer)
        unrolled = torch.stack(layers).permute(1, 3, 0, 2)
        return unrolled[..., self.units], unrolled[..., : self.units]
