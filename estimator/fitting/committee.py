"""More rows for a short log: the median answer of many free fits, to inputs like the log's own.

Networks that fit a short log equally well differ widely on other inputs, and their median is much
nearer to the plant than most of them are. One network can learn that median, and be proved.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from estimator.fitting.weights import Weights
from estimator.fitting.windows import PLENTY, Recordings, Windows

UNSETTLED = 20  # rows after the zero state, on which the members need not agree


@dataclass(frozen=True, eq=False)
class Committee:
    """Free fits to `recordings`: before they saw the validation rows, and after."""

    early: Sequence[Weights]
    final: Sequence[Weights]
    recordings: Recordings

    def lessons(
        self, random: np.random.Generator, *, trust: float = 1.0, final: bool = False
    ) -> Windows:
        """Fresh inputs that bring the log up to PLENTY rows, with the members' answer.

        That is the mean of the middle half of their outputs, simulated from the zero state.
        """
        members, log = self.final if final else self.early, self.recordings
        copies = PLENTY // log.rows - 1
        inputs = tuple(surrogate(u, random) for u in copies * log.inputs)
        copied = Recordings(inputs, copies * tuple(map(torch.zeros_like, log.outputs)))
        blank = copied.windows(lead=log.rows)  # each stays whole
        zero = torch.zeros(len(blank), 2 * members[0].units)
        answers = torch.stack([member.simulate(blank.inputs, zero) for member in members])
        quarter = len(members) // 4
        outputs = blank.outputs + answers.sort(dim=0).values[quarter:-quarter].mean(dim=0)
        outputs[:, : min(UNSETTLED, outputs.shape[1] // 4)] = torch.nan
        return Windows(
            blank.inputs, outputs, torch.full_like(blank.origin, -1), trust * blank.trust
        )

    def straying(self, weights: Weights) -> float:
        """The mean square by which `weights` misses lessons that no network is trained on."""
        return float(
            self._exam.residuals(weights, torch.zeros(1, 2 * weights.units)).square().mean()
        )

    @cached_property
    def _exam(self) -> Windows:
        return self.lessons(np.random.default_rng(0))


def surrogate(inputs: Tensor, random: np.random.Generator) -> Tensor:
    """The same values (time, m) in another order, with about the same spectrum.

    Every frequency gets a random phase, the same in all columns, and the log's values are then
    dealt out by rank.
    """
    values = inputs.cpu().numpy()
    spectrum = np.fft.rfft(values, axis=0)
    phases = np.exp(2j * np.pi * random.random((len(spectrum), 1)))
    ranks = np.fft.irfft(spectrum * phases, len(values), axis=0).argsort(axis=0).argsort(axis=0)
    return inputs.new_tensor(np.take_along_axis(np.sort(values, axis=0), ranks, axis=0))
