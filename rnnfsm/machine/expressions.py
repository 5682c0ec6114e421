"""Expressions over named words of bits: the guards and assignments of an extended machine.

Values are unsigned, and every operation wraps at its own width.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple


class Expr(NamedTuple):
    """`op` applied to `args`. `value` is a constant, a signal's name, or a slice's lowest bit."""

    op: str
    width: int
    args: tuple["Expr", ...] = ()
    value: Any = None


def constant(value: int, width: int) -> Expr:
    return Expr("constant", width, value=int(value))


def signal(name: str, width: int) -> Expr:
    return Expr("signal", width, value=name)


FALSE, TRUE = constant(0, 1), constant(1, 1)


def part(word: Expr, low: int, width: int = 1) -> Expr:
    """Bits `low` up to `low + width` of a word."""
    if width == word.width:
        return word
    if word.op == "slice":
        return part(word.args[0], word.value + low, width)
    return Expr("slice", width, (word,), low)


def join(high: Expr, low: Expr) -> Expr:
    return Expr("join", high.width + low.width, (high, low))


def invert(word: Expr) -> Expr:
    if word.op == "constant":
        return constant(~word.value % (1 << word.width), word.width)
    return word.args[0] if word.op == "not" else Expr("not", word.width, (word,))


def binary(op: str, left: Expr, right: Expr | int) -> Expr:
    """One of and, or, xor, add, sub, eq and ge, on words of one width."""
    right = right if isinstance(right, Expr) else constant(right, left.width)
    return Expr(op, 1 if op in ("eq", "ge") else left.width, (left, right))


def choose(test: Expr, yes: Expr, no: Expr) -> Expr:
    """`test ? yes : no`, in its simplest form."""
    if yes == no or test == TRUE:
        return yes
    if (yes, no) in ((TRUE, FALSE), (FALSE, TRUE)):
        return test if yes == TRUE else invert(test)
    if test.op == "not":
        return choose(test.args[0], no, yes)
    return Expr("choose", yes.width, (test, yes, no))


def walk(expr: Expr) -> Iterator[Expr]:
    """An expression and all that it contains."""
    yield expr
    for argument in expr.args:
        yield from walk(argument)


def rewrite(expr: Expr, rule: Callable[[Expr], Expr | None]) -> Expr:
    """Replace the outermost parts for which `rule` gives a replacement."""
    return rule(expr) or expr._replace(args=tuple(rewrite(a, rule) for a in expr.args))


def operation(expr: Expr) -> Callable[..., Any]:
    """The function from the values of `expr.args` to that of `expr`, for numbers or arrays."""
    mask, low, shift = (1 << expr.width) - 1, expr.value, expr.args[-1].width
    functions: dict[str, Callable[..., Any]] = {
        "slice": lambda a: a >> low & mask,
        "join": lambda a, b: a << shift | b,
        "not": lambda a: a ^ mask,
        "and": lambda a, b: a & b,
        "or": lambda a, b: a | b,
        "xor": lambda a, b: a ^ b,
        "add": lambda a, b: a + b & mask,
        "sub": lambda a, b: a - b & mask,
        "eq": lambda a, b: a == b,
        "ge": lambda a, b: a >= b,
    }
    return functions[expr.op]


def evaluator(expr: Expr) -> Callable[[Mapping[str, Any]], Any]:
    """The function from the signals' values to that of `expr`.

    It raises `KeyError` if it needs a signal whose value is absent, that is, unknown. Unless it
    holds a choice, the values may be arrays.
    """
    value = expr.value
    if expr.op == "constant":
        return lambda values: value
    if expr.op == "signal":
        return lambda values: values[value]
    first, *rest = map(evaluator, expr.args)
    if expr.op == "choose":
        yes, no = rest
        return lambda values: yes(values) if first(values) else no(values)
    function = operation(expr)
    if not rest:
        return lambda values: function(first(values))
    (second,) = rest
    return lambda values: function(first(values), second(values))
