"""The training loop, for any module, loss and `torch.optim` optimiser."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from rnnlab.monitor import SILENT, Monitor

State = Tensor | tuple[Tensor, ...]
LOG_EVERY = 10  # updates


def train(
    model: nn.Module,
    loss: Callable[..., Tensor],
    optimizer: Callable[[list[nn.Parameter]], Optimizer],
    batches: Iterable[Sequence[Any]],
    *,
    updates: int,
    state: State | None = None,
    monitor: Monitor = SILENT,
) -> Tensor:
    """Descend `loss(model(inputs), *targets)`, one step of the optimiser for each batch.

    Args:
        model: Trained in place, and left in evaluation mode.
        loss: Its values are summed, so it may give one for each of several independent networks.
            If it is a module, its parameters are trained too.
        optimizer: Makes the optimiser from the parameters, as `partial(Adam, lr=0.01)` does.
            One that needs a closure, such as L-BFGS, gets it.
        batches: `(inputs, *targets)` for each update. It may be endless, or end early.
        updates: The most batches to take.
        state: If given, the model is called as torch's RNNs are, `outputs, state =
            model(inputs, state)`. Each batch then goes on from the state in which the one before
            ended, with no gradient across the cut (truncated backpropagation through time).
        monitor: Receives the progress, and the curves `loss/best` and `loss/median`.

    Returns:
        The loss before each update, `(updates, ...)`.

    Example:
        >>> rows = torch.randn(100, 3), torch.randn(100, 1)
        >>> train(nn.Linear(3, 1), nn.MSELoss(), torch.optim.Adam, [rows] * 5, updates=5).shape
        torch.Size([5])
    """
    trained = nn.ModuleList([model, loss] if isinstance(loss, nn.Module) else [model]).train()
    descent = optimizer(list(trained.parameters()))
    history = []
    for update, batch in zip(monitor.progress(range(updates), "training"), batches, strict=False):
        values, state = _step(model, loss, descent, batch, state)
        history.append(values)
        if update % LOG_EVERY == 0:
            monitor.scalar("loss/best", values.min().item(), update)
            monitor.scalar("loss/median", values.median().item(), update)
    trained.eval()
    return torch.stack(history)


def _step(
    model: nn.Module,
    loss: Callable[..., Tensor],
    descent: Optimizer,
    batch: Sequence[Any],
    state: State | None,
) -> tuple[Tensor, State | None]:
    """One update. Returns the loss and the final state, both from before it."""
    inputs, *targets = batch
    evaluations = []

    @torch.enable_grad()
    def closure() -> Any:
        descent.zero_grad()
        outputs, final = (model(inputs), None) if state is None else model(inputs, state)
        values = loss(outputs, *targets)
        total = values.sum()
        total.backward()
        evaluations.append((values.detach(), _detached(final)))
        return total.detach()

    descent.step(closure)
    return evaluations[0]


def _detached(state: Any) -> Any:
    if isinstance(state, tuple):
        return tuple(part.detach() for part in state)
    return None if state is None else state.detach()
