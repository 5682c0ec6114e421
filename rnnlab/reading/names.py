"""Find the columns that an option names: by name, by position from 0, or by pattern."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches

from rnnlab.errors import InputError
from rnnlab.reading.table import Table

MAX_LISTED = 40


def split_names(text: str, names: Sequence[str]) -> list[str]:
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


def fold(name: str) -> str:
    """A name without its letter case, padding and quotes."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).strip("'\"")


def named(item: str, names: Sequence[str]) -> list[int]:
    """The columns called `item`: exactly, or else loosely, or else inside some scope."""
    loose, folded = fold(item), [fold(name) for name in names]
    signal = re.sub(r" ?\[\d+:\d+\]$", "", loose)  # a bus may be typed with its range
    return (
        [i for i, name in enumerate(names) if name == item]
        or [i for i, name in enumerate(folded) if name == loose]
        or [i for i, name in enumerate(names) if item in _scopes(name)]
        or [i for i, name in enumerate(folded) if signal in _scopes(name)]
    )


def matching(item: str, names: Sequence[str]) -> list[int]:
    """The columns that fit the pattern `item`, or that make up the matrix of that name."""

    def fitting(pattern: str, candidates: Sequence[str]) -> list[int]:
        regex = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".") + r"(\[\d+\])?"
        fits = re.compile(regex).fullmatch
        return [i for i, name in enumerate(candidates) if any(map(fits, _scopes(name)))]

    return fitting(item, names) or fitting(fold(item), [fold(name) for name in names])


def find_columns(table: Table, text: str | None, option: str) -> list[int]:
    """The positions of the columns that `option=text` asks for, in the order given."""
    items = split_names(text or "", table.names)
    if not items:
        raise InputError(f"name the {option} with {option}=; {_listing(table, '')}")
    found = [column for item in items for column in _find(table, item, option)]
    check_distinct(table, found, f"{option}={text}")
    return found


def find_column(table: Table, text: str, option: str) -> int:
    first, *others = find_columns(table, text, option)
    if others:
        raise InputError(f"{option}={text} names {len(others) + 1} columns; it takes one")
    return first


def check_distinct(table: Table, columns: Sequence[int], asked: str) -> None:
    for column in columns:
        if columns.count(column) > 1:
            raise InputError(f"column {table.names[column]!r} is named twice in {asked}")


def _find(table: Table, item: str, option: str) -> list[int]:
    if same := named(item, table.names):
        if len(same) == 1 or _are_alike(table, same):
            return same[:1]
        choices = ", ".join(f"{table.names[i]} (position {i})" for i in same[:MAX_LISTED])
        raise InputError(f"{option}={item} is ambiguous in {table.source}: choose from {choices}")
    if item.isdecimal() and int(item) < len(table.names):
        return [int(item)]
    if fits := matching(item, table.names):
        return fits
    raise InputError(f"{option}: no column {item!r}; {_listing(table, item)}")


def _are_alike(table: Table, columns: Sequence[int]) -> bool:
    """A wire seen from several scopes is still one column."""
    first, *others = table.load(columns)
    return all(first.cells.equals(other.cells) for other in others)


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
    return listing
