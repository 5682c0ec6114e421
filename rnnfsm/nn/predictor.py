"""A recurrent network that predicts a label on each row, from that row's bits and the rows before.

    h_t = LSTM(h_{t−1}, x_{t−1}, y_{t−1})        P(label_t) = softmax(W relu(V h_t + U x_t))

It is trained on windows cut anywhere, with no loss on their first rows, where no network could
know the state. Past outputs y are fed back because for many machines no input word reveals it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rnnlab.devices import resolve_device
from rnnlab.training import train

HIDDEN = 64
BATCH = 32
WINDOW = 48
WARM_UP = 8
RATES = ((0.02, 0.75), (0.004, 0.25))  # of Adam, each with its share of the updates


class Predictor(nn.Module):
    def __init__(self, bits: int, outputs: int, labels: int) -> None:
        super().__init__()
        self.input = nn.Sequential(
            nn.Linear(bits, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 2 * HIDDEN)
        )
        self.output = nn.Embedding(outputs + 1, HIDDEN)
        self.recurrence = nn.LSTM(HIDDEN, HIDDEN, batch_first=True)
        self.mix = nn.Linear(HIDDEN, HIDDEN)
        self.head = nn.Linear(HIDDEN, labels)

    def forward(self, rows: tuple[Tensor, Tensor]) -> Tensor:
        """The labels' logits on each row after the first few, from (batch, time, …) tensors."""
        return self.answer(self.states(*rows), rows[0])[:, WARM_UP:].flatten(0, 1)

    def states(self, bits: Tensor, outputs: Tensor) -> Tensor:
        """V h before each row."""
        before = self.input(2.0 * bits - 1)[..., :HIDDEN] + self.output(outputs + 1)
        return self.mix(self.recurrence(nn.functional.pad(before[:, :-1], (0, 0, 1, 0)))[0])

    def answer(self, states: Tensor, bits: Tensor) -> Tensor:
        return self.head(torch.relu(states + self.input(2.0 * bits - 1)[..., HIDDEN:]))


@dataclass(frozen=True, eq=False)
class Trained:
    """A predictor, and its state before each row."""

    network: Predictor
    states: Tensor  # (rows, HIDDEN)

    @torch.no_grad()
    def answers(self, rows: NDArray[np.int64], bits: NDArray[np.uint8]) -> NDArray[np.float32]:
        """(rows, labels): log-probabilities, had these rows been given `bits` as their input."""
        given = torch.from_numpy(bits).to(self.states.device)
        return self.network.answer(self.states[rows], given).log_softmax(-1).cpu().numpy()


def train_predictor(
    bits: NDArray[np.uint8], outputs: NDArray[np.int64], labels: NDArray[np.int64], *,
    updates: int, random: np.random.Generator, device: str = "cpu",
) -> Trained:  # fmt: skip
    """Train on a recording, and run the network over it.

    Args:
        bits: (rows, bits): x.
        outputs: (rows,): y, as a code, or −1 where it is not known.
        labels: (rows,): what to predict, as a code, or −1 on a row that is not to be learned from.
        updates: Steps of the optimiser.
        random: For the first weights and the windows.
        device: As the option of that name.
    """
    place = resolve_device(device, work=8 * BATCH * HIDDEN**2)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(random.integers(2**63)))
        network = Predictor(bits.shape[1], int(outputs.max()) + 1, int(labels.max()) + 1).to(place)

    def windows(first: NDArray[np.int64], length: int) -> list[Tensor]:
        index = (first[:, None] + np.arange(length)) % len(labels)
        return [torch.from_numpy(column[index]).to(place) for column in (bits, outputs, labels)]

    def batches() -> Iterator[tuple[list[Tensor], Tensor]]:
        while True:
            *rows, wanted = windows(random.choice(scored, BATCH) - WINDOW + 1, WINDOW)
            yield rows, wanted[:, WARM_UP:].flatten()

    scored, loss = np.flatnonzero(labels >= 0), nn.CrossEntropyLoss(ignore_index=-1)
    for rate, share in RATES:
        adam = partial(torch.optim.Adam, lr=rate, betas=(0.9, 0.98), fused=True)
        train(network, loss, adam, batches(), updates=round(share * updates))
    stride = 8 * WINDOW  # overlapping windows, run side by side
    first = np.arange(0, len(labels), stride) - WINDOW
    with torch.no_grad():
        parts = [
            network.states(*windows(batch, stride + WINDOW)[:2])[:, WINDOW:].flatten(0, 1)
            for batch in np.array_split(first, len(first) // 64 + 1)
        ]
    return Trained(network, torch.cat(parts)[: len(labels)])
