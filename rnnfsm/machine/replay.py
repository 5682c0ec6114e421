"""Run an extended machine beside a recording. No row's result uses a later row.

The machine's configuration is not known at first, so a few hypotheses run side by side: a state,
and variables that stay unknown until something assigns them or an output shows them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnnfsm.machine.extended import ExtendedMachine, Outcome, Port, Values
from rnnlab.errors import InputError
from rnnlab.recording import Recording
from rnnlab.signals import Signal, Signals

SLIP = 3  # missed rows that weigh as much as being put back in step once
START_UP = 200  # rows, and at most a hundredth of an episode

Hypotheses = dict[tuple[int, Values], tuple[int, int]]  # each with its cost and its slips


@dataclass(frozen=True, eq=False)
class Replay:
    states: NDArray[np.int32]  # (rows,): the state before each input, or −1 while in doubt
    transitions: NDArray[np.int32]  # (rows,): the position in that state's list, or −1
    variables: list[Values]  # before each input
    wrong: NDArray[np.bool_]  # (rows, outputs)
    scored: NDArray[np.bool_]  # (rows,): some output was both recorded and predicted
    slips: NDArray[np.int64]  # the rows on which the machine was put back in step

    @property
    def misses(self) -> NDArray[np.bool_]:
        return np.asarray(self.wrong.any(axis=1))

    def variable_columns(self) -> list[NDArray[Any]]:
        """Each variable's values, with −1 where it is not known."""
        columns = [
            [-1 if v is None else v for v in column] for column in zip(*self.variables, strict=True)
        ]
        return [
            np.array(column, object if max(column) >> 62 > 0 else np.int64) for column in columns
        ]

    @property
    def flip(self) -> float:
        return float(self.misses.sum() / max(self.scored.sum(), 1))


def replay(
    machine: ExtendedMachine, recording: Recording, *, reset: bool = False, resync: bool = False
) -> Replay:
    """Follow the recording.

    Args:
        machine: Its ports are the recording's signals, in order.
        recording: The rows.
        reset: Whether each episode begins at the machine's start. If not, its first rows find the
            configuration, and their misses are not counted.
        resync: Whether to put the machine back in step where that saves more than `SLIP` misses.
            If not, it runs freely, as its Verilog does.
    """
    follower, size = _Follower(machine), len(recording)
    starts, settled = set(recording.starts.tolist()), past_start_up(recording.starts, size, reset)
    inputs = _rows(recording.inputs, machine.inputs, hide_buses=False)
    outputs = _rows(recording.outputs, machine.outputs, hide_buses=True)
    states, transitions, variables, slips = [], [], [], []
    wrong, scored = np.zeros((size, len(machine.outputs)), bool), np.zeros(size, bool)
    for row, (given, made, counted) in enumerate(
        zip(inputs, outputs, settled.tolist(), strict=True)
    ):
        if row in starts:
            follower.begin([machine.start] if reset else follower.anywhere)
        leaders, missed, slipped = follower.advance(given, made, resync or not counted)
        state, values, outcome = leaders[0]
        if len(leaders) > 1:
            counted &= missed or all(other.outputs == outcome.outputs for *_, other in leaders)
            state = state if all(other == state for other, *_ in leaders) else -1
            values, outcome = follower.blank, outcome._replace(transition=-1)
        states.append(state)
        transitions.append(outcome.transition)
        variables.append(values)
        if counted and (outcome.outputs != made or None in made):
            pairs = [
                (p, y) if None not in (p, y) else None
                for p, y in zip(outcome.outputs, made, strict=True)
            ]
            wrong[row], counted = [bool(pair and pair[0] != pair[1]) for pair in pairs], any(pairs)
        scored[row] = counted
        if slipped and settled[row]:
            slips.append(row)
    columns = (np.array(column, np.int32) for column in (states, transitions))
    return Replay(next(columns), next(columns), variables, wrong, scored, np.array(slips, np.int64))


def past_start_up(starts: NDArray[np.int64], rows: int, reset: bool) -> NDArray[np.bool_]:
    """(rows,): past the first rows of an episode, in which a device may be in states that never
    recur. With `reset` there are none such."""
    lengths = np.diff(starts, append=rows)
    start_up = np.minimum(lengths // 100, START_UP) * (not reset)
    return np.arange(rows) >= np.repeat(starts + start_up, lengths)


class _Follower:
    """The hypotheses, each with its misses beyond the best one's, and its slips."""

    def __init__(self, machine: ExtendedMachine) -> None:
        self.step, self.shown = machine.step, _shown(machine)
        self.blank: Values = (None,) * len(machine.variables)
        self.anywhere = [(state, self.blank) for state in range(len(machine.states))]

    def begin(self, configurations: Sequence[tuple[int, Values]]) -> None:
        self.hypotheses: Hypotheses = dict.fromkeys(configurations, (0, 0))
        self.slips = 0

    def advance(
        self, inputs: Values, outputs: Values, resync: bool
    ) -> tuple[list[tuple[int, Values, Outcome]], bool, bool]:
        """Take one row.

        Returns:
            The state, variables and outcome of each hypothesis that led before the row; whether all
            of those missed it; and whether the lead has passed to one that slipped.
        """
        following: Hypotheses = {}
        leaders = []
        for (state, values), (cost, slips) in self.hypotheses.items():
            seen = _adopt(values, outputs, self.shown) if None in values else values
            for outcome in self.step(state, seen, inputs):
                key = outcome.target, outcome.variables
                entry = cost + _differs(outcome.outputs, outputs), slips
                following[key] = min(entry, following.get(key, entry))
                if not cost:
                    leaders.append((state, values, outcome))
        least, slips = min(following.values())
        if least or len(following) > 1:
            margin = least + SLIP * resync
            following = {
                k: (cost - least, n) for k, (cost, n) in following.items() if cost <= margin
            }
        if least and resync:
            following = dict.fromkeys(self.anywhere, (SLIP - 1, slips + 1)) | following
        slipped, self.slips, self.hypotheses = slips > self.slips, max(slips, self.slips), following
        return leaders, least > 0, slipped


def _differs(predicted: Values, recorded: Values) -> bool:
    return predicted != recorded and any(
        p != y and p is not None and y is not None for p, y in zip(predicted, recorded, strict=True)
    )


def _shown(machine: ExtendedMachine) -> dict[int, int]:
    """For each variable that an output shows as it is, that output's position."""
    names, shown = [variable.name for variable in machine.variables], {}
    for index, port in enumerate(machine.outputs):
        if expr := machine.logic.get(port.name):
            sides = expr.args[1:] if expr.op == "choose" else [expr]
            words = [side for side in sides if side.op != "constant"]
            if len(words) == 1 and words[0].op == "signal" and words[0].value in names:
                shown[names.index(words[0].value)] = index
    return shown


def _adopt(values: Values, outputs: Values, shown: dict[int, int]) -> Values:
    return tuple(outputs[shown[k]] if v is None and k in shown else v for k, v in enumerate(values))


def _rows(signals: Signals, ports: tuple[Port, ...], *, hide_buses: bool) -> Any:
    """Each row's values. Unless it is hidden, a bus's unknown bits count as 0: it is not valid."""
    if len(signals.signals) != len(ports):
        names = ", ".join(port.name for port in ports)
        raise InputError(f"the machine has the signals {names}: name as many, in that order")
    columns = []
    for signal, port in zip(signals.signals, ports, strict=True):
        values, known = port_values(signal, port)
        column = values.astype(object)
        if hide_buses or port.width == 1 or not port.numeric:
            column[~known] = None
        columns.append(column.tolist())
    return zip(*columns, strict=True) if columns else [()] * signals.length


def ports_of(recording: Recording) -> tuple[tuple[Port, ...], tuple[Port, ...]]:
    """The ports that take a recording's inputs and outputs. Nameless signals are numbered."""

    def side(signals: tuple[Signal, ...], stem: str) -> tuple[Port, ...]:
        names = [stem] if len(signals) == 1 else [f"{stem}{k}" for k in range(len(signals))]
        return tuple(_port(own, own.name or name) for own, name in zip(signals, names, strict=True))

    return side(recording.inputs.signals, "in"), side(recording.outputs.signals, "out")


def _port(signal: Signal, name: str) -> Port:
    if signal.labels is None:
        return Port(name, signal.width)
    own = Signal(
        name,
        np.arange(len(signal.labels), dtype=np.int32),
        signal.width,
        signal.ones,
        signal.hidden,
    )
    labels = tuple(zip(own.values.tolist(), signal.labels, strict=True))
    return Port(
        name, signal.width or max(1, (len(labels) - 1).bit_length()), labels, bool(signal.width)
    )


def port_values(signal: Signal, port: Port) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """(rows,): a signal's values as the port numbers them, and where they are known.

    Raises:
        InputError: If the port cannot take the signal.
    """
    if not port.numeric:
        numbers = {text: value for value, text in port.labels}
        texts = [signal.spell(code) for code in range(len(signal.ones))]
        strangers = {text: len(numbers) + k for k, text in enumerate(texts)}
        return np.array([*(numbers.get(t, strangers[t]) for t in texts), 0])[
            signal.codes
        ], signal.known
    fits = signal.width <= port.width if port.labels else signal.width == port.width
    if not (signal.width and fits):
        has = f"{signal.width} bits" if signal.width else "words that are no numbers"
        raise InputError(
            f"{signal.name or 'a signal'} has {has}, but {port.name} has {port.width} bits"
        )
    return signal.values, signal.known
