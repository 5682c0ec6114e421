"""A machine as a list of transitions in text, which is how files hold it."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rnnfsm.machine.mealy import UNDEFINED, Machine
from rnnlab.errors import InputError

MAX_TRANSITIONS = 1 << 22  # states × inputs


class Transition(NamedTuple):
    source: str
    input: str
    target: str
    output: str
    rows: int | None = None  # how often a recording took it


def list_transitions(machine: Machine) -> list[Transition]:
    """The transitions, by state and then by input; of several outputs, the commonest first."""
    arcs = machine.arcs
    return [
        Transition(
            machine.states[state],
            machine.inputs[symbol],
            machine.states[target],
            machine.outputs[output],
            None if machine.counts is None else count,
        )
        for state, symbol, target, output, count in arcs[np.lexsort(arcs.T[1::-1])].tolist()
    ]


def assemble(
    transitions: Sequence[Transition],
    locate: Callable[[int, int], str],
    *,
    states: Iterable[str] = (),
    inputs: Iterable[str] = (),
    outputs: Iterable[str] = (),
    initial: str | None = None,
) -> Machine:
    """The machine of `transitions`. The names that are given come first; other symbols are sorted.

    `locate` says where in the file two conflicting transitions stand, given their positions.
    Transitions that all have counts may give one state and input several outputs.
    """
    if not transitions:
        raise InputError("it holds no transitions")
    sources, letters, targets, answers, rows = zip(*transitions, strict=True)
    state = number([*states, *sources, *targets])
    letter, answer = number([*inputs, *sorted(letters)]), number([*outputs, *sorted(answers)])
    if initial is not None and initial not in state:
        raise InputError(f"the initial state {initial!r} has no transitions")
    next_state, output = blank_tables(len(state), len(letter))
    counts = None if None in rows else np.zeros(output.shape, np.int64)
    first: dict[tuple[int, ...], int] = {}
    branches: dict[tuple[int, ...], list[int]] = {}
    for index, this in enumerate(transitions):
        cell = state[this.source], letter[this.input]
        key = cell if counts is None else (*cell, answer[this.output])
        earlier = transitions[first.setdefault(key, index)]
        if (earlier.target, earlier.output) != (this.target, this.output):
            raise InputError(
                f"{locate(first[key], index)} conflict: in state {this.source!r}, input "
                f"{this.input!r} gives {earlier.output!r} and leads to {earlier.target!r}, "
                f"but also gives {this.output!r} and leads to {this.target!r}"
            )
        if output[cell] not in (UNDEFINED, answer[this.output]):
            branches[key] = [*cell, state[this.target], answer[this.output], this.rows or 0]
            continue
        next_state[cell], output[cell] = state[this.target], answer[this.output]
        if counts is not None:
            counts[cell] = this.rows
    start = None if initial is None else state[initial]
    machine = Machine(tuple(state), tuple(letter), tuple(answer), next_state, output, counts, start)
    return (
        machine.with_arcs(np.vstack([machine.arcs, np.array([*branches.values()])]))
        if branches
        else machine
    )


def blank_tables(states: int, inputs: int) -> np.ndarray:
    """(2, states, inputs): tables of next states and outputs with nothing defined yet."""
    if states * inputs > MAX_TRANSITIONS:
        raise InputError(
            f"{states:,} states with {inputs:,} inputs each exceed the limit of "
            f"{MAX_TRANSITIONS:,} transitions"
        )
    return np.full((2, states, inputs), UNDEFINED, np.int32)


def number(names: Iterable[str]) -> dict[str, int]:
    """Each distinct name with its rank of first appearance."""
    return {name: index for index, name in enumerate(dict.fromkeys(names))}


def bit_width(symbols: Iterable[str], digits: str = "01") -> int:
    """The length that all `symbols` share if they consist of `digits`, and otherwise 0."""
    widths = {0 if symbol.strip(digits) else len(symbol) for symbol in symbols}
    return widths.pop() if len(widths) == 1 else 0
