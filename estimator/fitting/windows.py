"""Recordings in scaled units, cut into windows that are simulated side by side."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from estimator.fitting.jacobian import CHUNK
from estimator.fitting.weights import Weights

WINDOW = 512
UNSCORED = 128  # rows at the start of each recording of a long log
LEADS = (64, 128, 256, 512, 1024, 2048)
PLENTY = 4096  # the rows in one step; a log with half as many, or fewer, is short


@dataclass(frozen=True, eq=False)
class Windows:
    """Stretches of equal length. An output that is NaN takes no part in the loss.

    A window that opens a recording begins in that recording's fitted start; `origin` is then the
    recording's number. Any other has origin −1: it begins at zero, with lead-in rows that are NaN.
    """

    inputs: Tensor  # (window, time, m)
    outputs: Tensor  # (window, time, p)
    origin: Tensor  # (window,)
    trust: Tensor  # (window,): a factor on the residuals

    def __getitem__(self, chosen: slice | Tensor) -> "Windows":
        return Windows(*(part[chosen] for part in vars(self).values()))

    def __len__(self) -> int:
        return len(self.origin)

    def __add__(self, other: "Windows") -> "Windows":
        inputs = _stacked([*self.inputs, *other.inputs], 0.0)
        outputs = _stacked([*self.outputs, *other.outputs], torch.nan)
        origin, trust = torch.cat([self.origin, other.origin]), torch.cat([self.trust, other.trust])
        return Windows(inputs, outputs, origin, trust)

    def first_states(self, starts: Tensor) -> Tensor:
        return starts[self.origin] * (self.origin >= 0)[:, None]

    def residuals(self, weights: Weights, starts: Tensor) -> Tensor:
        """Simulated less measured, for each output that is scored."""
        simulated = weights.simulate(self.inputs, self.first_states(starts))
        return ((simulated - self.outputs) * self.trust[:, None, None])[~self.outputs.isnan()]

    def sample(self, rows: int, random: np.random.Generator) -> "Windows":
        """Windows drawn at random that score about `rows` rows, or all if there are few more."""
        scored = int((~self.outputs.isnan()).any(dim=2).sum()) / len(self)
        count = max(round(rows / max(scored, self.inputs.shape[1] / 4)), 3)
        if 1.25 * count >= len(self):
            return self
        return self[torch.as_tensor(random.choice(len(self), count, replace=False))]


@dataclass(frozen=True, eq=False)
class Recordings:
    """For each recording, float32 inputs (time, m) and outputs (time, p), NaN where not scored."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    @property
    def rows(self) -> int:
        return sum(map(len, self.inputs))

    @property
    def short(self) -> bool:
        return self.rows <= PLENTY // 2

    def settled(self) -> "Recordings":
        """A long log without its first outputs: it can spare them, and seldom revisits a start."""
        if self.short:
            return self
        outputs = tuple(y.clone() for y in self.outputs)
        for y in outputs:
            first_quarter = y.isfinite().cumsum(0) <= y.isfinite().sum(0) // 4
            y[:UNSCORED].masked_fill_(first_quarter[:UNSCORED], torch.nan)
        return Recordings(self.inputs, outputs)

    def split(self) -> tuple["Recordings", "Recordings"]:
        """The same inputs twice: with four fifths of the outputs, and with the rest to validate.

        Each recording's measurements are cut into ten blocks. The fifth and the tenth validate.
        """
        training, validation = [], []
        for outputs in self.outputs:
            known = ~outputs.isnan()
            block = (known.cumsum(0) - 1) * 10 // known.sum(0).clamp(min=1)
            training.append(outputs.masked_fill(block % 5 == 4, torch.nan))
            validation.append(outputs.masked_fill(block % 5 != 4, torch.nan))
        return Recordings(self.inputs, tuple(training)), Recordings(self.inputs, tuple(validation))

    def simulate(self, weights: Weights, starts: Tensor) -> "Recordings":
        """The same inputs, with the outputs of an unbroken simulation of each recording."""
        pairs = zip(self.inputs, starts, strict=True)
        outputs = tuple(weights.simulate(u[None], start[None])[0] for u, start in pairs)
        return Recordings(self.inputs, outputs)

    def mean_squares(self, simulated: "Recordings") -> Tensor:
        """The mean square error (p,) of each output."""
        measured = torch.cat(self.outputs)
        squares = (
            (torch.cat(simulated.outputs) - measured).square().masked_fill(measured.isnan(), 0)
        )
        return (squares.sum(0) / (~measured.isnan()).sum(0)).cpu().double()

    def windows(self, lead: int) -> Windows:
        """Score each output once, in windows that overlap by `lead` rows. Short logs stay whole."""
        length = self.rows if self.short else max(WINDOW, 4 * lead)
        inputs, outputs, origin = [], [], []
        for number, (u, y) in enumerate(zip(self.inputs, self.outputs, strict=True)):
            done = 0
            while done < len(u):
                first = max(min(done - lead, len(u) - length), 0)
                part = y[first : first + length].clone()
                part[: done - first] = torch.nan
                if not part.isnan().all():
                    inputs.append(u[first : first + length])
                    outputs.append(part)
                    origin.append(-1 if first else number)
                done = first + length
        stacked = _stacked(inputs, 0.0), _stacked(outputs, torch.nan)
        return Windows(*stacked, torch.tensor(origin), inputs[0].new_ones(len(origin)))

    def lead_for(self, weights: Weights, starts: Tensor, tolerance: float) -> int:
        """The shortest lead-in with which windows give these outputs, to a mean square."""
        for lead in LEADS:
            if self.windows(lead).residuals(weights, starts).square().mean() <= tolerance:
                break
        return lead


def _stacked(parts: list[Tensor], filling: float) -> Tensor:
    stacked = pad_sequence(parts, batch_first=True, padding_value=filling)
    return torch.nn.functional.pad(stacked, (0, 0, 0, -stacked.shape[1] % CHUNK), value=filling)
