"""An extended finite state machine: control states, guards over named signals, and variables.

On each row the first transition of the state whose guard holds is taken. It names the next state
and assigns some outputs and variables. An active reset then overrides what it assigns itself.
Whatever has an entry in `logic` is assigned by that. A variable that nothing assigns holds.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from rnnfsm.machine.expressions import Expr, evaluator, signal

STATE, NEXT = "$state", "$next"  # the present and the next control state, as `logic` reads them
SPECIFIED = "$specified"  # assigned 0 where a table's output is only the likeliest of several

Values = tuple[int | None, ...]  # None is unknown
Assignments = tuple[tuple[str, Expr], ...]


class Port(NamedTuple):
    """A recorded signal. Unless it is written in bits, `labels` spells each value that occurred."""

    name: str
    width: int
    labels: tuple[tuple[int, str], ...] = ()
    numeric: bool = True  # if not, the values only number the labels

    @property
    def word(self) -> Expr:
        return signal(self.name, self.width)

    def spell(self, value: int) -> str:
        return (
            dict(self.labels).get(value, str(value)) if self.labels else f"{value:0{self.width}b}"
        )


class Variable(NamedTuple):
    """A counter or a register."""

    name: str
    width: int
    initial: int = 0

    @property
    def word(self) -> Expr:
        return signal(self.name, self.width)


class Transition(NamedTuple):
    guard: tuple[Expr, ...]  # all of these hold
    target: int
    assignments: Assignments = ()
    rows: int | None = None  # how often a recording took it


class Outcome(NamedTuple):
    """What one row does."""

    transition: int  # its position in the state's list, or −1 if no guard holds
    target: int
    outputs: Values
    variables: Values


@dataclass(frozen=True, eq=False)
class ExtendedMachine:
    """See the module's docstring."""

    states: tuple[str, ...]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    transitions: tuple[tuple[Transition, ...], ...]  # of each state
    variables: tuple[Variable, ...] = ()
    logic: Mapping[str, Expr] = field(default_factory=dict)  # an output, or a variable's next value
    reset: Transition | None = None
    initial: int | None = None

    @property
    def start(self) -> tuple[int, Values]:
        """The state and the variables at power-up; if those are not known, after a reset."""
        known = self.reset.target if self.initial is None and self.reset else self.initial
        return known or 0, tuple(variable.initial for variable in self.variables)

    @property
    def counters(self) -> list[Variable]:
        """The variables that transitions assign. The others are registers."""
        return [variable for variable in self.variables if variable.name not in self.logic]

    @property
    def names(self) -> list[str]:
        """Of the inputs, the outputs and the variables."""
        return [port.name for port in self.inputs + self.outputs] + [v.name for v in self.variables]

    def expressions(self) -> Iterator[Expr]:
        """Every guard and every right-hand side."""
        for transitions in (*self.transitions, [self.reset] if self.reset else []):
            for transition in transitions:
                yield from (*transition.guard, *dict(transition.assignments).values())
        yield from self.logic.values()

    @cached_property
    def step(self) -> Callable[[int, Values, Values], list[Outcome]]:
        """The function from a state, the variables and the inputs to what happens.

        There is one outcome, unless a guard reads something unknown.
        """
        return lru_cache(1 << 16)(_Stepper(self).step)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "step"}


def short_names(names: Sequence[str]) -> dict[str, str]:
    """Each name without its scopes, unless two would then be alike."""
    short = [name.rpartition(".")[2] or name for name in names]
    return {n: s if short.count(s) == 1 else n for n, s in zip(names, short, strict=True)}


def fresh_name(name: str, taken: set[str]) -> str:
    """`name`, or that with a number, which is then taken."""
    options = (f"{name}_{number}" if number > 1 else name for number in range(1, len(taken) + 2))
    taken.add(name := next(option for option in options if option not in taken))
    return name


class _Stepper:
    def __init__(self, machine: ExtendedMachine) -> None:
        self.read = [v.name for v in machine.variables] + [port.name for port in machine.inputs]
        self.outputs = len(machine.outputs)
        held = {variable.name: variable.word for variable in machine.variables}
        common = dict.fromkeys(port.name for port in machine.outputs) | held | dict(machine.logic)
        compiled = lru_cache(None)(evaluator)

        def prepared(transition: Transition, override: Transition | None) -> Any:
            assigned = (
                common
                | dict(transition.assignments)
                | dict(override.assignments if override else ())
            )
            sides = [expr and compiled(expr) for expr in assigned.values()]
            return [*map(compiled, transition.guard)], (override or transition).target, sides

        self.reset = machine.reset and [*map(compiled, machine.reset.guard)]
        self.rules = [
            [
                [prepared(t, override) for t in (*own, Transition((), state))]
                for state, own in enumerate(machine.transitions)
            ]
            for override in {None: 0, machine.reset: 0}
        ]

    def step(self, state: int, variables: Values, inputs: Values) -> list[Outcome]:
        known = zip(self.read, variables + inputs, strict=True)
        values = {name: value for name, value in known if value is not None}
        values[STATE], outcomes = state, []
        resets = False if self.reset is None else _holds(self.reset, values)
        for reset in (0, 1) if resets is None else (resets,):
            rules = self.rules[reset][state]
            for index, (guard, values[NEXT], sides) in enumerate(rules):
                if (holds := _holds(guard, values)) is not False:
                    results = tuple([_value(side, values) for side in sides])
                    position = index if index + 1 < len(rules) else -1
                    outputs, after = results[: self.outputs], results[self.outputs :]
                    outcomes.append(Outcome(position, values[NEXT], outputs, after))
                if holds:
                    break
        return outcomes


def _holds(guard: Sequence[Any], values: Mapping[str, int]) -> bool | None:
    """None if that turns on something unknown."""
    sure = True
    for test in guard:
        try:
            if not test(values):
                return False
        except KeyError:
            sure = False
    return sure or None


def _value(side: Any, values: Mapping[str, int]) -> int | None:
    try:
        return side and side(values)
    except KeyError:
        return None
