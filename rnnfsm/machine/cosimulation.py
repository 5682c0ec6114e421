"""Run extended machines on made-up inputs: to record one, or to look for a difference."""

from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnnfsm.machine.conversion import assignments, symbol
from rnnfsm.machine.expressions import walk
from rnnfsm.machine.extended import ExtendedMachine, Port
from rnnfsm.machine.replay import replay
from rnnlab.recording import Recording
from rnnlab.signals import Signal, Signals, pack

TRIAL_ROWS = 100_000
BIASES = (0.5, 0.5, 0.1, 0.9, 0.005, 0.995)  # of a line, for a stretch of rows
SHOWN = 6  # stretches of a counterexample


def random_inputs(
    machine: ExtendedMachine, rows: int, random: np.random.Generator
) -> list[list[int]]:
    """For each input, uniformly random values."""
    columns = []
    for port in machine.inputs:
        if port.labels:
            columns.append(
                [port.labels[k][0] for k in random.integers(len(port.labels), size=rows)]
            )
        else:
            words = np.frombuffer(random.bytes(rows * (size := (port.width + 7) // 8)), f"V{size}")
            columns.append(
                [int.from_bytes(word, "little") % (1 << port.width) for word in words.tolist()]
            )
    return columns


def record(
    machine: ExtendedMachine, inputs: list[list[int]], starts: NDArray[np.int64]
) -> tuple[list[list[int]], NDArray[np.int32]]:
    """Each output's values and the control states, with each episode from the machine's start."""
    states, outputs, fresh = [], [], set(starts.tolist())
    for row, values in enumerate(zip(*inputs, strict=True)):
        if row in fresh:
            state, variables = machine.start
        states.append(state)
        _, state, given, variables = machine.step(state, variables, values)[0]
        outputs.append([int(value or 0) for value in given])
    return [list(column) for column in zip(*outputs, strict=True)], np.array(states, np.int32)


def as_recording(
    machine: ExtendedMachine,
    inputs: list[list[int]],
    outputs: list[list[int]],
    starts: NDArray[np.int64],
) -> Recording:
    rows = len(outputs[0])
    given, made = (
        Signals([_signal(port, values) for port, values in zip(ports, columns, strict=True)], rows)
        for ports, columns in ((machine.inputs, inputs), (machine.outputs, outputs))
    )
    return Recording(given, made, starts, np.arange(rows))


def _signal(port: Port, values: list[int]) -> Signal:
    distinct: dict[int, int] = {}
    codes = np.array([distinct.setdefault(value, len(distinct)) for value in values], np.int32)
    if port.labels:
        return Signal.from_texts(port.name, codes, [port.spell(value) for value in distinct])
    ones = pack(list(distinct), port.width)
    return Signal(port.name, codes, port.width, ones, np.zeros_like(ones))


def find_difference(
    machine: ExtendedMachine, reference: ExtendedMachine, reset: bool
) -> tuple[str, tuple[str, ...]] | None:
    """A run of the reference that the machine departs from, in words, and its input symbols.

    Lines keep a bias for stretches of many lengths, and buses often take the values that guards ask
    for, so that counters fill and rare guards hold. Finding nothing proves nothing.
    """
    random, starts = np.random.default_rng(0), np.zeros(1, np.int64)
    inputs = random_inputs(reference, TRIAL_ROWS, random)
    tests = [
        n
        for side in (machine, reference)
        for e in side.expressions()
        for n in walk(e)
        if n.op == "eq"
    ]
    for index, port in enumerate(reference.inputs):
        words = {port.word, machine.inputs[index].word}
        asked: list[Any] = sorted(
            {t.args[1].value for t in tests if t.args[0] in words and t.args[1].op == "constant"}
        )
        if port.width == 1 and not port.labels:
            lengths = (2 ** random.uniform(2, 12, TRIAL_ROWS // 100)).astype(int)
            bias = np.repeat(random.choice(BIASES, len(lengths)), lengths)[:TRIAL_ROWS]
            inputs[index] = (random.random(TRIAL_ROWS) < bias).astype(int).tolist()
        for row in np.flatnonzero(random.random(TRIAL_ROWS) < 0.5 * bool(asked)).tolist():
            inputs[index][row] = asked[random.integers(len(asked))]
    outputs, _ = record(reference, inputs, starts)
    recording = as_recording(reference, inputs, outputs, starts)
    run = replay(machine, recording, reset=reset)
    if not run.misses.any():
        return None
    row, which = np.argwhere(run.wrong)[0].tolist()
    rows = list(zip(*(column[: row + 1] for column in inputs), strict=True))
    said = sequence([assignments(reference.inputs, values) for values in rows])
    wanted = assignments(reference.outputs[which : which + 1], [outputs[which][row]])
    word = tuple(symbol(reference.inputs, values) for values in rows)
    return f"after {said}, the reference gives {wanted}, and the machine does not", word


def sequence(rows: list[str]) -> str:
    """The last few stretches of like rows, such as `go=1; go=0 for 15 rows`."""
    runs = [(text, len(list(run))) for text, run in groupby(rows)]
    shown = [text + f" for {count:,} rows" * (count > 1) for text, count in runs[-SHOWN:]]
    earlier = sum(count for _, count in runs[:-SHOWN])
    return "; ".join([f"{earlier:,} rows"] * bool(earlier) + shown)
