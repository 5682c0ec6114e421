"""Machines for tests: from a table of text, and drawn by Hypothesis."""

import numpy as np
from hypothesis import strategies as st

from rnnfsm.machine.mealy import Machine, numbered
from rnnfsm.machine.transitions import Transition, assemble, list_transitions


def from_rows(rows, initial=None):
    """`rows` is "from input to output" for each transition, separated by commas."""
    transitions = [Transition(*row.split()) for row in rows.split(",")]
    return assemble(transitions, lambda *_: "", initial=initial)


def as_rows(machine):
    return {tuple(transition[:4]) for transition in list_transitions(machine)}


def initial_name(machine):
    return None if machine.initial is None else machine.states[machine.initial]


def counter(period):
    """Counts the rows on which its input is 1, and pulses on every `period`th."""
    states = np.arange(period, dtype=np.int32)
    next_state = np.column_stack([states, np.roll(states, -1)])
    output = np.column_stack([0 * states, states == period - 1]).astype(np.int32)
    return Machine(numbered(period), ("0", "1"), ("0", "1"), next_state, output)


def bits(width):
    return st.text("01", min_size=width, max_size=width)


@st.composite
def machines(draw, names=None, inputs=None, outputs=None):
    """Partial machines in which each state has a transition; by default with plain symbols."""

    def alphabet(texts, plain, most):
        texts = st.sampled_from(plain) if texts is None else texts
        return tuple(draw(st.lists(texts, min_size=1, max_size=most, unique=True)))

    symbols = alphabet(names, "pqrst", 5), alphabet(inputs, "abc", 3), alphabet(outputs, "xy", 2)
    random = np.random.default_rng(draw(st.integers(0, 1 << 30)))
    shape = len(symbols[0]), len(symbols[1])
    defined = random.random(shape) < 0.8
    defined[np.arange(shape[0]), random.integers(shape[1], size=shape[0])] = True
    next_state, output = (
        np.where(defined, random.integers(len(symbols[k]), size=shape), -1).astype(np.int32)
        for k in (0, 2)
    )
    counts = random.integers(1, 30, shape) * defined if draw(st.booleans()) else None
    initial = draw(st.none() | st.integers(0, shape[0] - 1))
    return Machine(*symbols, next_state, output, counts, initial)
