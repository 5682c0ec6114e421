"""The exact Jacobian of a simulation's outputs, with no loop over its rows.

Time is cut into chunks of L rows. One backward pass, over all chunks at once, differentiates each
chunk's outputs y and last state s′ by the weights θ and by its first state s. The chain rule then
joins the chunks, with one small product for each:

    dy/dθ = ∂y/∂θ + ∂y/∂s · ds/dθ        ds′/dθ = ∂s′/∂θ + ∂s′/∂s · ds/dθ
"""

import torch
from torch import Tensor

from estimator.fitting.weights import Weights

CHUNK = 16


def jacobian(weights: Weights, inputs: Tensor, start: Tensor) -> Tensor:
    """The derivatives (batch, time, p, 2n + weights) of a simulation's outputs.

    They are by `start` = (c, h) and then by `weights.vector`. The number of rows in
    `inputs` (batch, time, m) must be a multiple of CHUNK.
    """
    batch, time, _ = inputs.shape
    gates, start = weights.gates.to(inputs), start.to(inputs)
    n, p = weights.units, len(weights.head)
    h = weights.hidden(inputs, start)
    ones = h.new_ones(batch, time, 1)
    regressors = torch.cat([inputs, _delayed(h, start[:, n:]), ones], dim=-1)
    slopes = _slopes(regressors @ gates.T, start[:, :n])
    by_state, by_gates = _within_chunks(weights, slopes, regressors)
    features = torch.cat([h, ones], dim=-1)
    by_head = torch.eye(p, device=h.device)[:, :, None] * features[:, :, None, None]
    joined = _join_chunks(by_state, by_gates, batch).view(batch, time, p, -1)
    return torch.cat([joined, by_head.flatten(3)], dim=-1)


def _delayed(series: Tensor, first: Tensor) -> Tensor:
    return torch.cat([first[:, None], series[:, :-1]], dim=1)


def _slopes(arguments: Tensor, first_cell: Tensor) -> Tensor:
    """On each row ∂c/∂(i, f, g), ∂h/∂o, ∂h/∂c and ∂c/∂c_before, side by side (batch, time, 6n)."""
    i, f, _, o = arguments.sigmoid().chunk(4, dim=-1)
    g = arguments.chunk(4, dim=-1)[2].tanh()
    c = _cells(f, i * g, first_cell)
    before, t = _delayed(c, first_cell), c.tanh()
    by_gate = [g * i * (1 - i), before * f * (1 - f), i * (1 - g * g), t * o * (1 - o)]
    return torch.cat([*by_gate, o * (1 - t * t), f], dim=-1)


def _cells(forget: Tensor, drive: Tensor, first: Tensor) -> Tensor:
    """Solve c_t = forget_t · c_{t−1} + drive_t in log₂(time) passes; torch's LSTM hides c."""
    c, decay, lag = drive.clone(), forget.clone(), 1
    c[:, 0] += forget[:, 0] * first
    while lag < c.shape[1]:
        c[:, lag:] += decay[:, lag:] * c[:, :-lag]
        decay[:, lag:] = decay[:, lag:] * decay[:, :-lag]
        lag *= 2
    return c


def _within_chunks(weights: Weights, slopes: Tensor, regressors: Tensor) -> tuple[Tensor, Tensor]:
    """Each chunk's (y, s′), differentiated by its s and by the gates: (chunks, Lp + 2n, ·)."""
    n, head = weights.units, weights.head[:, :-1].to(slopes)
    recurrent, p = weights.recurrent_weight.to(slopes), len(head)
    slopes = slopes.view(-1, CHUNK, 6, n, 1)
    chunks, targets = len(slopes), CHUNK * p + 2 * n
    by_c, by_h = slopes.new_zeros(2, chunks, n, targets)
    by_c[:, :, -2 * n : -n] = by_h[:, :, -n:] = torch.eye(n, device=slopes.device)
    by_argument = slopes.new_empty(chunks, CHUNK, 4, n, targets)
    for row in reversed(range(CHUNK)):
        slope, here = slopes[:, row], by_argument[:, row]
        by_h[:, :, row * p : (row + 1) * p] = head.T
        by_c.addcmul_(by_h, slope[:, 4])
        torch.mul(by_c[:, None], slope[:, :3], out=here[:, :3])
        torch.mul(by_h, slope[:, 3], out=here[:, 3])
        by_h = torch.bmm(recurrent.T.expand(chunks, -1, -1), here.view(chunks, 4 * n, targets))
        by_c.mul_(slope[:, 5])
    by_gates = regressors.view(chunks, CHUNK, -1).mT @ by_argument.view(chunks, CHUNK, -1)
    by_gates = by_gates.view(chunks, -1, 4 * n, targets).permute(0, 3, 2, 1)
    return torch.cat([by_c, by_h], dim=1).mT, by_gates


def _join_chunks(by_state: Tensor, by_gates: Tensor, batch: int) -> Tensor:
    """The outputs' derivatives (chunks, Lp, ·) by each sequence's start and by the gates."""
    chunks, targets, size = by_state.shape
    total = by_state.new_zeros(chunks, targets, size + by_gates[0, 0].numel())
    total[:, :, size:].view(by_gates.shape).copy_(by_gates)
    carry = by_state[:, -size:].unflatten(0, (batch, -1))
    first = torch.empty_like(total[:, -size:]).unflatten(0, (batch, -1))
    first[:, 1:] = total[:, -size:].unflatten(0, (batch, -1))[:, :-1]
    first[:, 0] = torch.eye(size, total.shape[-1], device=total.device)
    steps, carries = first.unbind(1), carry.unbind(1)
    for before, after, transition in zip(steps, steps[1:], carries, strict=False):
        after += transition @ before
    return torch.baddbmm(total[:, :-size], by_state[:, :-size], first.flatten(0, 1))
