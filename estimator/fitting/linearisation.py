"""The residuals of a simulation, to first order in the weights and the starts."""

from dataclasses import dataclass

import torch
from torch import Tensor

from estimator.fitting.jacobian import jacobian
from estimator.fitting.weights import Weights
from estimator.fitting.windows import Windows

BLOCK = 800_000  # entries of the Jacobian made at once, so that they stay in the cache
BAND = 128


@dataclass(frozen=True)
class Linearisation:
    """The residuals r near a point, after a step d of the weights and e of the starts.

        r(d, e) ≈ r + J d + S e

    Each residual depends on one start at most, so S is kept as one block for each row.
    """

    by_weights: Tensor  # J (residuals, weights)
    by_start: Tensor  # S (residuals, 2n): each row's derivative by its own start
    owner: Tensor  # (residuals,): the place of that start in `recordings`; past the end if none
    recordings: Tensor  # (seen,)
    gram: Tensor  # JᵀJ
    coupling: Tensor  # Sᵀ(S, J) for each start: (seen, 2n, 2n + weights)

    def change(self, step: Tensor, start_step: Tensor) -> Tensor:
        """J d + S e."""
        own = torch.nn.functional.pad(start_step, (0, 0, 0, 1)).to(self.by_start)[self.owner]
        return self.by_weights @ step.to(own) + (self.by_start * own).sum(1)

    def pull_back(self, residuals: Tensor) -> tuple[Tensor, Tensor]:
        """Jᵀr, and Sᵀr for each start."""
        sums = self.by_start.new_zeros(len(self.recordings) + 1, self.by_start.shape[1])
        sums.index_add_(0, self.owner, self.by_start * residuals[:, None])
        return (residuals @ self.by_weights).cpu().double(), sums[:-1].cpu().double()


def linearise(weights: Weights, free: Tensor, starts: Tensor, windows: Windows) -> Linearisation:
    """Differentiate the scored outputs of `windows` by the `free` weights and by the starts."""
    size, opens = starts.shape[1], windows.origin >= 0
    columns = torch.cat([torch.arange(size), size + free]).to(windows.inputs.device)
    scored = ~windows.outputs.isnan().flatten(1)
    counts = scored.sum(1)
    rows = windows.inputs.new_empty(int(counts.sum()), len(columns))
    by_window = rows.split(counts.tolist())
    block = max(BLOCK // (scored.shape[1] * len(weights.vector)), 1)
    for first in range(0, len(windows), block):
        part = windows[first : first + block]
        derivatives = jacobian(weights, part.inputs, part.first_states(starts)).flatten(1, 2)
        for number, window in enumerate(derivatives, first):
            wanted = window.index_select(1, columns)[scored[number]]
            torch.mul(wanted, windows.trust[number], out=by_window[number])
    coupling = [own[:, :size].T @ own for own, kept in zip(by_window, opens, strict=True) if kept]
    place = torch.where(opens, opens.cumsum(0) - 1, len(coupling)).to(counts)
    return Linearisation(
        by_weights=rows[:, size:],
        by_start=rows[:, :size],
        owner=place.repeat_interleave(counts),
        recordings=windows.origin[opens],
        gram=gram(rows[:, size:]).cpu().double(),
        coupling=torch.cat([rows[:0], *coupling]).view(-1, size, len(columns)).cpu().double(),
    )


def gram(rows: Tensor) -> Tensor:
    """rowsᵀ rows, from its upper triangle, for about half the work of the whole product."""
    upper = rows.new_zeros(2 * rows.shape[1:])
    for first in range(0, len(upper), BAND):
        upper[first : first + BAND, first:] = rows[:, first : first + BAND].T @ rows[:, first:]
    return upper.triu() + upper.triu(1).T
