"""Activations and normalisations, built from the few functions that a `Graph` has.

Names and defaults are PyTorch's.
"""

from collections.abc import Callable
from functools import reduce
from operator import mul
from typing import Any

import numpy as np

from estimator.nn.importing.signals import Signal, Unsupported


def relu(x: Signal) -> Signal:
    return x.apply("relu")


def leaky_relu(x: Signal, negative_slope: Any = 0.01) -> Signal:
    return relu(x) + negative_slope * (x - relu(x))


def clamp(x: Signal, min: Any = None, max: Any = None) -> Signal:
    """A limit as large as float32 can hold is none."""
    x = x if min is None or np.all(min < -1e30) else relu(x - min) + min
    return x if max is None or np.all(max > 1e30) else max - relu(max - x)


def elu(x: Signal, alpha: float = 1.0, input_scale: float = 1.0) -> Signal:
    return relu(x) + alpha * ((input_scale * (x - relu(x))).apply("exp") - 1)


def softplus(x: Signal, beta: float = 1.0, threshold: float = 20.0) -> Signal:
    """In a form that cannot overflow, and so needs no threshold."""
    return relu(x) + (1 + (-beta * leaky_relu(x, -1)).apply("exp")).apply("log") / beta


def gelu(x: Signal, approximate: str = "none") -> Signal:
    if approximate == "tanh":
        return 0.5 * x * (1 + ((2 / np.pi) ** 0.5 * (x + 0.044715 * power(x, 3))).apply("tanh"))
    return 0.5 * x * (1 + (x / 2**0.5).apply("erf"))


def hardsigmoid(x: Signal, alpha: float = 1 / 6, beta: float = 0.5) -> Signal:
    return clamp(alpha * x + beta, 0, 1)


def power(x: Any, exponent: Any) -> Signal:
    if isinstance(exponent, Signal) or np.size(exponent) != 1:
        raise Unsupported("has an exponent that is not one number")
    whole, part = divmod(abs(exponent := np.ravel(exponent)[0]), 1)
    if part not in (0, 0.5) or not 0 < abs(exponent) <= 8:
        return (exponent * x.apply("log")).apply("exp")
    product = reduce(mul, [x] * int(whole) + ([x.apply("sqrt")] if part else []))
    return product if exponent > 0 else 1 / product


def normalised(x: Signal, axes: Any, weight: Any, bias: Any, eps: float, *, centre: bool) -> Signal:
    """Layer normalisation; without `centre`, by the root mean square."""
    x = x - x.sum(axes, mean=True) if centre else x
    x = x / ((x * x).sum(axes, mean=True) + eps).apply("sqrt")
    return x * (1 if weight is None else weight) + (0 if bias is None else bias)


def batch_norm(x: Signal, mean: Any, variance: Any, weight: Any, bias: Any, eps: float) -> Signal:
    """With its stored statistics, along the second axis."""
    if mean is None:
        raise Unsupported("mixes rows, as it keeps no running statistics")
    y = (x.moved(np.moveaxis, 1, -1) - mean) / np.sqrt(variance + eps)
    y = y * (1 if weight is None else weight) + (0 if bias is None else bias)
    return y.moved(np.moveaxis, -1, 1)


def convolution(x: Signal, weight: Any, bias: Any = None, *_: Any, **__: Any) -> Signal:
    """One of width 1 is a linear layer. The run beside the original catches any other setting."""
    if weight.shape[1:] != (x.labels.shape[-2], 1):
        raise Unsupported("mixes rows")
    y = x.moved(np.swapaxes, -1, -2) @ weight[..., 0].T + (0 if bias is None else bias)
    return y.moved(np.swapaxes, -1, -2)


def softmax(x: Signal, dim: int = -1) -> Signal:
    shares = (x - x.sum(dim, mean=True)).apply("exp")
    return shares / shares.sum(dim)


def _applied(kind: str) -> Callable[[Signal], Signal]:
    return lambda x: x.apply(kind)


ACTIVATIONS: dict[str, Callable[..., Signal]] = {
    **{kind: _applied(kind) for kind in ("tanh", "sigmoid", "relu", "exp", "log", "sqrt", "erf")},
    **{f.__name__: f for f in (leaky_relu, clamp, elu, softplus, gelu, hardsigmoid, softmax)},
    "abs": lambda x: leaky_relu(x, -1),
    "celu": lambda x, alpha=1.0: elu(x, alpha, 1 / alpha),
    "clip": clamp,
    "hardswish": lambda x: x * hardsigmoid(x),
    "hardtanh": lambda x, min_val=-1.0, max_val=1.0: clamp(x, min_val, max_val),
    "mish": lambda x: x * softplus(x).apply("tanh"),
    "neg": lambda x: -x,
    "pow": power,
    "reciprocal": lambda x: 1 / x,
    "relu6": lambda x: clamp(x, 0, 6),
    "rsqrt": lambda x: power(x, -0.5),
    "selu": lambda x, alpha=1.6732632423543772, gamma=1.0507009873554805: gamma * elu(x, alpha),
    "silu": lambda x: x * x.apply("sigmoid"),
    "softsign": lambda x: x / (1 + leaky_relu(x, -1)),
    "square": lambda x: x * x,
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "matmul": lambda a, b: a @ b if isinstance(a, Signal) else _on_the_left(a, b),
    "gt": lambda a, b: (a - b).apply("step"),
    "lt": lambda a, b: (b - a).apply("step"),
    "where": lambda chosen, a, b: 1.0 * chosen * (a - b) + b,
    "maximum": lambda a, b: relu(a - b) + b,
    "minimum": lambda a, b: b - relu(b - a),
}


def _on_the_left(matrix: Any, x: Signal) -> Signal:
    return (x.moved(np.swapaxes, -1, -2) @ matrix.T).moved(np.swapaxes, -1, -2)
