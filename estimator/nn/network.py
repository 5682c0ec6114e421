"""A trained recurrent network, with all that stands between it and the plant's own units."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rnnlab.errors import InputError

Floats = NDArray[np.float64]
Record = tuple[Floats, Floats]  # a log's inputs and outputs in plant units; NaN where unmeasured

MAX_STATE = 1024  # entries of c and h, over all layers


@dataclass(frozen=True, eq=False)
class Layer:
    """One layer's weights as PyTorch holds them: gates i, f, g, o (LSTM) or r, z, n (GRU)."""

    weight_ih: Floats  # (gates · units, inputs)
    weight_hh: Floats  # (gates · units, hidden)
    bias_ih: Floats | None = None  # (gates · units,)
    bias_hh: Floats | None = None
    weight_hr: Floats | None = None  # (hidden, units): the projection of `proj_size`
    reset_first: bool = False  # a GRU that resets h before its product, as Keras once did

    @property
    def hidden(self) -> int:
        """The size of h."""
        return self.weight_hh.shape[1]

    @property
    def units(self) -> int:
        """The number of neurons."""
        return self.hidden if self.weight_hr is None else self.weight_hr.shape[1]

    @property
    def cells(self) -> int:
        """The size of c: 0 for a GRU, which has three gates."""
        return 0 if len(self.weight_hh) == 3 * self.units else self.units

    @property
    def bias(self) -> Floats:
        """The sum of both biases."""
        biases = (bias for bias in (self.bias_ih, self.bias_hh) if bias is not None)
        return sum(biases, 0 * self.weight_hh[:, 0])

    def describe(self) -> tuple[str, str]:
        """Its kind and its size."""
        projection = "" if self.weight_hr is None else f" projected to {self.hidden}"
        return "LSTM" if self.cells else "GRU", f"{self.units} units{projection}"


@dataclass(frozen=True, eq=False)
class Scaling:
    """The network sees (value − mean) / scale. Each is one number, or one for each column."""

    mean: Any = 0.0
    scale: Any = 1.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, np.asarray(value, float))

    def to_network(self, values: Floats) -> Floats:
        """From the plant's units to the network's."""
        return (values - self.mean) / self.scale

    def to_plant(self, values: Floats) -> Floats:
        """From the network's units to the plant's."""
        return values * self.scale + self.mean

    def table(self, columns: int) -> Floats:
        """The means over the scales, (2, columns)."""
        return np.array([np.broadcast_to(part, columns) for part in (self.mean, self.scale)], float)


@dataclass(frozen=True, eq=False)
class Disturbance:
    """A linear model of what acts on the plant unlogged, in the network's units.

        d_t = A d_{t−1}        c_t = cell + B d_{t−1}        y_t = network + C d_t

    Nothing drives d but an observer's corrections, so the network alone runs with d = 0. Its first
    entries are an integrator for each output. An observer keeps those at 0 on its first `hold`
    rows, or they would take its own start-up for an offset.
    """

    dynamics: Floats  # A (q, q)
    output: Floats  # C (outputs, q)
    cells: Floats | None = None  # B (cells, q)
    hold: int = 0

    @classmethod
    def offsets(cls, outputs: int, hold: int = 0) -> "Disturbance":
        """A constant on each output."""
        return cls(np.eye(outputs), np.eye(outputs), hold=hold)


@dataclass(frozen=True, eq=False)
class Operation:
    """kind(weight · x + bias), where x is the values `sources` side by side.

    The kinds are `equations.FUNCTIONS`; `layer`, the h of the next recurrent layer, which reads x
    itself; and `cells`, the c of the last one.
    """

    kind: str
    sources: tuple[int, ...]  # 0 is the features, and k the result of the k-th operation
    weight: Floats | None = None
    bias: Floats | None = None


@dataclass(frozen=True, eq=False)
class Graph:
    """What happens within one row, where that is more than one layer feeding the next."""

    width: int  # of the features
    operations: tuple[Operation, ...]
    read: tuple[int, ...]  # the values that the head reads

    @classmethod
    def stack(cls, layers: Sequence[Layer]) -> "Graph":
        """Each layer reads the one before, and the head the last."""
        operations = tuple(Operation("layer", (k,)) for k in range(len(layers)))
        return cls(layers[0].weight_ih.shape[1], operations, (len(layers),))


@dataclass(frozen=True, eq=False)
class Network:
    """Stacked LSTM or GRU layers, and the output y = head·(h or c) + head_bias + skip·u.

    The first layer reads the features (u_t, u_{t−1}, …, u_{t−lags}) of the scaled input u, in
    which input k arrives `delays[k]` rows late. With a `graph`, other operations stand before,
    between and after the layers.
    """

    layers: tuple[Layer, ...]
    head: Floats  # (outputs, hidden) on the last layer's h; (outputs, cells) if `measures_cells`
    head_bias: Floats | None = None  # (outputs,)
    measures_cells: bool = False  # y = D c, as in the paper
    skip: Floats | None = None  # (outputs, inputs), or (outputs, features)
    lags: int = 0
    input_scaling: Scaling = Scaling()
    output_scaling: Scaling = Scaling()
    delays: tuple[int, ...] = ()  # the dead time of each input; none by default
    disturbance: Disturbance | None = None
    graph: Graph | None = None
    start: Floats | None = None  # (state,): a learned first state, in place of zero
    window: int | None = None  # it was made to read so many rows and give the last; 0 if unknown

    def __post_init__(self) -> None:
        if self.size > MAX_STATE:
            raise InputError(
                f"the network's state has {self.size} entries; the limit is {MAX_STATE}"
            )
        if self.lags < 0 or self.width % (self.lags + 1):
            raise InputError(
                f"lags={self.lags} does not fit: the network's {self.width} input(s) must be "
                "lags + 1 values of each input column"
            )
        if len(self.delays) not in (0, self.inputs) or min(self.delays, default=0) < 0:
            raise InputError(f"delays needs a number of rows for each of {self.inputs} input(s)")
        if self.measures_cells and self.head_bias is not None:
            raise InputError("y = D c has no bias; put it in the output scaling's mean")
        read = self.cells if self.measures_cells else self.layers[-1].hidden
        if self.measures_cells or not self.graph:
            check_shape("D" if self.measures_cells else "the head", self.head, (self.outputs, read))
        check_shape("the first state", self.start, (self.size,))
        check_shape("the head's bias", self.head_bias, (self.outputs,))
        if self.skip is not None and self.skip.shape != (self.outputs, self.width):
            check_shape("skip", self.skip, (self.outputs, self.inputs))
        _check_scaling("input", self.input_scaling, self.inputs)
        _check_scaling("output", self.output_scaling, self.outputs)
        if self.disturbance:
            heights = {"dynamics": self.disturbances, "output": self.outputs, "cells": self.cells}
            for name, height in heights.items():
                matrix = getattr(self.disturbance, name)
                check_shape(f"the disturbance's {name}", matrix, (height, self.disturbances))
            if self.disturbance.cells is not None and not self.plain_lstm:
                raise InputError("a disturbance on the cells needs a single LSTM layer")

    @property
    def width(self) -> int:
        """The number of features."""
        return self.graph.width if self.graph else self.layers[0].weight_ih.shape[1]

    @property
    def inputs(self) -> int:
        """The number of the plant's inputs."""
        return self.width // (self.lags + 1)

    @property
    def outputs(self) -> int:
        """The number of the plant's outputs."""
        return len(self.head)

    @property
    def cells(self) -> int:
        """The number of cell states, which come first in the state."""
        return sum(layer.cells for layer in self.layers)

    @property
    def size(self) -> int:
        """The length of the state (c of every layer, h of every layer)."""
        return self.cells + sum(layer.hidden for layer in self.layers)

    @property
    def disturbances(self) -> int:
        """The length of d."""
        return len(self.disturbance.dynamics) if self.disturbance else 0

    @property
    def history(self) -> int:
        """How many rows back the features reach."""
        return self.lags + max(self.delays, default=0)

    @property
    def plain_lstm(self) -> bool:
        """Whether this is one LSTM layer, with no projection and nothing around it."""
        first = self.layers[0]
        return not (self.graph or self.layers[1:]) and first.cells > 0 and first.weight_hr is None

    @property
    def taps(self) -> NDArray[np.int64]:
        """Where each feature stands in (u_t, u_{t−1}, …, u_{t−history})."""
        ages = np.arange(self.lags + 1)[:, None] + np.array(self.delays or 0)
        return (ages * self.inputs + np.arange(self.inputs)).ravel()

    def filled(self, inputs: Floats) -> Floats:
        """A missing input keeps its last value; before the first, it is its scaling's mean."""
        missing = np.isnan(inputs)
        if not missing.any():
            return inputs
        last = np.maximum.accumulate(np.where(missing, 0, np.arange(len(inputs))[:, None]))
        held = np.take_along_axis(inputs, last, axis=0)
        return np.where(np.isnan(held), self.input_scaling.mean, held)

    def features(self, inputs: Floats, rows: NDArray[np.int64] | None = None) -> Floats:
        """What the network reads on `rows`, or on all. Row 0 stands in for earlier rows."""
        rows = np.arange(len(inputs)) if rows is None else rows
        ages, columns = np.divmod(self.taps, self.inputs)
        scaled = self.input_scaling.to_network(self.filled(inputs))
        return scaled[(rows[:, None] - ages).clip(0), columns]

    def feature_range(self, low: ArrayLike, high: ArrayLike) -> Floats:
        """The least and greatest features (2, features), for inputs between `low` and `high`."""
        ends = np.array([np.broadcast_to(end, self.inputs) for end in (low, high)], float)
        return np.tile(self.input_scaling.to_network(ends), self.lags + 1)

    def describe(self) -> str:
        """Such as `LSTM, 2 layers of 16 units`."""
        runs = [(*key, len([*run])) for key, run in groupby(self.layers, Layer.describe)]
        layers = ", then ".join(
            f"{kind}, {f'{count} layers of ' * (count > 1)}{size}" for kind, size, count in runs
        )
        kinds = {x.kind for x in self.graph.operations} - {"layer", "cells"} if self.graph else ()
        return f"{layers}, with {', '.join(sorted(kinds))}" if kinds else layers


def check_shape(name: str, array: Floats | None, shape: tuple[int, ...]) -> None:
    """Refuse an array, if there is one, of another shape."""
    if array is not None and array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}, but this network needs {shape}")


def _check_scaling(side: str, scaling: Scaling, columns: int) -> None:
    for name, part in vars(scaling).items():
        if part.shape not in ((), (1,), (columns,)) or not np.isfinite(part).all():
            raise InputError(
                f"{side}_{name} needs one finite number, or one for each of {columns} {side}(s)"
            )
    if (scaling.scale <= 0).any():
        raise InputError(f"{side}_scale must be above zero")
