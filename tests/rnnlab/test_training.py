"""One loop trains any module with any loss and optimiser."""

from functools import partial
from itertools import repeat

import pytest
import torch
from torch import nn, optim

from rnnlab.training import train


@pytest.mark.parametrize(
    "optimizer",
    [partial(optim.SGD, lr=0.2), partial(optim.Adam, lr=0.1), partial(optim.LBFGS, max_iter=3)],
    ids=["sgd", "adam", "lbfgs"],
)
def test_every_parameter_reaches_its_least_squares_value(optimizer):
    torch.manual_seed(0)
    model, inputs = nn.Linear(2, 1), torch.randn(50, 2)
    outputs = inputs @ torch.tensor([[2.0], [-1.0]]) + 3
    history = train(model, nn.MSELoss(), optimizer, repeat((inputs, outputs)), updates=150)
    assert history.shape == (150,) and not model.training
    assert [*model.weight[0].tolist(), model.bias.item()] == pytest.approx([2, -1, 3], abs=0.02)


def test_a_losss_own_parameters_are_trained():
    class Offset(nn.Module):
        def __init__(self):
            super().__init__()
            self.offset = nn.Parameter(torch.zeros(()))

        def forward(self, outputs):
            return (outputs - self.offset) ** 2

    loss = Offset()
    train(nn.Identity(), loss, partial(optim.SGD, lr=0.5), [[torch.tensor(4.0)]], updates=9)
    assert loss.offset.item() == 4


@pytest.mark.parametrize("optimizer", [optim.SGD, optim.LBFGS])
def test_the_state_is_carried_once_from_batch_to_batch(optimizer):
    torch.manual_seed(0)
    lstm, inputs = nn.LSTM(1, 2), torch.randn(12, 1)
    whole = lstm(inputs)[0].detach().reshape(3, 4, 2)
    batches, zeros = [[part] for part in inputs.split(4)], (torch.zeros(1, 2),) * 2
    still = partial(optimizer, lr=1e-9)
    history = train(lstm, lambda outputs: outputs, still, batches, updates=3, state=zeros)
    assert torch.allclose(history, whole, atol=1e-6)
