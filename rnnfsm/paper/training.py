"""Two ways to feed networks that train on an autocorrelation: the paper's, and one that works."""

from collections.abc import Callable
from itertools import count

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from rnnfsm.paper.target import Target
from rnnlab.monitor import Monitor
from rnnlab.training import train

STREAMS = 24  # input sequences from each distribution
PRODUCTS = 9  # of each lag, from each sequence, in one update

Loss = Callable[[Tensor], Tensor]
MakeOptimizer = Callable[[list[nn.Parameter]], Optimizer]


class _Windows(nn.Module):
    """A network that begins every window in the same state."""

    state: Tensor

    def __init__(self, network: nn.Module, state: Tensor) -> None:
        super().__init__()
        self.network, self.state = network, state

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs, self.state)[0][:, None]


class _Streams(nn.Module):
    """A network that returns its final state, and its outputs by distribution."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        outputs, states = self.network(inputs, state)
        return outputs.unflatten(1, (-1, STREAMS)), states[:, :, -1]


def train_literally(
    network: nn.Module,
    loss: Loss,
    optimizer: MakeOptimizer,
    target: Target,
    state: Tensor,
    updates: int,
    monitor: Monitor,
) -> Tensor:
    """The paper's Steps 1 to 5: update `a` feeds the inputs `a … a + T`, starting from `state`."""
    window = target.lags + 1
    inputs = target.draw_inputs(1, updates + window).to(state)
    batches = ([inputs[:, a : a + window]] for a in count())
    model = _Windows(network, state)
    return train(model, loss, optimizer, batches, updates=updates, monitor=monitor)


def train_on_means(
    network: nn.Module,
    loss: Loss,
    optimizer: MakeOptimizer,
    target: Target,
    state: Tensor,
    updates: int,
    monitor: Monitor,
) -> Tensor:
    """Fit means of many products, from sequences that go on from one update to the next.

    The state starts at random, in the shape of `state` `(starts, 1, units)`, and is never reset:
    the network's own stationary state stands in for a known initial one.
    """
    starts, _, units = state.shape
    state = torch.rand(len(target.values) * STREAMS, units).to(state).expand(starts, -1, -1)
    batches = ([target.draw_inputs(STREAMS, target.lags + PRODUCTS).to(state)] for _ in count())
    model = _Streams(network)
    return train(model, loss, optimizer, batches, updates=updates, state=state, monitor=monitor)
