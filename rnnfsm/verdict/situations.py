"""What the replay of an extended machine shows: where it was, and what it was given there.

A *situation* is a control state together with the answers of all tests on variables. The counts on
either side of a threshold are situations of their own.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rnnfsm.inference.rows import FOLLOWS, START, Integers, Mask, Rows, renumber
from rnnfsm.machine.expressions import Expr, evaluator, part, signal, walk
from rnnfsm.machine.extended import NEXT, STATE, ExtendedMachine, Variable
from rnnfsm.machine.guards import cases
from rnnfsm.machine.notation import for_people
from rnnfsm.machine.replay import Replay, port_values
from rnnfsm.verdict.misses import Misses, Pattern
from rnnfsm.verdict.patterns import find_pattern
from rnnlab.recording import Recording

JOINT = 5  # input bits whose combinations are all asked for; more are taken one by one
BITS = 32  # input bits whose variety is tested, those that guards read first


class Named(NamedTuple):
    codes: Integers  # (rows,): positions in `names`, or −1
    names: list[str]


class Case(NamedTuple):
    """A transition, or one choice of the logic."""

    guard: str
    place: str  # the state, or what is assigned
    rows: Mask


class Evidence:
    """A replay, with every signal and variable as an array."""

    def __init__(self, machine: ExtendedMachine, recording: Recording, reset: bool, run: Replay):
        self.machine, self.recording, self.reset, self.run = machine, recording, reset, run
        self.notation, self.values, self.known = for_people(machine), {}, {}
        signals = (*recording.inputs.signals, *recording.outputs.signals)
        for own, port in zip(signals, (*machine.inputs, *machine.outputs), strict=True):
            self.values[port.name], self.known[port.name] = port_values(own, port)
        self.values |= {STATE: run.states, NEXT: np.roll(run.states, -1)}
        self.sure = run.scored & (run.transitions >= 0)
        for variable, column in zip(machine.variables, run.variable_columns(), strict=True):
            self.values[variable.name] = np.where(column >= 0, column, 0)
            self.sure &= (column >= 0) | (variable not in machine.counters)
        self.resets = self.holds(machine.reset.guard) if machine.reset else ~self.holds(())

    def holds(self, guard: tuple[Expr, ...]) -> Mask:
        """(rows,): where all the tests hold."""
        result = np.ones(len(self.recording), bool)
        for test in guard:
            result &= np.asarray(evaluator(test)(self.values)).astype(bool)
        return result

    @cached_property
    def tests(self) -> list[Expr]:
        """Every test of a guard or of a choice, without its negation."""
        tests = [test for own in self.machine.transitions for move in own for test in move.guard]
        nodes = (node for expr in self.machine.expressions() for node in walk(expr))
        tests += [node.args[0] for node in nodes if node.op == "choose"]
        return list(dict.fromkeys(test.args[0] if test.op == "not" else test for test in tests))

    @cached_property
    def cases(self) -> list[Case]:
        machine, run, spell, found = self.machine, self.run, self.notation.guard, []
        for state, name in enumerate(machine.states):
            here = self.sure & ~self.resets & (run.states == state)
            for index, move in enumerate(machine.transitions[state]):
                rows = here & (run.transitions == index)
                found.append(Case(spell(move.guard) or "otherwise", name, rows))
        if machine.reset:
            found.append(Case(spell(machine.reset.guard), "any state", self.resets & self.sure))
        for name, expr in machine.logic.items():
            for tree in _outermost_choices(expr):
                left, place = self.sure.copy(), f"the logic of {self.notation.names[name]}"
                for guard, _ in cases(tree, signal(name, expr.width)):
                    found.append(Case(spell(guard) or "otherwise", place, left & self.holds(guard)))
                    left &= ~found[-1].rows
        return found

    def cuts(self, counter: Variable) -> list[int]:
        """The counts at which a new situation begins."""
        limits = (test.args[1].value for test in self.tests if test.args[:1] == (counter.word,))
        return sorted({limit + step for limit in limits for step in (-1, 0, 1)})

    @cached_property
    def situations(self) -> Named:
        rows = np.flatnonzero(self.sure & ~self.resets)
        states, counters, asked = self.run.states, self.machine.counters, []
        codes = states[rows].astype(np.int64)
        for variable in self.machine.variables:
            tests = [test for test in self.tests if test.args[:1] == (variable.word,)]
            if variable in counters:
                cuts = self.cuts(variable)
                region = np.searchsorted(cuts, self.values[variable.name][rows], "right")
                codes = renumber(codes * (len(cuts) + 1) + region)
            else:
                asked += [(self.notation.guard([test]), self.holds((test,))) for test in tests]
        for _, truth in asked:
            codes = renumber(2 * codes + truth[rows])
        situations, names = np.full(len(states), -1), []
        situations[rows] = codes = renumber(codes)
        for own in (rows[codes == code] for code in range(codes.max(initial=-1) + 1)):
            parts = [text for text, truth in asked if truth[own[0]]]
            for counter in counters:
                if (counts := self.values[counter.name])[states == states[own[0]]].any():
                    low, high = counts[own].min(), counts[own].max()
                    parts.append(f"{counter.name} {low}" + f" to {high}" * bool(high > low))
            names.append(" with ".join([self.machine.states[states[own[0]]], *parts]))
        return Named(situations, names)

    @cached_property
    def stimuli(self) -> list[Named]:
        """Groups of inputs whose values should all occur. The reset is in none."""
        machine, groups = self.machine, []
        worded = [port for port in machine.inputs if 1 < len(port.labels) <= 1 << JOINT]
        for port in worded:
            values, texts = zip(*sorted(port.labels), strict=True)
            names = [f"{self.notation.names[port.name]}={text}" for text in texts]
            groups.append(Named(np.searchsorted(values[:-1], self.values[port.name]), names))
        reset = {node for test in (machine.reset or [()])[0] for node in walk(test)}
        ports = (port for port in machine.inputs if port not in worded)
        bits = [
            bit for p in ports for low in range(p.width) if (bit := part(p.word, low)) not in reset
        ]
        steering = [bit for bit in bits if bit.op == "signal" or bit in self.tests]
        others = [bit for bit in bits if bit not in steering]
        together = [steering] if 0 < len(steering) <= JOINT else [[bit] for bit in steering]
        for group in [*together, *([bit] for bit in others[:: 1 + len(others) // BITS])][:BITS]:
            codes = np.sum([self.holds((bit,)) << k for k, bit in enumerate(group)], axis=0)
            spelled = list(enumerate(map(self.notation.spell, group)))
            levels = range(1 << len(group))
            groups.append(
                Named(codes, [" ".join(f"{n}={c >> k & 1}" for k, n in spelled) for c in levels])
            )
        return groups

    def pattern(self, uneven: float = 1.0) -> Pattern | None:
        """A way in which the misses are not noise, with situations as the states and outputs."""
        size, run = len(self.recording), self.run
        inputs = (self.stimuli or [Named(np.zeros(size, np.int64), [""])])[0]
        states = np.maximum(self.situations.codes, 0)
        outputs = tuple(f"that of {name}" for name in self.situations.names or ["no state"])
        links = np.full(size, FOLLOWS, np.int8)
        links[self.recording.starts] = START
        rows = Rows(
            inputs.codes, states, links, np.arange(size), (*inputs.names,), outputs, self.reset
        )
        return find_pattern(
            Misses(rows, states, np.where(run.scored, states, -1), run.misses, uneven)
        )


def _outermost_choices(expr: Expr) -> Iterator[Expr]:
    if expr.op == "choose":
        yield expr
    else:
        yield from (inner for argument in expr.args for inner in _outermost_choices(argument))
