"""The paper's loss: how far the autocorrelation of a network's output is from a target."""

import torch
from torch import Tensor, nn

from rnnlab.errors import InputError


class AutocorrelationLoss(nn.Module):
    """`E = ½ Σ_τ (R(τ) − target(τ))²` over `τ = first_lag … T`, the paper's equation 7.

    `R(τ)` is the mean of `y_t y_{t+τ}` over the batch and over every `t` that has all its lags.
    One sequence of `T + 1` outputs thus gives the single product that the paper writes, and more
    give the mean that its equation 4 means.

    Args:
        target: `(..., T + 1)`. Its leading axes broadcast with those of the outputs.
        first_lag: Earlier lags are left out of the sum.

    Raises:
        InputError: No lag is left.
    """

    target: Tensor

    def __init__(self, target: Tensor, *, first_lag: int = 0) -> None:
        super().__init__()
        if not 0 <= first_lag < target.shape[-1]:
            raise InputError(f"first_lag={first_lag} is not between 0 and the last lag")
        self.register_buffer("target", target)
        self.first_lag = first_lag

    def measure(self, outputs: Tensor) -> Tensor:
        """`R(0), …, R(T)` of `outputs` `(..., batch, time)`, with `time > T`, as `(..., T + 1)`."""
        batch, time = outputs.shape[-2:]
        span = time - self.target.shape[-1] + 1
        if span < 1:
            raise InputError(f"the lags need {self.target.shape[-1]} outputs in a row, not {time}")
        products = outputs[..., :span].mT @ outputs / batch  # [t, t']: the mean of y_t y_t'
        lags = range(self.target.shape[-1])
        return torch.stack([products.diagonal(lag, -2, -1).mean(-1) for lag in lags], dim=-1)

    def forward(self, outputs: Tensor) -> Tensor:
        """`E` of `outputs` `(..., batch, time)`, one for each entry of the leading axes."""
        error = self.measure(outputs) - self.target
        return error[..., self.first_lag :].square().sum(-1) / 2
