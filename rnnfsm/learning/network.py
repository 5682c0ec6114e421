"""The first stage: a recurrent network whose hidden state stands in for the machine's.

    h_t = LSTM(h_{t−1}, x_{t−1}, y_{t−1})        P(y_t) = softmax(W relu(V h_t + e(x_t)))

It is trained on windows cut anywhere, with no loss on their first rows, where no network could
know the state. Past outputs are fed back because for many machines no input word reveals it.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from rnnfsm.learning.rows import FOLLOWS, Mask, Rows
from rnnlab.monitor import Monitor
from rnnlab.symbols import UNKNOWN

HIDDEN = 64
BATCH = 32
WINDOW = 40
WARM_UP = 6
RATE = 0.02
ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.98, "eps": 1e-8, "weight_decay": 0.0}
ADAM |= {"fused": True, "amsgrad": False, "maximize": False}
STEP_WORK = BATCH * WINDOW * 30 * HIDDEN**2  # multiply-adds, forward and backward


class Predictor(nn.Module):
    """Predicts each output from its input and from the rows before."""

    def __init__(self, bits: Mask, outputs: int) -> None:
        super().__init__()
        self.bits = nn.Buffer(
            torch.tensor(np.column_stack([bits, np.ones(len(bits))]) * 2 - 1).float()
        )
        self.input = nn.Embedding(len(bits), 2 * HIDDEN)
        self.input_bits = nn.Linear(self.bits.shape[1], 2 * HIDDEN)
        self.output = nn.Embedding(outputs + 1, HIDDEN)
        self.link = nn.Embedding(3, HIDDEN)
        self.recurrence = nn.LSTM(HIDDEN, HIDDEN, batch_first=True)
        self.mix = nn.Linear(HIDDEN, HIDDEN)
        self.head = nn.Linear(HIDDEN, outputs)
        if bits.shape[1] > 4:  # too many words to learn one by one
            nn.init.normal_(self.input.weight, std=0.1)

    def forward(self, inputs: Tensor, outputs: Tensor, links: Tensor) -> tuple[Tensor, Tensor]:
        """From three (batch, time) tensors: the hidden states, and the features of the head."""
        table = self.input.weight + self.input_bits(self.bits)
        remembered, asked = nn.functional.embedding(inputs, table).chunk(2, dim=-1)
        before = (remembered + self.output(outputs + 1)).roll(1, dims=1)
        before = torch.where((links == FOLLOWS)[..., None], before, self.link(links))
        hidden, _ = self.recurrence(before)
        return hidden, torch.relu(self.mix(hidden) + asked)


class Trainer:
    """A predictor that can be trained further, on more rows."""

    def __init__(self, rows: Rows, random: np.random.Generator, device: torch.device) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(random.integers(2**63)))
            self.network = Predictor(rows.bits, len(rows.output_names)).to(device)
        self.random, self.device, self.steps = random, device, 0

    def train(self, rows: Rows, steps: int, monitor: Monitor) -> None:
        """Adam, in its functional form: the optimiser class takes over a second to import."""
        weights: list[Tensor] = list(self.network.parameters())
        means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
        clocks = [torch.zeros((), device=self.device) for _ in weights]
        length = min(WINDOW, len(rows))
        for step in monitor.progress(range(steps), "training the network"):
            first = self.random.integers(len(rows) - length + 1, size=BATCH)
            inputs, outputs, links = self._windows(rows, first, length)
            logits = self.network.head(self.network(inputs, outputs, links)[1])
            outputs[:, : min(WARM_UP, length - 1)] = UNKNOWN
            loss = nn.functional.cross_entropy(
                logits.flatten(0, 1), outputs.flatten(), ignore_index=UNKNOWN, reduction="sum"
            ) / (outputs != UNKNOWN).sum().clamp(min=1)
            gradients = list(torch.autograd.grad(loss, weights, materialize_grads=True))
            with torch.no_grad():
                rate = RATE * min(1, 3 - 3 * step / steps)
                adam(weights, gradients, means, squares, [], clocks, lr=rate, **ADAM)
            self.steps += 1
            if self.steps % 10 == 0:
                monitor.scalar("network/loss", loss.item(), self.steps)

    @torch.no_grad()
    def hidden_states(self, rows: Rows) -> np.ndarray:
        """(rows, HIDDEN): the state before each row, from overlapping windows run side by side."""
        stride = 8 * WINDOW
        first = np.arange(0, len(rows), stride) - WINDOW
        parts = [
            self.network(*self._windows(rows, batch, stride + WINDOW))[0][:, WINDOW:].flatten(0, 1)
            for batch in np.array_split(first, len(first) // 64 + 1)
        ]
        return torch.cat(parts)[: len(rows)].cpu().numpy()

    def _windows(self, rows: Rows, first: np.ndarray, length: int) -> list[Tensor]:
        index = (first[:, None] + np.arange(length)) % len(rows)
        links = rows.links[index].astype(np.int64)
        links[:, 0] = np.maximum(links[:, 0], 1)
        columns = rows.inputs[index], rows.outputs[index], links
        return [torch.from_numpy(column).to(self.device) for column in columns]
