"""Read a live torch module by what its `forward` does."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from estimator.nn.importing import activations
from estimator.nn.importing.signals import (
    CONSTANT,
    ROWS,
    STATE,
    Signal,
    Trace,
    Unsupported,
)
from estimator.nn.importing.state_dicts import read_arrays
from estimator.nn.network import Layer, Network
from rnnlab.errors import InputError

# The axes (batch, time, feature) of a module's input; one that is left out has the length 1.
_LAYOUTS = ("btf", "tbf", "bft", "tf", "bt", "t")
_MOVES = set(
    """cat chunk clone concat concatenate contiguous data detach expand expand_as flatten flip
    getitem index_select movedim mT narrow permute repeat reshape reshape_as roll select split
    squeeze stack swapaxes T t transpose unbind unflatten unsqueeze view view_as""".split()  # noqa: SIM905
)
_CASTS = {"to", "cpu", "float", "double", "type", "type_as", "requires_grad"}
_ESCAPES = {
    "bool",
    "item",
    "tolist",
    "numpy",
    "array",
    "int",
    "index",
    "float",
    "equal",
    "allclose",
}


def read_module(model: nn.Module, example: Any, *, plain: bool) -> Network:
    """The network that `model` computes in evaluation mode. The module is left as it was."""
    failure = ""
    for trial in _trials(model, example):
        try:
            return _read(model, *trial, window=trial[0].shape[1] * (example is not None))
        except InputError:
            raise
        except Exception as error:  # the module's own way of rejecting this shape
            failure = failure or str(error).partition("\n")[0]
    if type(model).forward in (nn.Module.forward, nn.Sequential.forward):  # a mere container
        for name, part in model.named_modules():
            if not (part.state_dict() or isinstance(part, nn.Dropout | nn.Identity)):
                raise InputError(
                    f"{name} ({type(part).__name__}) is in a module that cannot be run"
                )
        return read_arrays(dict(model.state_dict()), plain=plain)
    raise InputError(
        f"the module's forward took none of the inputs that were tried ({failure}): give example=, "
        "an input that it takes"
    )


def _trials(model: nn.Module, example: Any) -> Iterator[tuple[Any, str, tuple[Any, ...]]]:
    """Inputs (batch, time, features), each with a layout and the other arguments."""
    random = np.random.default_rng(0)
    if example is not None:
        first, *others = example if isinstance(example, tuple) else (example,)
        shape = np.shape(first)
        for layout in (x for x in (*_LAYOUTS, "bf") if len(x) == len(shape)):
            sizes = dict(zip(layout, shape, strict=True))
            yield random.normal(size=[sizes.get(axis, 1) for axis in "btf"]), layout, (*others,)
        return
    parameters = inspect.signature(model.forward).parameters.values()
    needed = sum(p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD for p in parameters)
    matrices = [x.shape[1] for x in model.parameters() if x.ndim > 1]
    for length, layouts in ((ROWS, _LAYOUTS), (1, ("btf", "bf"))):
        for width in dict.fromkeys([*matrices, *range(1, min(matrices, default=0) + 9)]):
            for layout in (x for x in layouts if "f" in x or width == 1):
                yield random.normal(size=(1, length, width)), layout, (None,) * (needed - 1)


def _read(model: nn.Module, inputs: Any, layout: str, others: Any, *, window: int) -> Network:
    like = next(model.parameters())
    inputs = torch.tensor(inputs).to(like).double().cpu().numpy()
    follower = _Follower(Trace(inputs))
    x = torch.tensor(np.einsum(f"btf->{layout}", inputs)).to(like).contiguous()
    follower.note(x, follower.trace.input.moved(partial(np.einsum, f"btf->{layout}")))
    others = tree_map_only(Tensor, follower.state, others)
    with ExitStack() as stack:
        for name, part in model.named_modules():
            stack.callback(vars(part).update, dict(vars(part)))  # its mode, and any state it keeps
            with suppress(RuntimeError):  # TorchScript takes no hooks
                where = f"{name or 'forward'} ({type(part).__name__})"
                stack.enter_context(part.register_forward_pre_hook(partial(follower.enter, where)))
                stack.enter_context(part.register_forward_hook(follower.leave))
        model.eval()
        stack.enter_context(torch.random.fork_rng([]))
        with torch.no_grad(), follower:
            result = model(x, *others)
    outputs = [(follower.seen(y), _numbers(y)) for y in tree_leaves(result) if torch.is_tensor(y)]
    rtol = max(3e-4, 30 * torch.finfo(like.dtype).eps)
    try:
        return follower.trace.network(outputs, window=window, rtol=rtol)
    except Unsupported as reason:
        raise InputError(f"the module's output {reason}") from None


class _Follower(TorchFunctionMode):
    """Does beside each torch function the same to the signals."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace, self._inside = trace, ["forward"]
        self._signals: dict[int, tuple[Tensor, Signal]] = {}  # the tensor is kept, to keep its id

    def enter(self, where: str, *_: Any) -> None:
        self._inside.append(where)

    def leave(self, *_: Any) -> None:
        self._inside.pop()

    def note(self, tensor: Tensor, signal: Signal) -> None:
        self._signals[id(tensor)] = tensor, signal.moved(np.reshape, tuple(tensor.shape))

    def state(self, given: Tensor) -> Tensor:
        """Zeros in place of a further argument, which may only be a first state."""
        zeros = torch.zeros_like(given)
        self.note(zeros, Signal(self.trace, np.full(given.shape, STATE)))
        return zeros

    def seen(self, tensor: Tensor) -> Any:
        """Its signal, or else its numbers."""
        return self._signals[id(tensor)][1] if id(tensor) in self._signals else _numbers(tensor)

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not any(id(leaf) in self._signals for leaf in tree_leaves((args, kwargs))):
            return function(*args, **kwargs)
        spelt = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__
        name = spelt.strip("_")
        name = name[1:] if name in ("iadd", "isub", "imul", "itruediv") else name
        before = tree_map_only(Tensor, self.seen, (args, kwargs))
        result = function(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves(result) if torch.is_tensor(leaf)]
        try:
            if name == "setitem":
                labels, values = self._labels((args[0], args[2]))
                labels[args[1]] = values if torch.is_tensor(values) else CONSTANT
                tensors, signals = [args[0]], [Signal(self.trace, labels.numpy())]
            elif not tensors and name in _ESCAPES:
                raise Unsupported("takes values out of torch, or decides by them")
            elif (
                not tensors or name.startswith("new") or name.endswith(("zeros_like", "ones_like"))
            ):
                return result
            elif name in _MOVES:
                moved = function(*self._labels(args), **self._labels(kwargs))
                signals = [Signal(self.trace, x.numpy()) for x in tree_leaves(moved)]
            else:
                signals = tree_leaves(self._computed(name, tensors[0], *before))
        except Unsupported as reason:
            where = self._inside[-1]
            raise InputError(f"{where} cannot be tracked: its {name} {reason}") from None
        for tensor, signal in zip(tensors, signals, strict=True):
            if isinstance(signal, Signal) and (signal.labels != CONSTANT).any():
                self.note(tensor, signal)
        return result

    def _labels(self, arguments: Any) -> Any:
        def labels(tensor: Tensor) -> Tensor:
            if isinstance(signal := self.seen(tensor), Signal):
                return torch.tensor(signal.labels.copy())
            return (
                torch.full(tensor.shape, CONSTANT) if tensor.is_floating_point() else tensor.cpu()
            )

        return tree_map_only(Tensor, labels, arguments)

    def _computed(self, name: str, result: Tensor, args: Any, kwargs: dict[str, Any]) -> Any:
        if name in ("lstm", "gru"):
            return _layers(self.trace, name, *args)
        if name in ("lstm_cell", "gru_cell"):
            x, state, *weights = args
            state = state if name == "lstm_cell" else [state]
            both = self.trace.recur(Layer(*weights), x.moved(np.expand_dims, 0), *state)
            return both[: len(state)]
        if (name in _CASTS and result.is_floating_point()) or "dropout" in name:
            if kwargs.get("training"):
                raise Unsupported("is random, even in evaluation mode")
            return args[0]
        if name not in _FUNCTIONS:
            raise Unsupported("is not an operation that can be copied")
        kwargs = {key: value for key, value in kwargs.items() if key not in _IDLE}
        try:
            return _FUNCTIONS[name](*args, **kwargs)
        except TypeError:
            raise Unsupported("has arguments that cannot be copied") from None


def _layers(trace: Trace, kind: str, x: Any, state: Any, weights: Any, *settings: Any) -> Any:
    """`torch.lstm` and `torch.gru`, as `nn.LSTM` and `nn.GRU` call them."""
    biased, count, _, _, bidirectional, batch_first = settings
    if bidirectional:
        raise Unsupported("is bidirectional, so its state depends on later rows")
    state, each = state if kind == "lstm" else [state], len(weights) // count
    x, last = x.moved(np.swapaxes, 0, int(batch_first)), []
    for k in range(count):
        own = list(weights[k * each : (k + 1) * each])
        first = [s.moved(np.take, k, 0) if isinstance(s, Signal) else s[k] for s in state]
        both = trace.recur(Layer(*own if biased else [*own[:2], None, None, *own[2:]]), x, *first)
        x = both[0]
        last.append([part.labels[-1] for part in both[: len(state)]])
    finals = (Signal(trace, np.stack(part)) for part in zip(*last, strict=True))
    return [x.moved(np.swapaxes, 0, int(batch_first)), *finals]


def _numbers(tensor: Tensor) -> Any:
    return tensor.detach().cpu().double().numpy()


def _norm(x: Signal, shape: Any, weight: Any = None, bias: Any = None, **settings: Any) -> Signal:
    settings["eps"] = settings.get("eps") or float(np.finfo(np.float32).eps)
    return activations.normalised(x, range(-len(shape), 0), weight, bias, **settings)


def _total(x: Signal, dim: Any = None, keepdim: bool = False, *, mean: bool = False) -> Signal:
    return x.sum(dim, keep=keepdim, mean=mean)


def _prelu(x: Signal, weight: Any) -> Signal:
    return activations.leaky_relu(x, weight.reshape(-1, *[1] * (x.labels.ndim - 2)))


_IDLE = ("inplace", "_stacklevel", "dtype", "training", "momentum")
_FUNCTIONS: dict[str, Callable[..., Any]] = activations.ACTIVATIONS | {
    "linear": lambda x, weight, bias=None: x @ weight.T + (0 if bias is None else bias),
    "mm": activations.ACTIVATIONS["matmul"],
    "rsub": lambda a, b: b - a,
    "truediv": lambda a, b: a / b,
    "rdiv": lambda a, b: b / a,
    "layer_norm": partial(_norm, centre=True),
    "rms_norm": partial(_norm, centre=False),
    "batch_norm": lambda x, mean, variance, weight, bias, eps: activations.batch_norm(
        x, mean, variance, weight, bias, eps
    ),
    "conv1d": activations.convolution,
    "prelu": _prelu,
    "sum": _total,
    "mean": partial(_total, mean=True),
}
