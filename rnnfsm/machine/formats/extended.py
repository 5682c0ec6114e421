"""An extended machine as plain data, for machine.json.

An expression is a signal's name, or a list that begins with its operation:
`["constant", width, "hexadecimal"]`, `["slice", name, lowest bit, width]`, `["not", a]`,
`["choose", test, a, b]`, or one of join, and, or, xor, add, sub, eq and ge with two operands.
"""

from collections.abc import Mapping
from itertools import chain
from typing import Any

from rnnfsm.machine.expressions import Expr, binary, constant, join, part, signal
from rnnfsm.machine.extended import NEXT, STATE, ExtendedMachine, Port, Transition, Variable
from rnnlab.errors import InputError

MAX_WIDTH = 4096  # bits of any word
MAX_DEPTH = 100  # of an expression


def to_data(machine: ExtendedMachine) -> dict[str, Any]:
    def transition(own: Transition) -> dict[str, Any]:
        assignments = {name: _data(expr) for name, expr in own.assignments}
        target = machine.states[own.target]
        return {"if": [*map(_data, own.guard)], "to": target, "set": assignments, "count": own.rows}

    return {
        "states": machine.states,
        "initial": None if machine.initial is None else machine.states[machine.initial],
        "inputs": [port._asdict() for port in machine.inputs],
        "outputs": [port._asdict() for port in machine.outputs],
        "variables": [v._asdict() | {"initial": f"{v.initial:X}"} for v in machine.variables],
        "reset": machine.reset and transition(machine.reset),
        "logic": {name: _data(expr) for name, expr in machine.logic.items()},
        "transitions": [
            {"from": state} | transition(own)
            for state, transitions in zip(machine.states, machine.transitions, strict=True)
            for own in transitions
        ],
    }


def _data(expr: Expr) -> Any:
    if expr.op == "signal":
        return expr.value
    if expr.op == "constant":
        return [expr.op, expr.width, f"{expr.value:X}"]
    return [expr.op, *map(_data, expr.args), *[expr.value, expr.width] * (expr.op == "slice")]


def from_data(data: Any) -> ExtendedMachine:
    """The machine of `to_data`.

    Raises:
        InputError: If anything is missing, misspelt, or of the wrong width.
    """
    try:
        return _machine(data)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)
        raise InputError(f'"extended" is not a machine: {cause}') from None


def _machine(data: Any) -> ExtendedMachine:
    states = {str(name): index for index, name in enumerate(data["states"])}
    inputs, outputs = (tuple(map(_port, data[side])) for side in ("inputs", "outputs"))
    variables = tuple(
        Variable(str(v["name"]), _width(v["width"]), _number(v["initial"], v["width"]))
        for v in data["variables"]
    )
    items: list[Port | Variable] = [*inputs, *outputs, *variables]
    _require(
        len({item.name for item in items} - {STATE, NEXT}) == len(items), "two signals share a name"
    )
    _require(
        0 < len(states) == len(data["states"]) and bool(outputs),
        "it needs outputs, and states with different names",
    )
    readable = {item.name: item.width for item in items if item not in outputs}
    widths = {item.name: item.width for item in items[len(inputs) :]}

    def assignments(stored: Any, known: Mapping[str, int]) -> dict[str, Expr]:
        return {name: _expression(expr, known, widths[name]) for name, expr in stored.items()}

    def transition(own: Any) -> Transition:
        guard = tuple(_expression(test, readable, 1) for test in own["if"])
        rows = None if own.get("count") is None else int(own["count"])
        return Transition(
            guard, states[own["to"]], tuple(assignments(own["set"], readable).items()), rows
        )

    transitions: list[list[Transition]] = [[] for _ in states]
    for own in data["transitions"]:
        transitions[states[own["from"]]].append(transition(own))
    bits = max(1, (len(states) - 1).bit_length())
    machine = ExtendedMachine(
        tuple(states), inputs, outputs, tuple(map(tuple, transitions)), variables,
        assignments(data["logic"], readable | {STATE: bits, NEXT: bits}),
        data["reset"] and transition(data["reset"]),
        None if data["initial"] is None else states[data["initial"]],
    )  # fmt: skip
    for own in (*chain(*transitions), *filter(None, [machine.reset])):
        assigned = dict(own.assignments).keys()
        _require(not assigned & machine.logic.keys(), 'a transition assigns what "logic" does')
        complete = (
            own is machine.reset
            or {port.name for port in outputs} <= assigned | machine.logic.keys()
        )
        _require(complete, "a transition leaves an output unassigned")
    return machine


def _port(data: Any) -> Port:
    width = _width(data["width"])
    labels = tuple((_number(f"{value:X}", width), str(text)) for value, text in data["labels"])
    return Port(str(data["name"]), width, labels, bool(data["numeric"]))


def _width(value: Any) -> int:
    _require(
        type(value) is int and 0 < value <= MAX_WIDTH, f"a width must be from 1 to {MAX_WIDTH}"
    )
    return value


def _number(text: str, width: int) -> int:
    _require(0 <= (value := int(text, 16)) < 1 << width, f"{text} does not fit {width} bits")
    return value


def _expression(
    data: Any, widths: Mapping[str, int], width: int | None = None, depth: int = 0
) -> Expr:
    """The expression, which must be `width` bits wide if that is given."""
    _require(depth < MAX_DEPTH, "an expression is nested too deeply")

    def inner(side: Any, wanted: int | None = None) -> Expr:
        return _expression(side, widths, wanted, depth + 1)

    match data:
        case str():
            expr = signal(data, widths[data])
        case ["constant", size, text]:
            expr = constant(_number(text, _width(size)), size)
        case ["slice", str(name), int(low), size] if 0 <= low <= widths[name] - _width(size):
            expr = part(inner(name), low, size)
        case ["not", side]:
            expr = Expr("not", (word := inner(side)).width, (word,))
        case ["join", high, low]:
            _width((expr := join(inner(high), inner(low))).width)
        case ["choose", test, yes, no]:
            expr = Expr(
                "choose", (word := inner(yes)).width, (inner(test, 1), word, inner(no, word.width))
            )
        case ["and" | "or" | "xor" | "add" | "sub" | "eq" | "ge" as op, left, right]:
            expr = binary(op, word := inner(left), inner(right, word.width))
        case _:
            raise ValueError(f"{str(data)[:60]} is no expression")
    _require(width in (None, expr.width), f"{str(data)[:60]} has {expr.width} bits, not {width}")
    return expr


def _require(holds: bool, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)
