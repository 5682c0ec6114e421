"""A recurrent network whose hidden state stands in for a machine's.

    h_t = LSTM(h_{t−1}, x_{t−1}, y_{t−1})        P(y_t) = softmax(W relu(V h_t + e(x_t)))

It is trained on windows cut anywhere, with no loss on their first rows, where no network could
know the state. Past outputs are fed back because for many machines no input word reveals it.
"""

import numpy as np
import torch
from torch import Tensor, nn

from rnnfsm.inference.rows import FOLLOWS, Mask, Rows
from rnnlab.symbols import UNKNOWN

HIDDEN = 64
BATCH = 32
WINDOW = 40
WARM_UP = 6
RATE = 0.02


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


def train_predictor(rows: Rows, steps: int, random: np.random.Generator) -> Predictor:
    """A predictor of `rows`, after `steps` steps of Adam."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(random.integers(2**63)))
        network = Predictor(rows.bits, len(rows.output_names))
    optimizer = torch.optim.Adam(network.parameters(), RATE, betas=(0.9, 0.98), fused=True)
    length = min(WINDOW, len(rows))
    for step in range(steps):
        first = random.integers(len(rows) - length + 1, size=BATCH)
        inputs, outputs, links = _windows(rows, first, length)
        logits = network.head(network(inputs, outputs, links)[1])
        outputs[:, : min(WARM_UP, length - 1)] = UNKNOWN
        loss = nn.functional.cross_entropy(logits.mT, outputs, ignore_index=UNKNOWN)
        optimizer.param_groups[0]["lr"] = RATE * min(1, 3 - 3 * step / steps)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return network


@torch.no_grad()
def hidden_states(network: Predictor, rows: Rows) -> np.ndarray:
    """(rows, HIDDEN): the state before each row, from overlapping windows run side by side."""
    stride = 8 * WINDOW
    first = np.arange(0, len(rows), stride) - WINDOW
    parts = [
        network(*_windows(rows, batch, stride + WINDOW))[0][:, WINDOW:].flatten(0, 1)
        for batch in np.array_split(first, len(first) // 64 + 1)
    ]
    return torch.cat(parts)[: len(rows)].numpy()


def _windows(rows: Rows, first: np.ndarray, length: int) -> list[Tensor]:
    index = (first[:, None] + np.arange(length)) % len(rows)
    links = rows.links[index].astype(np.int64)
    links[:, 0] = np.maximum(links[:, 0], 1)
    return [torch.from_numpy(column) for column in (rows.inputs[index], rows.outputs[index], links)]
