"""Two ways to train Elman networks on an autocorrelation: the paper's, and one that works."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adam import adam

from rnnfsm.nn.elman import ElmanNetwork
from rnnfsm.nn.loss import AutocorrelationLoss
from rnnlab.monitor import Monitor

STREAMS = 24  # input sequences at each probability
ROWS = 16  # of each sequence, in one update
PAPER_RATE = 0.01
ADAM: dict[str, Any] = {"lr": 0.05, "beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "weight_decay": 0}


def random_inputs(probabilities: Tensor, rows: int, generator: torch.Generator) -> Tensor:
    """`(sequences, rows)` bits, each sequence with its own probability of a 1."""
    draws = torch.rand(len(probabilities), rows, generator=generator).to(probabilities.device)
    return (draws < probabilities[:, None]).float()


def train_literally(
    network: ElmanNetwork,
    target: Tensor,
    state_probability: float,
    updates: int,
    generator: torch.Generator,
    monitor: Monitor,
) -> NDArray[np.float32]:
    """The paper's Steps 1 to 5, towards `target` `(1, T + 1)`. Returns `E`, `(updates, starts)`.

    Update `a` sets both state units to `state_probability`, feeds the inputs `a … a + T` of one
    fair random sequence, and descends the gradient of `½ Σ_{τ≥1} (y_a y_{a+τ} − R(τ))²`.
    """
    loss, window = AutocorrelationLoss(target, first_lag=1), target.shape[-1]
    inputs = random_inputs(target.new_tensor([0.5]), updates + window, generator)
    state = target.new_tensor(state_probability)
    history = target.new_empty(updates, network.starts)
    for a in monitor.progress(range(updates), "training"):
        errors = loss(network(inputs[:, a : a + window], state)[0])
        (gradient,) = torch.autograd.grad(errors.sum(), network.weight)
        with torch.no_grad():
            network.weight.sub_(PAPER_RATE * gradient)
            history[a] = errors
        _log(monitor, history[a], a)
    return history.cpu().numpy()


def train_on_means(
    network: ElmanNetwork,
    target: Tensor,
    probabilities: Sequence[float],
    updates: int,
    generator: torch.Generator,
    monitor: Monitor,
) -> NDArray[np.float32]:
    """Fit mean products to `target` `(probabilities, T + 1)`. Returns `E`, `(updates, starts)`.

    The state starts at random and is never reset: each update continues the sequences of the one
    before, so the network's own stationary state stands in for a known initial one.
    """
    loss, weight = AutocorrelationLoss(target), network.weight
    stream_probability = target.new_tensor(probabilities).repeat_interleave(STREAMS)
    state = torch.rand(len(stream_probability), network.units, generator=generator).to(weight)
    # Adam as a function: the class `torch.optim.Adam` imports the compiler, which takes a second.
    mean, square, count = torch.zeros_like(weight), torch.zeros_like(weight), torch.zeros(())
    history = target.new_empty(updates, network.starts)
    for update in monitor.progress(range(updates), "training"):
        outputs, states = network(random_inputs(stream_probability, ROWS, generator), state)
        errors = loss(outputs.unflatten(1, (-1, STREAMS))).sum(dim=1)
        gradients = list(torch.autograd.grad(errors.sum(), weight))
        with torch.no_grad():
            adam(
                [weight],
                gradients,
                [mean],
                [square],
                [],
                [count],
                amsgrad=False,
                maximize=False,
                **ADAM,
            )
            state, history[update] = states[:, :, -1].detach(), errors
        _log(monitor, history[update], update)
    return history.cpu().numpy()


def _log(monitor: Monitor, errors: Tensor, update: int) -> None:
    if update % 10 == 0:
        monitor.scalar("loss/best", errors.min().item(), update)
        monitor.scalar("loss/median", errors.median().item(), update)
