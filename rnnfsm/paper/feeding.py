"""Two ways to feed networks that train on an autocorrelation: the paper's, and one that works.

Each wraps a network, so that its outputs are `(starts, distributions, streams, time)`, and gives
`rnnlab.training.train` its `batches` and the `state` to carry.
"""

from itertools import count

import torch
from torch import Tensor, nn

from rnnfsm.paper.target import Target

STREAMS = 24  # input sequences from each distribution
PRODUCTS = 9  # of each lag, from each sequence, in one update


class Windows(nn.Module):
    """The paper's Steps 1 to 5: update `a` feeds the inputs `a … a + T`, starting from `start`."""

    state = None

    def __init__(self, network: nn.Module, target: Target, start: Tensor, updates: int) -> None:
        super().__init__()
        self.network, self.start, window = network, start, target.lags + 1
        inputs = target.draw_inputs(1, updates + window).to(start)
        self.batches = ([inputs[:, a : a + window]] for a in count())

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs, self.start)[0][:, None]


class Streams(nn.Module):
    """Many sequences, each going on from one update to the next.

    The state starts at random, shaped after `zeros` `(starts, 1, units)`, and is never reset: the
    network's own stationary state stands in for a known initial one.
    """

    def __init__(self, network: nn.Module, target: Target, zeros: Tensor) -> None:
        super().__init__()
        self.network, rows = network, target.lags + PRODUCTS
        self.state = zeros + torch.rand(len(target.values) * STREAMS, zeros.shape[2]).to(zeros)
        self.batches = ([target.draw_inputs(STREAMS, rows).to(zeros)] for _ in count())

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        outputs, states = self.network(inputs, state)
        return outputs.unflatten(1, (-1, STREAMS)), states[:, :, -1]
