"""The paper's two parts as torch modules: the gated LSTM cell, and its observer copy.

Jin, *A study on state estimation of long short-term memory neural networks*, equations 1 and 2,
with PyTorch's gates.
"""

import torch
from torch import Tensor, nn

from estimator.nn import equations
from estimator.observers.layout import box_table
from estimator.observers.observer import Observer
from rnnlab.errors import InputError


class LSTMCell(nn.Module):
    """c⁺ = σ(f) c + σ(i) tanh(g) and h⁺ = σ(o) tanh(c⁺), with (i, f, g, o) affine in (u, h).

    Its parameters, its call and its results are those of `torch.nn.LSTMCell`.
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()

        def drawn(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(shape).uniform_(-1, 1) / hidden_size**0.5)

        self.hidden_size = hidden_size
        self.weight_ih = drawn(4 * hidden_size, input_size)
        self.weight_hh = drawn(4 * hidden_size, hidden_size)
        self.bias_ih = drawn(4 * hidden_size)
        self.bias_hh = drawn(4 * hidden_size)

    def forward(
        self,
        inputs: Tensor,
        state: tuple[Tensor, Tensor] | None = None,
        *,
        kick: Tensor | None = None,
        box: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The next (h, c), each (batch, hidden). `equations.advance` explains `kick` and `box`."""
        units = self.hidden_size
        h, c = state or (inputs.new_zeros(*inputs.shape[:-1], units),) * 2
        gates = torch.hstack([self.weight_ih, self.weight_hh]).T
        matrices = equations.Matrices(
            (gates,), (self.bias_ih + self.bias_hh,), (), None, None, units
        )
        before, features = torch.atleast_2d(torch.hstack([c, h]), inputs)
        after = equations.advance(torch, matrices, before, features, kick, box)
        return after[:, units:].reshape(h.shape), after[:, :units].reshape(c.shape)


class LSTMObserver(nn.Module):
    """ĉ_t = cell(ĉ_{t−1}, ĥ_{t−1}, u_t) + K (y_{t−1} − ŷ_{t−1}), in the network's own units.

    ŷ = D ĉ with `measures_cells`, and D ĥ without. `box` (4, hidden) holds the least and greatest
    c, then h, of a certificate; its clamps are right for inputs in that certificate's range.
    """

    box: Tensor | None

    def __init__(
        self,
        cell: LSTMCell,
        measurement: Tensor,
        gain: Tensor,
        *,
        measures_cells: bool = True,
        box: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.cell, self.measures_cells = cell, measures_cells
        self.measurement = nn.Parameter(measurement)  # D (outputs, hidden)
        self.gain = nn.Parameter(gain)  # K (hidden, outputs)
        self.register_buffer("box", box)

    @classmethod
    def from_observer(cls, observer: Observer) -> "LSTMObserver":
        """A float64 copy of a proved observer. Take any bias or skip off y before the call."""
        network, certificate = observer.network, observer.certificate
        if certificate is None:
            raise InputError("only a proved observer has the paper's form, with one constant gain")
        layer, bias = network.layers[0], network.matrices.biases[0][0]
        cell = LSTMCell(layer.weight_ih.shape[1], layer.units).double()
        weights = {"weight_ih": layer.weight_ih, "weight_hh": layer.weight_hh}
        weights |= {"bias_ih": bias, "bias_hh": 0 * bias}
        cell.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
        head, gain, box = map(
            torch.tensor, (network.head, certificate.gain, box_table(certificate))
        )
        return cls(cell, head, gain, measures_cells=network.measures_cells, box=box)

    def forward(
        self, inputs: Tensor, outputs: Tensor, state: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """ĥ, ĉ and ŷ on every row, from the first (ĥ, ĉ) or from zero.

        All are (batch, time, size). A NaN in `outputs` skips its correction.
        """
        h, c = state or (inputs.new_zeros(len(inputs), self.cell.hidden_size),) * 2
        if self.box is not None:
            h = equations.clip(torch, h, self.box[2], self.box[3])
        kick, rows = None, []
        for u, y in zip(inputs.unbind(1), outputs.unbind(1), strict=True):
            h, c = self.cell(u, (h, c), kick=kick, box=self.box)
            prediction = (c if self.measures_cells else h) @ self.measurement.T
            kick = torch.where(y.isnan(), 0.0, y - prediction) @ self.gain.T
            rows.append((h, c, prediction))
        hidden, cells, predictions = (torch.stack(part, 1) for part in zip(*rows, strict=True))
        return hidden, cells, predictions
