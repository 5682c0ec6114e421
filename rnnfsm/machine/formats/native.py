"""machine.json, the format that keeps everything."""

import json
from dataclasses import replace
from typing import Any

from rnnfsm.machine.formats.transitions import Transition, assemble, list_transitions
from rnnfsm.machine.mealy import Machine
from rnnlab.errors import InputError

FORMAT = 1
KEYS = ("from", "input", "to", "output", "count")
LISTS = ("input_columns", "output_columns", "states", "inputs", "outputs")


def write_json(machine: Machine) -> str:
    """One line for each key and for each transition."""
    head = {
        "format": FORMAT,
        "initial": None if machine.initial is None else machine.states[machine.initial],
        "dont_care": machine.dont_care,
        **{key: getattr(machine, key) for key in LISTS},
    }
    lines = [f'  "{key}": {json.dumps(value)},' for key, value in head.items()]
    rows = [f"    {json.dumps(dict(zip(KEYS, t, strict=True)))}" for t in list_transitions(machine)]
    return "\n".join(["{", *lines, '  "transitions": [', ",\n".join(rows), "  ]", "}", ""])


def read_json(text: str) -> Machine:
    """Only `transitions` is required, and in it all but `count`. Whole numbers count as text."""
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from None
    if not isinstance(stored, dict) or "transitions" not in stored:
        raise InputError('a machine in JSON needs a list of "transitions"')
    if stored.get("format", FORMAT) != FORMAT:
        raise InputError(f"it has format {stored['format']!r}, and this version reads {FORMAT}")
    names = {key: tuple(_text(name, key) for name in _list(stored, key)) for key in LISTS}
    machine = assemble(
        [_transition(row, index) for index, row in enumerate(_list(stored, "transitions"), 1)],
        lambda first, second: f"transitions {first + 1} and {second + 1}",
        states=names["states"],
        inputs=names["inputs"],
        outputs=names["outputs"],
        initial=None if stored.get("initial") is None else _text(stored["initial"], "initial"),
    )
    return replace(
        machine,
        input_columns=names["input_columns"],
        output_columns=names["output_columns"],
        dont_care=stored.get("dont_care") is True,
    )


def _transition(row: Any, position: int) -> Transition:
    place = f"transition {position}"
    if not isinstance(row, dict):
        raise InputError(f"{place} must be an object with the keys {', '.join(KEYS)}")
    source, letter, target, output = (_text(row.get(k), f'"{k}" in {place}') for k in KEYS[:4])
    count = row.get("count")
    if count is not None and not (type(count) is int and 0 <= count < 2**63):
        raise InputError(f'"count" in {place} must be a whole number, not {count!r}')
    return Transition(source, letter, target, output, count)


def _list(stored: dict[str, Any], key: str) -> list[Any]:
    value = stored.get(key, [])
    if not isinstance(value, list):
        raise InputError(f'"{key}" must be a list')
    return value


def _text(value: Any, place: str) -> str:
    if type(value) not in (str, int):
        raise InputError(f"{place} must be text, not {json.dumps(value)}")
    return str(value)
