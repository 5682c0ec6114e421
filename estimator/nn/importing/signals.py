"""Follow a model through one run, and write down what it does within a row.

A `Signal` stands beside each tensor that depends on the input. It has the tensor's shape, and says
of every entry which quantity it is, and of which row. So reshapes and slices are done by the
model's own library, on these labels; affine maps are multiplied out; and only the recurrent layers
and the other functions become operations of the `Graph`. Whatever mixes rows is refused.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from estimator.nn import equations
from estimator.nn.network import Floats, Graph, Layer, Network, Operation
from rnnlab.errors import InputError

ROWS = 23  # of a trial run, where the model leaves that open
CONSTANT, STATE = -1, -2  # the labels of a constant, and of a state that the caller passes in


class Unsupported(Exception):
    """What an operation does that no observer can follow."""


@dataclass(frozen=True, eq=False)
class Signal:
    """A tensor of labels, each quantity · rows + row. Arithmetic on it is NumPy's."""

    trace: "Trace"
    labels: Any

    __array_ufunc__ = None

    def __add__(self, other: Any) -> "Signal":
        return self.trace.entrywise(lambda a, b: _padded(a, b) + _padded(b, a), self, other)

    def __mul__(self, other: Any) -> "Signal":
        if isinstance(other, Signal):
            return self.apply("product", other)
        return self.trace.entrywise(lambda a, b: a * b[:, :1], self, other)

    def __truediv__(self, other: Any) -> "Signal":
        return self.apply("quotient", other) if isinstance(other, Signal) else self * (1 / other)

    def __rtruediv__(self, other: Any) -> "Signal":
        return (0 * self + other) / self

    def __neg__(self) -> "Signal":
        return self * -1

    def __sub__(self, other: Any) -> "Signal":
        return self + -1.0 * other

    def __rsub__(self, other: Any) -> "Signal":
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    def __matmul__(self, matrix: Any) -> "Signal":
        """Along the last axis, with a constant (inputs, outputs) or (inputs,)."""
        if isinstance(matrix, Signal) or np.ndim(matrix) > 2:
            raise Unsupported("multiplies two signals as matrices")
        if np.ndim(matrix) == 1:
            return (self @ matrix[:, None]).moved(np.squeeze, -1)
        rows = self.labels % self.trace.rows
        if (rows != rows[..., :1]).any():
            raise Unsupported("mixes rows")
        forms = self.trace.forms(self).reshape(-1, len(matrix), self.trace.width)
        result = (matrix.T @ forms).reshape(-1, self.trace.width)
        return self.trace.signal(result, np.repeat(rows[..., :1], matrix.shape[1], axis=-1))

    def moved(self, function: Callable[..., Any], *arguments: Any) -> "Signal":
        """After a function that only rearranges entries."""
        return Signal(self.trace, function(self.labels, *arguments))

    def apply(self, kind: str, *others: "Signal") -> "Signal":
        """One of `equations.FUNCTIONS`."""
        return self.trace.entrywise(lambda *x: self.trace.operation(kind, x), self, *others)

    def sum(self, axes: Any, *, keep: bool = True, mean: bool = False) -> "Signal":
        """Over `axes`, or over all if None."""
        axes = tuple(range(self.labels.ndim) if axes is None else np.ravel(axes).tolist())
        last = self.moved(np.moveaxis, axes, range(-len(axes), 0))
        flat = last.moved(np.reshape, (*last.labels.shape[: -len(axes)], -1))
        count = flat.labels.shape[-1]
        total = flat @ np.full(count, 1 / count if mean else 1.0)
        return total.moved(np.expand_dims, axes) if keep else total


class Trace:
    """One run of a model, on an input (batch, time, features).

    A form is an affine map (quantities, 1 + values): a constant, and weights on the features and on
    the results of the operations so far.
    """

    def __init__(self, inputs: Floats) -> None:
        self.inputs, self.length = inputs, inputs.shape[1]
        self.rows = len(inputs) * self.length
        self._sizes, self._quantities = [inputs.shape[2]], []  # type: list[int], list[Floats]
        self._known: dict[Any, int] = {}  # quantities and operations, so that a loop repeats them
        self._operations: list[Operation] = []
        self._layers: dict[int, tuple[Layer, Floats, Floats]] = {}  # with their first c and h
        rows = np.arange(self.rows).reshape(*inputs.shape[:2], 1)
        self.input = self.signal(self._form_of(0), np.broadcast_to(rows, inputs.shape))

    @property
    def width(self) -> int:
        return 1 + sum(self._sizes)

    def signal(self, forms: Floats, rows: Any) -> Signal:
        """The tensor that holds `forms`, in their order, on each of the `rows` of its entries."""
        numbers = []
        for form in forms:
            form = np.trim_zeros(form + 0.0, "b")
            numbers.append(self._known.setdefault(form.tobytes(), len(self._quantities)))
            self._quantities += [form] * (numbers[-1] == len(self._quantities))
        labels = np.empty(rows.size, np.int64)
        labels[_by_row(rows)] = np.array(numbers) * self.rows
        return Signal(self, labels.reshape(rows.shape) + rows)

    def forms(self, value: Any, rows: Any = None) -> Floats:
        """What a signal holds on each row; or a constant, spread over entries of those `rows`."""
        if not isinstance(value, Signal):
            table = np.broadcast_to(np.asarray(value, float), rows.shape).ravel()[_by_row(rows)]
            return _alike(table)[:, None]
        if (value.labels < 0).any():
            raise Unsupported("reads padding, or an input that is not the first")
        numbers, rows = np.divmod(value.labels, self.rows)
        numbers = _alike(numbers.ravel()[_by_row(rows)])
        forms = np.zeros((len(numbers), self.width))
        for form, number in zip(forms, numbers, strict=True):
            form[: len(self._quantities[number])] = self._quantities[number]
        return forms

    def entrywise(self, function: Callable[..., Floats], first: Signal, *others: Any) -> Signal:
        """A function of the operands' forms, which are broadcast as NumPy would."""
        values = first, *others
        shape = np.broadcast(*(x.labels if isinstance(x, Signal) else x for x in values)).shape
        operands = [
            x.moved(np.broadcast_to, shape) if isinstance(x, Signal) else x
            for x in (first, *others)
        ]
        rows = operands[0].labels % self.rows
        forms = [self.forms(x, rows) for x in operands]
        if any((x.labels % self.rows != rows).any() for x in operands if isinstance(x, Signal)):
            raise Unsupported("mixes rows")
        return self.signal(function(*forms), rows)

    def operation(self, kind: str, operands: Sequence[Floats]) -> Floats:
        """Add a function to the graph, and give the forms of its result."""
        sources, weight, bias = self._affine(np.vstack(operands))
        key = kind, sources, weight.tobytes(), bias.tobytes()
        if key not in self._known:
            self._known[key] = self._add(Operation(kind, sources, weight, bias), len(operands[0]))
        return self._form_of(self._known[key])

    def recur(self, layer: Layer, x: Any, h: Any, c: Any = None) -> tuple[Signal, Signal]:
        """The h and c (time, batch, size) of a layer that reads x (time, batch, inputs).

        It starts on the first row from constants (batch, size), or goes on from its own last state.
        """
        if not isinstance(x, Signal):
            raise Unsupported("does not read the input")
        rows = x.labels % self.rows
        if (rows != rows[..., :1]).any() or (rows[0] % self.length != rows.flat[0]).any():
            raise ValueError("its LSTM or GRU takes another axis for time")
        if (np.diff(rows, axis=0) != 1).any():
            raise Unsupported("does not read the rows in their order")
        sources, weight, bias = self._affine(self.forms(x))
        own = 0 if layer.bias_ih is None else layer.bias_ih
        if bias.any():
            layer = replace(layer, bias_ih=layer.weight_ih @ bias + own)
        layer = replace(layer, weight_ih=layer.weight_ih @ weight)
        key = sources, *(np.asarray(part, float).tobytes() for part in vars(layer).values())
        if key not in self._known:
            number = self._known[key] = self._add(Operation("layer", sources), layer.hidden)
            self._add(Operation("cells", (number,)), layer.cells)
            self._layers[number] = layer, _first(c, layer.cells), _first(h, layer.hidden)
        results = []
        for number, state in enumerate((h, c)[: 1 + bool(layer.cells)], self._known[key]):
            spread = np.repeat(rows[..., :1], self._sizes[number], axis=-1)
            results.append(self.signal(self._form_of(number), spread))
            before = state.labels if isinstance(state, Signal) else ()
            if rows.flat[0] and not np.array_equal(before, results[-1].labels[0] - 1):
                raise Unsupported("does not carry its state on from the row before")
        return results[0], results[-1]

    def network(
        self, outputs: Sequence[tuple[Any, Floats]], *, window: int, rtol: float
    ) -> Network:
        """The model, from each output's signal and value. It is run beside the original's values.

        A later output that only hands on a state is left out. `window` is noted if only the last
        row has an output.
        """
        if not self._layers or not isinstance(outputs[0][0], Signal):
            raise Unsupported("passes through no LSTM or GRU")
        outputs = [outputs[0], *(pair for pair in outputs[1:] if not self._is_state(pair[0]))]
        labels = np.concatenate([signal.labels.ravel() for signal, _ in outputs])
        places = _by_row(labels % self.rows)
        rows = labels[places[:, 0]] % self.rows
        if len(rows) < self.rows and rows.max() < self.rows - 1:
            raise Unsupported("is not that of the last row")
        network = self._pruned(self.forms(Signal(self, labels)))
        wanted = np.concatenate([np.ravel(value) for _, value in outputs])[places]
        gap = np.abs(self._run(network)[rows] - wanted).max()
        if not gap <= rtol * (np.abs(wanted).max() + 0.1):
            raise InputError(f"the model was not read right: a copy differs from it by {gap:.2g}")
        return (
            replace(network, window=window)
            if len(rows) == len(self.inputs) < self.rows
            else network
        )

    def _is_state(self, value: Any) -> bool:
        if not isinstance(value, Signal) or (value.labels < 0).any():
            return True
        sources, weight, _ = self._affine(self.forms(value))
        states = all(k in self._layers or k - 1 in self._layers for k in sources)
        return states and bool(np.isin(weight, (0, 1)).all())

    def _run(self, network: Network) -> Floats:
        start = np.zeros(network.size) if network.start is None else network.start
        state, outputs = np.tile(start, (len(self.inputs), 1)), []
        for u in self.inputs.swapaxes(0, 1):
            state = equations.advance(np, network, state, u)
            outputs.append(equations.measure(np, network, state, u))
        return np.stack(outputs, 1).reshape(self.rows, -1)

    def _pruned(self, output: Floats) -> Network:
        """The network of the operations that `output` needs; with no graph if they are a stack."""
        skip = output[:, 1 : 1 + self._sizes[0]].copy()
        output[:, 1 : 1 + self._sizes[0]] = 0
        read, head, bias = self._affine(output)
        needed = {0, *read}
        for number in range(len(self._operations), 0, -1):
            needed |= set(self._operations[number - 1].sources if number in needed else ())
        kept = sorted(needed)
        operations = tuple(
            replace(x, sources=tuple(map(kept.index, x.sources)))
            for x in (self._operations[number - 1] for number in kept[1:])
        )
        if not needed & self._layers.keys():
            raise Unsupported("passes through no LSTM or GRU")
        layers, cells, hidden = zip(
            *(self._layers[k] for k in kept if k in self._layers), strict=True
        )
        graph = Graph(self._sizes[0], operations, tuple(map(kept.index, read)))
        chain = [x.sources for x in operations] + [graph.read] == [
            (k,) for k in range(len(layers) + 1)
        ]
        start = np.concatenate([*cells, *hidden])
        return Network(
            layers,
            head,
            bias if bias.any() else None,
            skip=skip if skip.any() else None,
            graph=None if chain else graph,
            start=start if start.any() else None,
        )

    def _add(self, operation: Operation, size: int) -> int:
        self._operations.append(operation)
        self._sizes.append(size)
        return len(self._operations)

    def _form_of(self, number: int) -> Floats:
        return np.eye(self._sizes[number], self.width, 1 + sum(self._sizes[:number]))

    def _affine(self, forms: Floats) -> tuple[tuple[int, ...], Floats, Floats]:
        """The values that `forms` read, the weights on those, and the constants."""
        blocks = np.hsplit(forms[:, 1:], np.cumsum(self._sizes))
        sources = tuple(k for k, block in enumerate(blocks) if block.any()) or (0,)
        return sources, np.hstack([blocks[k] for k in sources]), forms[:, 0].copy()


def _by_row(rows: Any) -> Any:
    """The flat places (rows, entries) of each row's entries."""
    counts = np.unique(rows, return_counts=True)[1]
    return np.argsort(rows, axis=None, kind="stable").reshape(-1, _alike(counts[:, None])[0])


def _alike(table: Any) -> Any:
    if (table != table[0]).any():
        raise Unsupported("treats one row otherwise than another")
    return table[0]


def _padded(forms: Floats, other: Floats) -> Floats:
    return np.pad(forms, ((0, 0), (0, max(other.shape[1] - forms.shape[1], 0))))


def _first(state: Any, size: int) -> Floats:
    """A layer's first c or h. One that the caller passes in is zero."""
    if isinstance(state, Signal) and (state.labels != STATE).any():
        raise Unsupported("starts from a state that is computed from the input")
    return np.zeros(size) if state is None or isinstance(state, Signal) else _alike(state)
