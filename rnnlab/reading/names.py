"""Find the columns that an option names: by name, by position from 0, by pattern, or in part."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import lru_cache

from rnnlab.errors import InputError
from rnnlab.reading.table import Column, Table, split_range

MAX_LISTED = 40
_CAST = re.compile(r"\$?((?:un)?signed)\((.+)\)", re.IGNORECASE)


@dataclass(frozen=True)
class Choice:
    """A column, or some of its bits."""

    column: int
    indices: range | None = None  # as the user numbered them, lowest first
    cast: str = ""  # signed or unsigned, if the user said how its bits make a number


def load_choices(table: Table, choices: Sequence[Choice]) -> list[Column]:
    """The chosen columns, cut to the chosen bits."""
    columns = table.load([choice.column for choice in choices])
    return [_cut(column, c.indices) for column, c in zip(columns, choices, strict=True)]


def find_columns(table: Table, text: str | None, option: str) -> list[Choice]:
    """The columns that `option=text` asks for, in the order given."""
    items = _split_names(text or "", table.names)
    if not items:
        raise InputError(f"name the {option} with {option}=; {_listing(table, '')}")
    found = [choice for item in items for choice in _find(table, item, option)]
    check_distinct(table, found, f"{option}={text}")
    return found


def find_column(table: Table, text: str, option: str) -> Choice:
    first, *others = find_columns(table, text, option)
    if others:
        raise InputError(f"{option}={text} names {len(others) + 1} columns; it takes one")
    return first


def check_distinct(table: Table, choices: Sequence[Choice], asked: str) -> None:
    earlier: dict[int, list[range | None]] = {}
    for choice in choices:
        mine = choice.indices
        for other in earlier.setdefault(choice.column, []):
            if not mine or not other or mine[0] in other or mine[-1] in other or other[0] in mine:
                raise InputError(f"column {table.names[choice.column]!r} is named twice in {asked}")
        earlier[choice.column].append(mine)


def count_found(wanted: Sequence[str], cells: Sequence[str]) -> int:
    """How many of the names and patterns in the options `wanted` a row holds."""
    names = [cell for cell in cells if re.search(r"[^\d\s.,+-]", cell)]
    items = [item for text in wanted for item in _split_names(text, names)]
    items = [_CAST.sub(r"\2", item) for item in items]
    return sum(
        any(_named(i, names) or _matching(i, names) for i in (item, split_range(item)[0]))
        for item in items
    )


@lru_cache(maxsize=1 << 16)
def fold(name: str) -> str:
    """A name without its letter case, padding and quotes."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).strip("'\"")


def _split_names(text: str, names: Sequence[str]) -> list[str]:
    """Split a list at its commas, except those inside one of `names`."""
    known = {fold(name) for name in names}
    if text.startswith("[") and text.endswith("]") and fold(text) not in known:
        text = text[1:-1]
    pieces, items = text.split(","), []
    while pieces:
        longest = range(len(pieces), 1, -1)
        count = next((n for n in longest if fold(",".join(pieces[:n])) in known), 1)
        items.append(",".join(pieces[:count]).strip())
        del pieces[:count]
    return [item for item in items if item]


def _find(table: Table, item: str, option: str) -> list[Choice]:
    if same := _named(item, table.names):
        if not all(_are_alike(table, same[0], other) for other in same[1:]):
            choices = ", ".join(f"{table.names[i]} (position {i})" for i in same[:MAX_LISTED])
            raise InputError(
                f"{option}={item} is ambiguous in {table.source}: choose from {choices}"
            )
        return [Choice(same[0])]
    if item.isdecimal() and int(item) < len(table.names):
        return [Choice(int(item))]
    if fits := _matching(item, table.names):
        return [Choice(column) for column in _once_each(table, fits)]
    if cast := _CAST.fullmatch(item):
        return [replace(choice, cast=cast[1].lower()) for choice in _find(table, cast[2], option)]
    bus, indices = split_range(item)
    if indices and _named(bus, table.names):
        return [replace(_find(table, bus, option)[0], indices=indices)]
    if indices and len(indices) > 1 and _matching(bus, table.names):  # a column for each bit
        return [c for index in reversed(indices) for c in _find(table, f"{bus}[{index}]", option)]
    raise InputError(f"{option}: no column {item!r}; {_listing(table, item)}")


def _named(item: str, names: Sequence[str]) -> list[int]:
    """The columns called `item`: exactly, or loosely, or inside some scope, or without a range."""
    if item in names:
        return [i for i, name in enumerate(names) if name == item]
    loose, folded = fold(item), [fold(name) for name in names]
    return (
        [i for i, name in enumerate(folded) if name == loose]
        or [i for i, name in enumerate(names) if item in _scopes(name)]
        or [i for i, name in enumerate(folded) if loose in _scopes(name)]
        or [i for i, name in enumerate(folded) if loose in _scopes(_without_note(name))]
    )


def _without_note(name: str) -> str:
    """`req[1:0]` as `req`, and `level (m)` as `level`; but `u[0]` stays."""
    return re.sub(r" ?(\[(?!\d+\])[^][]*\]|\((?!\d+\))[^()]*\))$", "", name)


def _matching(item: str, names: Sequence[str]) -> list[int]:
    """The columns that fit the pattern `item`, or that make up the matrix of that name."""

    def fitting(pattern: str, candidates: Sequence[str]) -> list[int]:
        regex = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".") + r"(\[\d+\])?"
        fits = re.compile(regex).fullmatch
        return [i for i, name in enumerate(candidates) if any(map(fits, _scopes(name)))]

    return fitting(item, names) or fitting(fold(item), [fold(name) for name in names])


def _once_each(table: Table, columns: Sequence[int]) -> list[int]:
    """Without those that are an earlier one, seen from another scope."""
    kept: dict[int, tuple[str, str]] = {}
    for column in columns:
        leaf = _scopes(table.names[column])[-1]
        scope = table.names[column].removesuffix(leaf)
        if not any(
            (table.wires and table.wires[other] == table.wires[column])
            or (other_leaf == leaf and table.tick and _are_alike(table, other, column))
            for other, (other_scope, other_leaf) in kept.items()
            if other_scope != scope
        ):
            kept[column] = scope, leaf
    return list(kept)


def _are_alike(table: Table, first: int, second: int) -> bool:
    if table.wires and table.wires[first] == table.wires[second]:
        return True
    one, other = table.load([first, second])
    if one.bus is not None and other.bus is not None:
        a, b = one.bus, other.bus
        tables = [(bus.ones.tobytes(), bus.hidden.tobytes(), bus.labels) for bus in (a, b)]
        return tables[0] == tables[1] and one.cells.equals(other.cells)
    return one.cells.equals(other.cells)


def _cut(column: Column, indices: range | None) -> Column:
    """The bits `indices` of a bus, numbered as it was declared, or else from 0 on the right."""
    if indices is None:
        return column
    bus, declared = split_range(column.name)
    if declared is None or len(declared) == 1:
        bus, declared = column.name, column.indices
    if indices == declared:
        return column
    signal = column.signal()
    name = f"{bus}[{indices[-1]}:{indices[0]}]" if len(indices) > 1 else f"{bus}[{indices[0]}]"
    if not signal.width or (declared and signal.labels and max(signal.values) >> len(declared)):
        raise InputError(f"{column.source}: {column.name} holds no bus, so it has no {name}")
    # A number's leading zeros are not written, so it has any width.
    declared = declared or range(max(signal.width, 1024 if signal.labels else 0))
    if indices[0] not in declared or indices[-1] not in declared:
        bits = f"[{declared[-1]}:{declared[0]}]"
        raise InputError(f"{column.source}: {name} is outside the bits {bits} of {bus}")
    return column.holding(signal.select(name, [declared.index(i) for i in indices]))


@lru_cache(maxsize=1 << 16)
def _scopes(name: str) -> list[str]:
    """`top.cpu.clk`, `cpu.clk` and `clk`. A slash inside units, as in `m/s`, opens no scope."""
    plain = re.split(r"[ (\[]", name)[0]
    return [name] + [name[mark.end() :] for mark in re.finditer(r"[./](?!\d)", plain)]


def _listing(table: Table, item: str) -> str:
    names = list(table.names)
    if len(names) > MAX_LISTED:
        leaves = [_scopes(name)[-1] for name in names]
        close = get_close_matches(item, leaves, MAX_LISTED, cutoff=0)
        names = list(dict.fromkeys(close))
    listing = f"{table.source} has {', '.join(names[:MAX_LISTED])}"
    if len(table.names) > MAX_LISTED:
        listing += f" and others, {len(table.names)} in all"
    if "\ufffd" in listing:
        listing += " (it is not UTF-8: save it as UTF-8, or use a position or a pattern)"
    return listing.replace("\n", " ")
