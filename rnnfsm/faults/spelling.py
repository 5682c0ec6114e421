"""Refuse a recording whose symbols are plainly not spelled as the machine's."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from rnnfsm.machine.mealy import UNDEFINED, Machine, positions
from rnnfsm.machine.transitions import bit_width
from rnnlab.errors import InputError
from rnnlab.symbols import Symbols


def check_spelling(side: Literal["input", "output"], recorded: Symbols, machine: Machine) -> None:
    """Wrong columns or lost leading zeros would otherwise pass for a faulty device."""
    columns = machine.input_columns if side == "input" else machine.output_columns
    if recorded.columns != columns and sorted(recorded.columns) == sorted(columns):
        raise InputError(
            f"the machine has its columns in another order: {side}s={','.join(columns)}"
        )
    if side == "input":
        ours, shared = machine.inputs, positions(recorded.alphabet, machine.inputs) != UNDEFINED
    else:
        ours, shared = machine.outputs, machine.allows(recorded.alphabet).any(axis=0)
    foreign = [recorded.alphabet[code] for code in np.flatnonzero(~shared)]
    width = bit_width(ours, "01-" if machine.dont_care else "01")
    if not foreign:
        return
    both = f"the recording has the {side}s {_few(foreign)}, where the machine has {_few(ours)}"
    padded = any(len(text) > 1 and text[0] == "0" for text in recorded.alphabet)
    if shared.any() and not padded and all(0 < bit_width([text]) < width for text in foreign):
        raise InputError(f"{both}: did a spreadsheet drop the leading zeros?")
    if not shared.any() and not (width and bit_width(foreign) == width):
        raise InputError(f"{both}: check {side}s=")


def _few(symbols: Sequence[str]) -> str:
    return ", ".join(map(repr, symbols[:4])) + ", ..." * (len(symbols) > 4)
