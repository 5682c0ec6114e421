"""What is read off a plant's log before any fitting: scaling, range and time scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from estimator.fitting.weights import Weights
from estimator.fitting.windows import Recordings
from estimator.nn.network import Floats, Layer, Network, Record, Scaling

AMPLITUDE = 0.125  # the deviation of each scaled column; small, so that a plain fit is linear
WIDENING = 0.1  # of each input's span, added at both ends of the range


@dataclass(frozen=True, eq=False)
class Units:
    """The way between the plant's units and the network's."""

    inputs: Scaling
    outputs: Scaling

    @classmethod
    def of(cls, records: Sequence[Record]) -> "Units":
        """Every column gets mean 0 and, unless it is constant, the deviation AMPLITUDE."""
        inputs, outputs = (np.vstack(side) for side in zip(*records, strict=True))
        return cls(_standard(inputs), _standard(outputs))

    def recordings(self, records: Sequence[Record], device: torch.device) -> Recordings:
        def scaled(scaling: Scaling, values: Floats) -> torch.Tensor:
            return torch.tensor(scaling.to_network(values), dtype=torch.float32, device=device)

        inputs = tuple(scaled(self.inputs, u) for u, _ in records)
        return Recordings(inputs, tuple(scaled(self.outputs, y) for _, y in records)).settled()

    def network(self, weights: Weights) -> Network:
        parts = weights.input_weight, weights.recurrent_weight, weights.bias, weights.head
        input_weight, recurrent_weight, bias, head = (part.numpy().copy() for part in parts)
        return Network(
            (Layer(input_weight, recurrent_weight, bias, np.zeros_like(bias)),),
            head[:, :-1].copy(),
            head[:, -1].copy(),
            input_scaling=self.inputs,
            output_scaling=self.outputs,
        )

    def rmse(self, mean_squares: torch.Tensor) -> Floats:
        """From mean squares (p,) in the network's units."""
        return mean_squares.sqrt().numpy() * np.asarray(self.outputs.scale)


def _standard(values: Floats) -> Scaling:
    varies = np.nanmax(values, axis=0) > np.nanmin(values, axis=0)
    return Scaling(
        np.nanmean(values, axis=0), np.where(varies, np.nanstd(values, axis=0), 1.0) / AMPLITUDE
    )


def usual_range(records: Sequence[Record]) -> Floats:
    """A pair (inputs, 2) for each input: its range in the log, a little wider."""
    inputs = np.vstack([u for u, _ in records])
    margin = WIDENING * np.ptp(inputs, axis=0)
    return np.column_stack([inputs.min(axis=0) - margin, inputs.max(axis=0) + margin])


def memory_of(records: Sequence[Record]) -> float:
    """The lag, in rows, at which the slowest output's autocorrelation first falls below 1/e."""
    outputs = max((y for _, y in records), key=len)[:100_000]
    lags = [2]
    for column in outputs.T:
        known = np.flatnonzero(~np.isnan(column))
        if len(known) > 1:
            filled = np.interp(np.arange(len(column)), known, column[known] - column[known].mean())
            correlation = np.fft.irfft(abs(np.fft.rfft(filled, 2 * len(filled))) ** 2)
            lags.append(int(np.argmax(correlation < correlation[0] / np.e)))
    return float(max(lags))


def usual_rate(memory: float) -> float:
    """A rate slow enough to leave room for the plant's own slow modes."""
    return 1 - 1 / max(200.0, 10 * memory)
