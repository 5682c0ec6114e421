"""What a proof speaks of: one recurrent layer, its measurement, and the range of its inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnlab.errors import InputError

Array = Any  # of float64

# The plant may be computed in float32 and logged with six significant digits. These are the
# relative errors allowed in each term of a gate's argument or an output, and in each update of c.
ROUNDING = 1e-5
CELL_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class LinearBlock:
    """A disturbance d of q states: d⁺ = A d. It adds C d to y, and B d to c⁺."""

    dynamics: Array  # A (q, q)
    output: Array  # C (p, q)
    cells: Array | None = None  # B (n, q)


@dataclass(frozen=True, eq=False)
class System:
    """An LSTM or GRU of n units with m inputs and p measurements, in the network's own units.

        (a_i, a_f, a_g, a_o) = W u + U h + b        PyTorch's order of gates
        c⁺ = σ(a_f) c + σ(a_i) tanh(a_g)            h⁺ = σ(a_o) tanh(c⁺)
        y = D c  if `on_cell`, else  C h

    A bias or a known input added to y cancels in the residual, so neither appears here. With
    `reset_bias` it is a GRU, whose gates r, z and n have 3n rows in all: see `gru.py`.
    """

    input_weight: Array  # W (4n, m)
    recurrent_weight: Array  # U (4n, n)
    bias: Array  # b (4n,), the sum of PyTorch's two
    measurement: Array  # D or C (p, n)
    on_cell: bool
    input_low: Array  # (m,)
    input_high: Array  # (m,)
    disturbance: LinearBlock | None = None
    reset_bias: Array | None = None  # b′ (n,), the part of n's bias that PyTorch's r multiplies
    reset_first: bool | None = None  # r multiplies h, not U_n h + b′

    @property
    def is_gru(self) -> bool:
        return self.reset_bias is not None

    @property
    def units(self) -> int:
        return int(self.recurrent_weight.shape[1])

    @property
    def outputs(self) -> int:
        return int(self.measurement.shape[0])

    @property
    def order(self) -> int:
        """n + q: the states (c, d) that the gain corrects."""
        return self.units + (len(self.disturbance.dynamics) if self.disturbance else 0)

    def arrays(self) -> dict[str, Array]:
        """Every number that a proof rests on, by name."""
        parts = vars(self) | (vars(self.disturbance) if self.disturbance else {})
        return {k: v for k, v in parts.items() if k != "disturbance" and v is not None}

    def validate(self) -> None:
        """Refuse arrays that do not fit together, or that a proof cannot rest on."""
        gates = 3 if self.is_gru else 4
        n, m, p = np.size(self.bias) // gates, np.size(self.input_low), len(self.measurement)
        shapes = {
            "input_weight": (gates * n, m),
            "recurrent_weight": (gates * n, n),
            "bias": (gates * n,),
            "measurement": (p, n),
            "input_low": (m,),
            "input_high": (m,),
        }
        shapes |= {"reset_bias": (n,)} if self.is_gru else {}
        if block := self.disturbance:
            q = len(block.dynamics)
            shapes |= {"dynamics": (q, q), "output": (p, q)}
            shapes |= {} if block.cells is None else {"cells": (n, q)}
        for name, shape in shapes.items():
            value = self.arrays()[name]
            if np.shape(value) != shape:
                raise InputError(f"{name} must have the shape {shape}, not {np.shape(value)}")
            if getattr(value, "dtype", None) != np.float64 or not np.isfinite(value).all():
                raise InputError(f"{name} must be a NumPy array of finite float64 numbers")
        if (self.input_low > self.input_high).any():
            raise InputError("each input's range must be given as low, high")


def checked_limits(limits: Array, columns: int, name: str) -> Array:
    """The largest error of each column (columns,), from one number or one for each."""
    values = np.ravel(np.asarray(limits, float))
    if values.size not in (1, columns) or not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(f"{name} needs a finite number from 0 up, or {columns} of them")
    return np.broadcast_to(values, columns)


def sigmoid(argument: Array) -> Array:
    """σ, accurate in both tails."""
    return 1 / (1 + np.exp(-np.clip(argument, -60.0, 60.0)))
