"""A trained recurrent network, with all that stands between it and the plant's own units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from estimator.nn.equations import Matrices
from rnnlab.errors import InputError

Floats = NDArray[np.float64]
Record = tuple[Floats, Floats]  # a log's inputs and outputs in plant units; NaN where unmeasured


@dataclass(frozen=True, eq=False)
class Layer:
    """One layer's weights as PyTorch holds them: gates i, f, g, o (LSTM) or r, z, n (GRU)."""

    weight_ih: Floats  # (gates · units, inputs)
    weight_hh: Floats  # (gates · units, hidden)
    bias_ih: Floats | None = None  # (gates · units,)
    bias_hh: Floats | None = None
    weight_hr: Floats | None = None  # (hidden, units): the projection of `proj_size`

    @property
    def hidden(self) -> int:
        """The size of h."""
        return self.weight_hh.shape[1]

    @property
    def units(self) -> int:
        """The number of neurons."""
        return self.hidden if self.weight_hr is None else self.weight_hr.shape[1]

    @property
    def is_gru(self) -> bool:
        """Whether the layer has three gates, and so no cell state."""
        return len(self.weight_hh) == 3 * self.units

    def affine(self) -> Floats:
        """The map from (input, h, 1) to four blocks of gate arguments.

        A GRU's blocks are r, z, and the parts of n that come from the input and from h.
        """
        zero = np.zeros(len(self.weight_hh))
        bias_ih, bias_hh = (zero if b is None else b for b in (self.bias_ih, self.bias_hh))
        of_input = np.vstack([self.weight_ih.T, 0 * self.weight_hh.T, bias_ih])
        of_hidden = np.vstack([0 * self.weight_ih.T, self.weight_hh.T, bias_hh])
        both, n = of_input + of_hidden, 2 * self.units
        return np.hstack([both[:, :n], of_input[:, n:], of_hidden[:, n:]]) if self.is_gru else both


@dataclass(frozen=True, eq=False)
class Scaling:
    """The network sees (value − mean) / scale. Each is one number, or one for each column."""

    mean: ArrayLike = 0.0
    scale: ArrayLike = 1.0

    def to_network(self, values: Floats) -> Floats:
        """From the plant's units to the network's."""
        return (values - np.asarray(self.mean)) / np.asarray(self.scale)

    def to_plant(self, values: Floats) -> Floats:
        """From the network's units to the plant's."""
        return values * np.asarray(self.scale) + np.asarray(self.mean)

    def table(self, columns: int) -> Floats:
        """The means over the scales, (2, columns)."""
        return np.array([np.broadcast_to(part, columns) for part in (self.mean, self.scale)], float)


@dataclass(frozen=True, eq=False)
class Network:
    """Stacked LSTM or GRU layers, and the output y = head·(h or c) + head_bias + skip·u.

    The first layer reads the features (u_t, u_{t−1}, …, u_{t−lags}) of the scaled input u.
    """

    layers: tuple[Layer, ...]
    head: Floats  # (outputs, hidden) on the last layer's h; (outputs, cells) if `measures_cells`
    head_bias: Floats | None = None  # (outputs,)
    measures_cells: bool = False  # y = D c, as in the paper
    skip: Floats | None = None  # (outputs, inputs)
    lags: int = 0
    input_scaling: Scaling = Scaling()
    output_scaling: Scaling = Scaling()

    def __post_init__(self) -> None:
        features = self.layers[0].weight_ih.shape[1]
        if self.lags < 0 or features % (self.lags + 1):
            raise InputError(
                f"lags={self.lags} does not fit: the network's {features} input(s) must be "
                "lags + 1 values of each input column"
            )
        if self.measures_cells and self.head_bias is not None:
            raise InputError("y = D c has no bias; put it in the output scaling's mean")
        width = self.cells if self.measures_cells else self.layers[-1].hidden
        _check_shape("D" if self.measures_cells else "the head", self.head, (self.outputs, width))
        _check_shape("the head's bias", self.head_bias, (self.outputs,))
        _check_shape("skip", self.skip, (self.outputs, self.inputs))
        _check_scaling("input", self.input_scaling, self.inputs)
        _check_scaling("output", self.output_scaling, self.outputs)

    @property
    def inputs(self) -> int:
        """The number of the plant's inputs."""
        return self.layers[0].weight_ih.shape[1] // (self.lags + 1)

    @property
    def outputs(self) -> int:
        """The number of the plant's outputs."""
        return len(self.head)

    @property
    def cells(self) -> int:
        """The number of cell states, which come first in the state."""
        return sum(layer.units for layer in self.layers if not layer.is_gru)

    @property
    def size(self) -> int:
        """The length of the state (c of every layer, h of every layer)."""
        return self.cells + sum(layer.hidden for layer in self.layers)

    @cached_property
    def matrices(self) -> Matrices:
        """The weights as `equations` takes them."""
        maps = [layer.affine() for layer in self.layers]
        readout = np.zeros((self.size + self.inputs * (self.lags + 1), self.outputs))
        end = self.cells if self.measures_cells else self.size
        readout[end - self.head.shape[1] : end] = self.head.T
        if self.skip is not None:
            readout[self.size : self.size + self.inputs] = self.skip.T
        bias = np.zeros(self.outputs) if self.head_bias is None else self.head_bias
        return Matrices(
            gates=tuple(affine[:-1] for affine in maps),
            biases=tuple(affine[-1:] for affine in maps),
            projections=tuple(x.weight_hr.T for x in self.layers if x.weight_hr is not None),
            readout=readout,
            offset=np.array([bias], float),
            cells=self.cells,
        )

    def features(self, inputs: Floats, rows: NDArray[np.int64] | None = None) -> Floats:
        """What the first layer reads on `rows`, or on all. Row 0 stands in for earlier rows."""
        rows = np.arange(len(inputs)) if rows is None else rows
        lagged = inputs[(rows[:, None] - np.arange(self.lags + 1)).clip(0)]
        return self.input_scaling.to_network(lagged).reshape(
            len(rows), self.inputs * (self.lags + 1)
        )

    def feature_range(self, low: ArrayLike, high: ArrayLike) -> Floats:
        """The least and greatest features (2, features), for inputs between `low` and `high`."""
        ends = np.array([np.broadcast_to(end, self.inputs) for end in (low, high)], float)
        return np.tile(self.input_scaling.to_network(ends), self.lags + 1)

    def describe(self) -> str:
        """Such as `LSTM, 2 layers of 16 units`."""
        first, count = self.layers[0], len(self.layers)
        stack = f"{count} layers of " if count > 1 else ""
        projection = "" if first.weight_hr is None else f" projected to {first.hidden}"
        return f"{'GRU' if first.is_gru else 'LSTM'}, {stack}{first.units} units{projection}"


def _check_shape(name: str, array: Floats | None, shape: tuple[int, ...]) -> None:
    if array is not None and array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}, but this network needs {shape}")


def _check_scaling(side: str, scaling: Scaling, columns: int) -> None:
    for name, part in (("mean", scaling.mean), ("scale", scaling.scale)):
        if np.shape(part) not in ((), (1,), (columns,)) or not np.isfinite(part).all():
            raise InputError(
                f"{side}_{name} needs one finite number, or one for each of {columns} {side}(s)"
            )
    if (np.asarray(scaling.scale) <= 0).any():
        raise InputError(f"{side}_scale must be above zero")
