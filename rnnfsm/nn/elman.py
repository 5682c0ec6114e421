"""The paper's Elman network, for many independent starts at once."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rnnlab.errors import InputError


class ElmanNetwork(nn.Module):
    """One layer from the input, a constant −1 and the state units, to those units and the output.

        (s_{t+1}, y_t) = σ(W (i_t, −1, s_t) / A)

    With one input and two units these are the twelve weights of the paper's Figure 1.

    Args:
        input_size: Input lines.
        starts: Independent networks. `weight` is `(starts, units + 1, input_size + 1 + units)`.
        units: State units.
        temperature: `A`.
        weight_range: The weights are drawn uniformly from it; the default is the paper's Step 0.
        generator: Draws them; by default torch's own.

    Raises:
        InputError: A size or the temperature is not positive.
    """

    def __init__(
        self,
        input_size: int = 1,
        *,
        starts: int = 1,
        units: int = 2,
        temperature: float = 1.0,
        weight_range: Sequence[float] = (0.0, 1.0),
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        if not min(starts, units, temperature) > 0:
            raise InputError("starts, units and temperature must be positive")
        self.starts, self.units, self.temperature = starts, units, temperature
        weight = torch.empty(starts, units + 1, input_size + 1 + units)
        self.weight = nn.Parameter(weight.uniform_(*weight_range, generator=generator))

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Unroll every start over the same inputs.

        Args:
            inputs: `(batch, time, input_size)`, or `(batch, time)` for one line.
            state: `(starts, batch, units)`, or anything that broadcasts to it.

        Returns:
            The outputs `(starts, batch, time)`, and the state after each input,
            `(starts, batch, time, units)`.
        """
        scaled = self.weight / self.temperature
        from_input, from_state = scaled[..., : -self.units], scaled[..., -self.units :]
        # The long batch axis goes last inside the loop, where it makes the kernels much faster.
        lines = nn.functional.pad(torch.atleast_3d(inputs), (0, 1), value=-1).permute(1, 2, 0)
        drives = from_input.flatten(0, 1) @ lines  # (time, starts · (units + 1), batch)
        state = state.expand(self.starts, len(inputs), self.units).mT
        outputs, states = [], []
        for drive in drives.unflatten(1, (self.starts, -1)):
            state, output = torch.baddbmm(drive, from_state, state).sigmoid().split(self.units, 1)
            outputs.append(output)
            states.append(state)
        return torch.cat(outputs, dim=1).mT, torch.stack(states).permute(1, 3, 0, 2)
