"""Find a gain and its proof."""

import numpy as np

from estimator.proof.certificate import Certificate, Obstacle
from estimator.proof.checker import check
from estimator.proof.condition import contraction, initial_scalings
from estimator.proof.reach import Box, reach
from estimator.proof.system import Array, System
from rnnlab.monitor import SILENT, Monitor


def prove(
    system: System,
    *,
    noise: Array = 0.0,
    gain: Array | None = None,
    scalings: Array | None = None,
    box: Box | None = None,
    monitor: Monitor = SILENT,
) -> Certificate | Obstacle:
    """Design a gain, or take the one given, and prove it."""
    import torch

    box = box or reach(system)
    tensors = System(
        **{k: v if k == "on_cell" else torch.tensor(v) for k, v in vars(system).items()}
    )
    limits = Box(*map(torch.tensor, vars(box).values()))
    free = torch.tensor(initial_scalings(system) if scalings is None else scalings)
    trial = torch.tensor(np.zeros((system.units, system.outputs)) if gain is None else gain)
    variables = [free.requires_grad_(), *([trial.requires_grad_()] if gain is None else [])]

    def holds(rate: float) -> bool:
        matrix = contraction(system, box, trial.detach().numpy(), free.detach().numpy(), rate)
        return bool(np.linalg.norm(matrix, 2) < 1 - 1e-9)

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        matrix = contraction(tensors, limits, trial, free)
        value = (
            torch.logsumexp(200 * torch.linalg.eigvalsh(matrix.T @ matrix).clamp(1e-9).log(), 0)
            / 200
        )
        value.backward()
        return value

    if not holds(1.0):
        optimiser = torch.optim.LBFGS(variables, max_iter=60, line_search_fn="strong_wolfe")
        try:
            optimiser.step(loss)
        except torch.linalg.LinAlgError:
            return Obstacle("no gain satisfies the matrix inequality")
    low, high = 0.0, 1.0
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    certificate = Certificate(
        trial.detach().numpy(),
        high,
        None,
        box,
        system.input_low,
        system.input_high,
        free.detach().numpy(),
    )
    fault = check(system, certificate)
    return Obstacle(fault) if fault else certificate
