"""Between a machine's two forms: a flat table, and guards with variables."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise, product

import numpy as np
from numpy.typing import NDArray

from rnnfsm.machine.expressions import FALSE, Expr, binary, constant, invert, part
from rnnfsm.machine.extended import (
    SPECIFIED,
    Assignments,
    ExtendedMachine,
    Port,
    Transition,
    Values,
    short_names,
)
from rnnfsm.machine.guards import simplify
from rnnfsm.machine.mealy import UNDEFINED, Machine, positions
from rnnfsm.machine.replay import Replay
from rnnfsm.machine.transitions import bit_width, number

MAX_FLAT = 100_000  # transitions
MAX_CONDENSED = 20_000  # transitions of a table that are worth condensing into guards


def flatten(
    machine: ExtendedMachine, most: int = MAX_FLAT, symbols: Sequence[str] = ()
) -> Machine | None:
    """The table of all that the start leads to, unless it has `most` transitions or more.

    A state is named by its control state and its variables, as in `busy.17`. Its inputs are all
    that there can be, or else the given `symbols`, if those are bits that fit.
    """
    given = [_split(machine.inputs, text) for text in symbols]
    words: list[Values] = [values for values in given if values is not None]
    width = len(words) or math.prod(len(port.labels) or 1 << port.width for port in machine.inputs)
    if width * len(machine.states) >= most:
        return None
    words = words or [*product(*(dict(p.labels) or range(1 << p.width) for p in machine.inputs))]
    queue, rows = [machine.start], []
    places = {machine.start: 0}
    answers: dict[Values, int] = {}
    for state, variables in queue:
        if len(queue) * width >= most:
            return None
        for inputs in words:
            (outcome,) = machine.step(state, variables, inputs)
            after = outcome.target, outcome.variables
            if outcome.transition < 0:
                rows.append((UNDEFINED, UNDEFINED))
                continue
            if after not in places:
                places[after] = len(queue)
                queue.append(after)
            rows.append((places[after], answers.setdefault(outcome.outputs, len(answers))))
    next_state, output = np.array(rows, np.int32).T.reshape(2, len(queue), width)
    texts = [symbol(machine.outputs, values) for values in answers]
    output = np.append(positions(texts, sorted(texts)), np.int32(UNDEFINED))[output]
    return Machine(
        tuple(_name(machine, *configuration) for configuration in queue),
        tuple(symbol(machine.inputs, values) for values in words),
        tuple(sorted(texts)),
        next_state,
        output,
        initial=None if machine.initial is None else 0,
        input_columns=tuple(port.name for port in machine.inputs),
        output_columns=tuple(port.name for port in machine.outputs),
        extended=machine,
    )


def _name(machine: ExtendedMachine, state: int, variables: Values) -> str:
    return ".".join([machine.states[state], *(f"{v:d}" for v in variables if any(variables))])


def flat_states(flat: Machine, machine: ExtendedMachine, run: Replay) -> NDArray[np.int32]:
    """(rows,): the states of a run as positions in the flattened machine, or −1."""
    places = number(flat.states)

    @cache
    def place(state: int, variables: Values) -> int:
        known = state >= 0 and None not in variables
        return places.get(_name(machine, state, variables), UNDEFINED) if known else UNDEFINED

    return np.array([*map(place, run.states.tolist(), run.variables)], np.int32)


def symbol(ports: Sequence[Port], values: Values) -> str:
    """These values as a recording's symbol: bits run together, other words with commas."""
    cells = [port.spell(value or 0) for port, value in zip(ports, values, strict=True)]
    if len(cells) == 1 or not any(port.labels for port in ports):
        return "".join(cells)
    return ",".join('"' + c.replace('"', '""') + '"' if "," in c else c for c in cells)


def _split(ports: Sequence[Port], text: str) -> tuple[int, ...] | None:
    """The ports' values in a symbol of bits, if it is one of theirs."""
    ends = [0, *accumulate(port.width for port in ports)]
    if bit_width([text]) != ends[-1] or any(port.labels for port in ports):
        return None
    return tuple(int(text[start:stop], 2) for start, stop in pairwise(ends))


def assignments(ports: Sequence[Port], values: Sequence[int]) -> str:
    """Such as `valid=1 data=A5`."""
    names, texts = short_names([port.name for port in ports]), []
    for port, value in zip(ports, values, strict=True):
        wide = port.width > 4 and not port.labels
        texts.append(
            f"{names[port.name]}="
            + (f"{value:0{-(-port.width // 4)}X}" if wide else port.spell(value))
        )
    return " ".join(texts)


def spelled(ports: Sequence[Port], text: str) -> str:
    """A symbol in the signals' names, if it is their bits."""
    return assignments(ports, values) if (values := _split(ports, text)) else text


def with_guards(
    machine: Machine, inputs: Sequence[Port] | None = None, outputs: Sequence[Port] | None = None
) -> ExtendedMachine:
    """A table as guards over its signals. What the table leaves undefined stays so.

    Ports are used if the symbols are their bits. Otherwise each side is one word, or a line for
    each of its columns if it has as many bits.
    """
    texts = machine.built_outputs
    inputs, letters = _ports(machine.inputs, machine.input_columns, inputs, "in")
    outputs, answers = _ports(texts, machine.output_columns, outputs, "out")
    assigned = [
        tuple(
            (port.name, constant(value, port.width))
            for port, value in zip(outputs, values, strict=True)
        )
        for values in answers
    ]
    lines = [part(port.word, low) for port in inputs for low in reversed(range(port.width))]
    condense = bit_width(machine.inputs) and machine.output.size <= MAX_CONDENSED
    bits = np.array(
        [[digit == "1" for digit in word] for word in machine.inputs] if condense else []
    )
    machine, reset = _without_reset(machine, bits, lines, assigned) if condense else (machine, None)
    everything, codes_with_data = [], machine.output + len(assigned) * machine.data
    assigned += [(*own, (SPECIFIED, FALSE)) for own in assigned]
    for state, (targets, codes) in enumerate(zip(machine.next_state, codes_with_data, strict=True)):
        own = np.flatnonzero(targets != UNDEFINED)
        cubes: Iterator[tuple[tuple[Expr, ...], NDArray[np.int64]]] = (
            _cubes(own, targets * len(assigned) + codes, bits, lines, ())
            if condense
            else ((_equal(inputs, letters[k]), np.array([k])) for k in own)
        )
        leaves, gaps = [], []
        for guard, members in cubes:
            if len(members):
                rows = None if machine.counts is None else int(machine.counts[state, members].sum())
                leaves.append(
                    Transition(guard, int(targets[members[0]]), assigned[codes[members[0]]], rows)
                )
            else:
                gaps.append(guard)
        everything.append(simplify(state, leaves, gaps) if condense else tuple(leaves))
    sides = tuple(inputs), tuple(outputs)
    return ExtendedMachine(
        machine.states, *sides, tuple(everything), reset=reset, initial=machine.initial
    )


def _ports(
    symbols: Sequence[str], columns: Sequence[str], ports: Sequence[Port] | None, name: str
) -> tuple[Sequence[Port], list[tuple[int, ...]]]:
    """The ports of one side, and their values in each symbol."""
    if width := bit_width(symbols):
        if not (ports and _split(ports, symbols[0])):
            lines = len(set(columns)) == width
            ports = [Port(c, 1) for c in columns] if lines else [Port(_only(columns, name), width)]
        return ports, [_split(ports, text) or () for text in symbols]
    numeric = all(s.isascii() and s.isdigit() and len(s) < 20 and s == str(int(s)) for s in symbols)
    ranks = number(symbols)
    values = [int(s) if numeric else ranks[s] for s in symbols]
    labels = tuple(dict(zip(values, symbols, strict=True)).items())
    return [Port(_only(columns, name), max(1, max(values).bit_length()), labels, numeric)], [
        (v,) for v in values
    ]


def _only(columns: Sequence[str], otherwise: str) -> str:
    return ",".join(columns) or otherwise


def _equal(ports: Sequence[Port], values: Sequence[int]) -> tuple[Expr, ...]:
    return tuple(binary("eq", port.word, value) for port, value in zip(ports, values, strict=True))


def _cubes(
    own: NDArray[np.int64], actions: NDArray[np.int32], bits: NDArray[np.bool_],
    lines: Sequence[Expr], fixed: tuple[tuple[int, bool], ...],
) -> Iterator[tuple[tuple[Expr, ...], NDArray[np.int64]]]:  # fmt: skip
    """Shannon's expansion, until each cube is wholly undefined or has one action throughout."""
    free = sorted(set(range(len(lines))) - dict(fixed).keys())
    if not len(own) or (len(own) == 1 << len(free) and len(set(actions[own].tolist())) == 1):
        yield tuple(lines[k] if high else invert(lines[k]) for k, high in fixed), own
        return

    def mixture(line: int) -> int:
        sides = (actions[own[bits[own, line] == high]].tolist() for high in (True, False))
        kinds = [len(set(side)) + (len(side) < 1 << len(free) - 1) for side in sides]
        return kinds[0] * kinds[1] + sum(kinds)

    line = min(free, key=mixture)
    for high in (True, False):
        yield from _cubes(
            own[bits[own, line] == high], actions, bits, lines, (*fixed, (line, high))
        )


def _without_reset(
    machine: Machine,
    bits: NDArray[np.bool_],
    lines: Sequence[Expr],
    assigned: Sequence[Assignments],
) -> tuple[Machine, Transition | None]:
    """If a line leads to one state from all: the table as if it did nothing, and that reset."""
    order = np.lexsort(bits.T)
    complete = (
        len(machine.states) > 1
        and machine.defined.all()
        and not machine.data.any()
        and len(bits) == 1 << len(lines)
    )
    for index, high in product(
        range(len(lines)) if complete and len(lines) > 1 else (), (True, False)
    ):
        active, rest = (order[bits[order, index] == level] for level in (high, not high))
        targets, codes = machine.next_state[:, active], machine.output[:, active]
        harmless = (codes == machine.output[:, rest]).all()
        if (targets == targets[0, 0]).all() and (harmless or (codes == codes[0, 0]).all()):
            twin = np.arange(len(bits))
            twin[active] = rest
            counts = machine.counts
            reset = Transition(
                (lines[index] if high else invert(lines[index]),),
                int(targets[0, 0]),
                () if harmless else assigned[codes[0, 0]],
                None if counts is None else int(counts[:, active].sum()),
            )
            next_state, output = machine.next_state[:, twin], machine.output[:, twin]
            counts = None if counts is None else counts * (twin == np.arange(len(bits)))
            return replace(machine, next_state=next_state, output=output, counts=counts), reset
    return machine, None
