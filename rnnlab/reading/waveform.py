"""VCD and FST dumps."""

import mmap
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pywellen

from rnnlab.errors import InputError
from rnnlab.reading.changes import Changes, ChangeTable, merged_times
from rnnlab.reading.table import split_range
from rnnlab.signals import Signal, pack
from rnnlab.symbols import UNKNOWN

# VHDL's weak levels h and l count as 1 and 0.
_ONES = str.maketrans("hlxzuw-", "1000000")
_HIDDEN = str.maketrans("1hlxzuw-", "00011111")
_DECLARATION = re.compile(rb"\$(scope|upscope|var|enddefinitions)\s(.*?)\s*\$end(?!\S)", re.DOTALL)
_REMEDIES = {
    "expected a real": "a variable that holds names, as MyHDL's enums do, is declared as a number:"
    " change its `$var real` to `$var string`",
    "parse an integer": "times must be whole numbers, so dump with a finer $timescale",
}


class WaveformTable(ChangeTable):
    """A bus that was dumped bit by bit is one column."""

    def __init__(self, source: Path) -> None:
        super().__init__()
        self.source = source
        with _guarded(source):
            waveform = pywellen.Waveform(str(source), multi_threaded=False)
            variables, scale = list(waveform.all_vars()), waveform.timescale
        self.tick = (scale.factor, str(scale.unit)) if scale else (1, "")
        declared = _declared_indices(source) if source.suffix.lower() == ".vcd" else {}
        buses: dict[tuple[str, int], dict[range, Any]] = defaultdict(dict)
        for position, variable in enumerate(variables):
            name, width = variable.full_name.replace(".[", "["), variable.bitwidth or 0
            indices = _take_indices(declared.get(name, []), width)
            overlaps = any({*indices} & {*other} for other in buses.get((name, -1), ()))
            buses[name, position if overlaps or not width else -1][indices] = variable
        self.names, self._parts = [name for name, _ in buses], list(buses.values())
        self.wires = [tuple(str(v.signal_id) for v in parts.values()) for parts in self._parts]

    def possible_lines(self, columns: Sequence[int]) -> list[int]:
        return [i for i in columns if [len(indices) for indices in self._parts[i]] == [1]]

    def read(self, columns: Sequence[int]) -> list[Changes]:
        with _guarded(self.source):
            return [self._read_bus(self.names[i], self._parts[i]) for i in columns]

    def _read_bus(self, name: str, parts: dict[range, Any]) -> Changes:
        if any(str(variable.var_type) == "Event" for variable in parts.values()):
            raise InputError(
                f"{self.source}: {name} is an event, which has no level; dump a wire that it sets"
            )
        pieces = [_read_changes(name, variable, indices) for indices, variable in parts.items()]
        if len(pieces) == 1:
            return pieces[0]
        times, low = merged_times(pieces), min(map(min, parts))
        bus = range(low, max(map(max, parts)) + 1)
        bits = np.full((len(times), len(bus)), -1, np.int8)
        for indices, piece in zip(parts, pieces, strict=True):
            bits[:, np.subtract(indices, low)] = piece.at(times).bits()
        return Changes(times, Signal.from_bits(name, np.arange(len(times)), bits), bus)


def _read_changes(name: str, variable: Any, indices: range) -> Changes:
    seen: dict[Any, int] = {}
    pairs = ((time, seen.setdefault(value, len(seen))) for time, value in variable.signal)
    changes = np.fromiter(pairs, [("time", np.int64), ("code", np.int32)], len(variable.signal))
    times, codes, width = changes["time"].copy(), changes["code"], len(indices)
    if not width:  # reals and strings; a real is NaN while dumping is off
        texts = ["" if value != value else str(value) for value in seen]
        return Changes(times, Signal.from_texts(name, codes, texts))
    values: dict[tuple[int, int], int] = {}
    same = [
        UNKNOWN if hidden.bit_count() == width else values.setdefault((ones, hidden), len(values))
        for ones, hidden in map(_ones_and_hidden, seen)
    ]
    ones, hidden = (pack([value[half] for value in values], width) for half in (0, 1))
    signal = Signal(name, np.array(same, np.int32)[codes], width, ones, hidden)
    return Changes(times, signal, indices)


def _ones_and_hidden(value: int | str) -> tuple[int, int]:
    if isinstance(value, int):
        return value, 0
    return int(value.translate(_ONES), 2), int(value.translate(_HIDDEN), 2)


def _declared_indices(source: Path) -> dict[str, list[range]]:
    """The ranges, such as `[15:8]`, that each name is declared with. The parser drops them."""
    declared, scopes = defaultdict(list), []
    with source.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        header = text[: max(text.find(b"$enddefinitions"), 0)]
    for keyword, content in _DECLARATION.findall(header):
        words = content.decode(errors="replace").split()
        if keyword == b"scope":
            scopes.append(" ".join(words[1:]))
        elif keyword == b"upscope":
            del scopes[-1:]
        else:
            name, indices = split_range(" ".join(words[3:]))
            if indices and str(len(indices)) == words[1]:
                declared[".".join(filter(None, [*scopes, name.replace(" [", "[")]))].append(indices)
    return declared


def _take_indices(declared: list[range], width: int) -> range:
    """The next variable's indices. The parser has joined declarations of neighbouring bits."""
    if not declared or len(declared[0]) == width:
        return declared.pop(0) if declared else range(width)
    joined: list[int] = []
    while declared and len(joined) < width:
        joined += declared.pop(0)
    return range(min(joined, default=0), min(joined, default=0) + width)


@contextmanager
def _guarded(source: Path) -> Iterator[None]:
    """Turn the parser's failures into one line.

    It panics on some damaged files, printing a backtrace, and on others prints a warning and
    skips data. Both go straight to the file descriptors, so they are caught there.
    """
    with TemporaryFile() as printed:
        saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in saved:
                os.dup2(printed.fileno(), descriptor)
            yield
        except BaseException as error:
            if not isinstance(error, RuntimeError) and type(error).__name__ != "PanicException":
                raise
            reason = " ".join(str(error).split())[:200]
            reason += "".join(f"; {fix}" for sign, fix in _REMEDIES.items() if sign in reason)
            raise InputError(f"{source} is not a valid waveform dump: {reason}") from None
        finally:
            for descriptor, original in saved.items():
                os.dup2(original, descriptor)
                os.close(original)
        printed.seek(0)
        if b"time decreased" in (warning := printed.readline()):
            reason = warning.decode().removeprefix("WARN: ").partition(".")[0]
            raise InputError(f"{source} is not a valid waveform dump: {reason}")
