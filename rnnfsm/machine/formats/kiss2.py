"""KISS2, the state tables of logic synthesis: rows of `input state next output`.

A `-` stands for either bit, a `*` for any present state or an unspecified next state.
"""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnnfsm.machine.mealy import UNDEFINED, Machine, numbered, positions
from rnnfsm.machine.transitions import (
    MAX_TRANSITIONS,
    bit_width,
    blank_tables,
    list_transitions,
    number,
)
from rnnlab.errors import InputError

MAX_LISTED_BITS = 16
ANY = "*"
ANY_SPELLINGS = ("*", "-", "ANY")
NO_START = "# initial state unknown"


class _Row(NamedTuple):
    line: int
    cube: str
    source: str
    target: str
    output: str


def fits_kiss2(machine: Machine) -> bool:
    """Whether the inputs are bits of one width, and the outputs too, with none of them data."""
    return bool(bit_width(machine.inputs) and _output_width(machine) and not len(machine.branches))


def write_kiss2(machine: Machine) -> str:
    """One row for each transition. If any state's name is not one word, all are numbered."""
    plain = all(re.fullmatch(r"(?!ANY$)\w+", name, re.ASCII) for name in machine.states)
    names = machine.states if plain else numbered(len(machine.states))
    name = dict(zip(machine.states, names, strict=True))
    rows = [
        f"{t.input} {name[t.source]} {name[t.target]} {t.output}" for t in list_transitions(machine)
    ]
    head = [
        f".i {bit_width(machine.inputs)}",
        f".o {_output_width(machine)}",
        f".p {len(rows)}",
        f".s {len(names)}",
        NO_START if machine.initial is None else f".r {names[machine.initial]}",
    ]
    return "\n".join([*head, *rows, ".e", ""])


def read_kiss2(text: str, *, inputs: Sequence[str] | None = None) -> Machine:
    """Expand the rows over all inputs, or, past `MAX_LISTED_BITS`, over those in `inputs`.

    Rows may overlap where they agree. Without `.r`, the first state named is the initial one.
    """
    header, rows = _parse(text)
    state = number(s for row in rows for s in (row.source, row.target) if s != ANY)
    symbols = _alphabet([row.cube for row in rows], len(state), inputs)
    _refuse_conflicts(rows)
    next_state, output, used = _fill(rows, state, symbols)
    start = header.get(".r", [None if NO_START in text else next(iter(state))])[0]
    if start is not None and start not in state:
        raise InputError(f".r names the state {start!r}, which no row mentions")
    return Machine(
        tuple(state),
        symbols,
        used,
        next_state,
        output,
        initial=None if start is None else state[start],
        input_columns=tuple(header.get(".ilb", ())),
        output_columns=tuple(header.get(".ob", ())),
        dont_care=any("-" in pattern for pattern in used),
    )


def _parse(text: str) -> tuple[dict[str, list[str]], list[_Row]]:
    """The directives with their arguments, and the rows, checked against `.i`, `.o` and `.p`."""
    header: dict[str, list[str]] = {}
    rows = []
    for line, content in enumerate(text.splitlines(), 1):
        match content.partition("#")[0].split():
            case []:
                pass
            case [directive, *_] if directive.lower() in (".e", ".end", ".end_kiss"):
                break
            case [directive, *arguments] if directive.startswith("."):
                if arguments:
                    header[directive.lower()] = arguments
            case words:  # a side with no bits has no field
                no_inputs, no_outputs = (header.get(key) == ["0"] for key in (".i", ".o"))
                words = [""] * no_inputs + words + [""] * no_outputs
                if len(words) != 4 or (words[0] + words[3]).strip("01-"):
                    raise InputError(f"line {line} is not a row such as '0-1 idle busy 10'")
                source, target = (ANY if word in ANY_SPELLINGS else word for word in words[1:3])
                rows.append(_Row(line, words[0], source, target, words[3]))
    if not rows:
        raise InputError("it holds no transitions")
    for directive, sizes in (
        (".i", [len(row.cube) for row in rows]),
        (".o", [len(row.output) for row in rows]),
    ):
        wanted = header.get(directive, [str(sizes[0])])[0]
        for row, size in zip(rows, sizes, strict=True):
            if str(size) != wanted:
                raise InputError(f"line {row.line} has {size} bits where {directive} is {wanted}")
    if (promised := header.get(".p", ["0"])[0]).isdecimal() and int(promised) > len(rows):
        raise InputError(f".p promises {promised} rows but {len(rows)} follow: is it cut short?")
    return header, rows


def _alphabet(cubes: list[str], states: int, recorded: Sequence[str] | None) -> tuple[str, ...]:
    """All inputs if they are few enough; else the rows' own, or the recorded ones."""
    width = len(cubes[0])
    limit = min(MAX_LISTED_BITS, (MAX_TRANSITIONS // max(states, 1)).bit_length() - 1)
    if width <= limit:
        return tuple(map("".join, product("01", repeat=width)))
    if bit_width(cubes):
        return tuple(sorted(set(cubes)))
    if recorded is None:
        raise InputError(
            f"its {width} input bits exceed the limit of {limit}; a wider machine is read only "
            "beside a recording (data= and inputs=), on the inputs that occur there"
        )
    if bit_width(recorded) != width:
        raise InputError(
            f"its inputs have {width} bits and the recorded ones do not; check inputs="
        )
    return tuple(recorded)


def _covered(cube: str, position: dict[str, int], bits: NDArray[np.uint8]) -> NDArray[np.int64]:
    """The positions of the inputs in `cube`; `bits` is (width, inputs)."""
    if cube in position:
        return np.array([position[cube]])
    fixed = [place for place, bit in enumerate(cube) if bit != "-"]
    return np.flatnonzero((bits[fixed] == _characters([cube]).T[fixed]).all(axis=0))


def _fill(
    rows: list[_Row], state: dict[str, int], symbols: tuple[str, ...]
) -> tuple[NDArray[np.int32], NDArray[np.int32], tuple[str, ...]]:
    """The two tables and the outputs. Where rows overlap, each adds the bits that it specifies."""
    next_state, output = blank_tables(len(state), len(symbols))
    position, bits = number(symbols), _characters(symbols).T.copy()
    patterns: list[str] = []
    code: dict[str, int] = {}
    for row in rows:
        source = slice(None) if row.source == ANY else state[row.source]
        cells = source, _covered(row.cube, position, bits)
        if row.target != ANY:
            next_state[cells] = state[row.target]
        earlier = output[cells]
        for old in set(earlier.ravel().tolist()):
            # "-" sorts before both bits.
            new = row.output if old == UNDEFINED else "".join(map(max, patterns[old], row.output))
            if code.setdefault(new, len(patterns)) == len(patterns):
                patterns.append(new)
            output[cells] = np.where(earlier == old, code[new], output[cells])
    defined = next_state != UNDEFINED
    if not defined.any():
        raise InputError("it holds no transitions")
    used = tuple(sorted(patterns[old] for old in np.unique(output[defined])))
    return next_state, np.where(defined, positions(patterns, used)[output], UNDEFINED), used


def _refuse_conflicts(rows: list[_Row]) -> None:
    """Two rows conflict if their states and inputs overlap, and their results cannot both hold."""
    cubes, outputs = _characters([r.cube for r in rows]), _characters([r.output for r in rows])
    sources, targets = np.array([(row.source, row.target) for row in rows]).T
    wild = np.array(["-" in row.cube for row in rows]) | (sources == ANY)
    twins: dict[tuple[str, str], list[int]] = {}
    for index, row in enumerate(rows):
        # A row without wildcards overlaps only its twins, and wild rows, which look for themselves.
        if wild[index]:
            others = np.flatnonzero(
                (sources == row.source) | (sources == ANY) | (row.source == ANY)
            )
        else:
            others = np.array(twins.setdefault((row.source, row.cube), []), int)
            twins[row.source, row.cube].append(index)
        if not len(others):
            continue
        parts = (targets[others] != row.target) & (targets[others] != ANY) & (row.target != ANY)
        clash = ~_opposed(cubes[others], cubes[index])
        clash &= parts | _opposed(outputs[others], outputs[index])
        if clash.any():
            first, second = sorted([row, rows[others[clash.argmax()]]])
            raise InputError(
                f"lines {first.line} and {second.line} conflict: '{' '.join(first[1:])}' and "
                f"'{' '.join(second[1:])}' overlap but differ in next state or output"
            )


def _opposed(patterns: NDArray[np.uint8], pattern: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Which of `patterns` have a 0 where `pattern` has a 1, or the reverse."""
    return np.any(patterns ^ pattern == ord("0") ^ ord("1"), axis=1)


def _characters(texts: Sequence[str]) -> NDArray[np.uint8]:
    return np.frombuffer("".join(texts).encode(), np.uint8).reshape(len(texts), len(texts[0]))


def _output_width(machine: Machine) -> int:
    return bit_width(machine.outputs, "01-" if machine.dont_care else "01")
