"""The operations on words that may have made an output's values.

They are: hold, load, step, shift, rotate, add, a bitwise function of three words, and reading a
hidden register. A greedy set cover keeps the few that between them fit most rows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnnfsm.machine.expressions import FALSE, TRUE, Expr, binary, constant, invert, join, part, walk
from rnnfsm.rtl.trees import Rows
from rnnfsm.rtl.waves import Waves, countdown, held, history

SAMPLE = 128  # rows on which operations are sought
MAX_OPERATIONS = 20
MAX_OPERANDS = 10  # of shifts and bitwise functions
NARROW = 4  # bits; a narrower word equals anything on many rows by chance
HISTORY = 16  # bits of a hidden shift register that a line may be picked from
COUNTDOWN = 32  # bits of a word that a timer may be loaded with


@dataclass(frozen=True, eq=False)
class Context:
    """What an output may depend on."""

    waves: Waves
    usable: NDArray[np.bool_]  # (rows,): the inputs and the control state are known
    words: list[Expr]  # inputs, and outputs that are registers
    control: list[Expr]  # the state, if there are several
    counters: list[Expr]
    events: list[Expr]  # on which a hidden register may load or shift

    @property
    def lines(self) -> list[Expr]:
        return [word for word in self.words if word.width == 1]


@dataclass(frozen=True, eq=False)
class Lane:
    """Some bits of an output: on the same row or, if it is a register, on the next."""

    context: Context
    output: Expr
    registered: bool
    low: int
    width: int

    @property
    def own(self) -> list[Expr]:
        """Its present value, if its next may depend on that."""
        return [part(self.output, self.low, self.width)] * self.registered

    def target(self, rows: Rows) -> NDArray[Any]:
        bits = part(self.output, self.low, self.width)
        return self.context.waves.evaluate(bits, rows + self.registered)


def sample(rows: Rows, size: int, random: np.random.Generator) -> Rows:
    return np.sort(random.choice(rows, size, replace=False)) if len(rows) > size else rows


def commonest(values: NDArray[Any]) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def find_operations(lane: Lane, rows: Rows, random: np.random.Generator) -> list[Expr]:
    """A few operations that between them fit most of the rows, the smallest first."""
    base, stored = _operands(lane)
    simple = [*base, *stored, *map(invert, base)]
    if lane.width > 1:
        simple += _shifts(base, [FALSE, TRUE, *lane.context.lines[:16]])
        simple += [binary("add", *pair) for pair in combinations(base, 2)]
        simple += [binary("sub", *pair) for pair in permutations(base, 2)]
    select = _likeliest if lane.width < NARROW else _cover
    chosen = select(lane, base, sorted(simple, key=_size), rows, random)
    return sorted(dict.fromkeys([*lane.own, *chosen]), key=_size)


def _likeliest(
    lane: Lane, base: list[Expr], simple: list[Expr], rows: Rows, random: np.random.Generator
) -> list[Expr]:
    """For a narrow word: the plain operations, and those that fit most rows. A tree must choose."""
    rows, hits = sample(rows, 32 * SAMPLE, random), dict[bytes, tuple[int, int, Expr]]()
    target = lane.target(rows)
    for op, values in zip(simple, lane.context.waves.evaluate_all(simple, rows), strict=True):
        hits.setdefault(values.tobytes(), (-int(np.sum(values == target)), len(hits), op))
    best = [op for *_, op in sorted(hits.values())[: 2 * MAX_OPERATIONS]]
    steps = [binary(op, word, 1) for word in lane.own for op in ("add", "sub")]
    constants = [constant(value, lane.width) for value in range(1 << lane.width)]
    return [*constants, *base[:MAX_OPERATIONS], *steps, *best]


def _cover(
    lane: Lane, base: list[Expr], simple: list[Expr], rows: Rows, random: np.random.Generator
) -> list[Expr]:
    """Again and again, the operation that fits most of the rows left, until that is chance."""
    waves, chosen = lane.context.waves, list[Expr]()
    movable = [*base, *_shifts(lane.own, [FALSE], rotate=False)]
    operands = list(dict.fromkeys([*movable[: MAX_OPERANDS - 2], *movable[-2:]]))
    while len(rows) and len(chosen) < MAX_OPERATIONS:
        target = lane.target(few := sample(rows, SAMPLE, random))
        offsets = _offsets(movable, waves.evaluate_all(movable, few), target)
        candidates = [constant(commonest(target), lane.width), *simple, *offsets]
        hits = [int(np.sum(values == target)) for values in waves.evaluate_all(candidates, few)]
        best, most = candidates[np.argmax(hits)], max(hits)
        if operands and lane.width >= 8 and most < len(few) / 5:
            rival, count = _bitwise(operands, waves.evaluate_all(operands, few), target)
            best, most = (rival, count) if count > 1.5 * most else (best, most)
        chance = len(few) / 2 ** min(lane.width, 30)
        if chosen and most < min(len(few), 2 + chance + 4 * math.sqrt(chance)):
            break
        chosen.append(best)
        rows = rows[waves.evaluate(best, rows) != lane.target(rows)]
    return chosen


def _operands(lane: Lane) -> tuple[list[Expr], list[Expr]]:
    """Words of the lane's width: those of this row and the last, and those of hidden registers."""
    context, width = lane.context, lane.width
    words = [w for w in context.words if w != lane.output and w.value not in context.waves.words]

    def cuts(word: Expr) -> list[Expr]:
        if word.width < width:
            return [join(constant(0, width - word.width), word)] * (word.width > 1)
        if word.width == lane.output.width:
            return [part(word, lane.low, width)]
        places = {*range(0, min(word.width, 32 * width) - width + 1, width), word.width - width}
        return [part(word, place, width) for place in sorted(places)]

    base = [*lane.own, *(cut for word in (*words, *map(held, words)) for cut in cuts(word))]
    stored = [cut for word in words for event in context.events for cut in cuts(held(word, event))]
    for word in (word for word in words if width == 1 < word.width <= COUNTDOWN):
        stored += [binary("eq", countdown(word, event), 0) for event in context.events]
    depth = HISTORY if width == 1 else width + 2
    for line in context.lines[:8] if width <= 64 else ():
        for event in (TRUE, *context.events):
            for newest_first in (False, True)[: 1 + (width > 1)]:
                register = history(line, event, depth, newest_first)
                stored += [part(register, place, width) for place in range(depth - width + 1)]
    return base[: 4 * MAX_OPERANDS], stored + base[4 * MAX_OPERANDS :]


def _size(expr: Expr) -> int:
    """Of operations that fit alike, the smallest is taken: a constant before any word."""
    return 0 if expr.op == "constant" else sum(1 for _ in walk(expr))


def _shifts(words: Sequence[Expr], fills: Sequence[Expr], rotate: bool = True) -> Iterator[Expr]:
    """Each word moved one place up or down, with each fill bit, or either of its own ends."""
    for word in (word for word in words[:MAX_OPERANDS] if word.width > 1 and word.op != "join"):
        last = word.width - 1
        for fill in (*fills, *[part(word, 0), part(word, last)] * rotate):
            yield from (join(part(word, 0, last), fill), join(fill, part(word, 1, last)))


def _offsets(words: Sequence[Expr], values: Sequence[Any], target: NDArray[Any]) -> Iterator[Expr]:
    """Each word plus, minus, or exclusive-or the constant that most often gives the target."""
    for word, value in zip(words, values, strict=True):
        size = 1 << word.width
        step = commonest((target - value) % size)
        yield binary("add", word, step) if 2 * step < size else binary("sub", word, size - step)
        yield binary("xor", word, commonest(target ^ value))


def _bitwise(
    words: Sequence[Expr], values: Sequence[Any], target: NDArray[Any]
) -> tuple[Expr, int]:
    """The function of three words, alike on every bit, that fits most rows, and how many."""
    formulas, mask = _formulas(), (1 << words[0].width) - 1
    tables = np.array(list(formulas))[:, None]
    best, most = (words[0], 0), (0, 0)
    for three in combinations([*range(len(words)), *[0] * (3 - len(words))], 3):
        a, b, c = ((values[k] ^ mask, values[k]) for k in three)
        terms = [a[m & 1] & b[m >> 1 & 1] & c[m >> 2] for m in range(8)]
        ones, zeros = (
            sum(((term & wanted) != 0).astype(int) << m for m, term in enumerate(terms))
            for wanted in (target, target ^ mask)
        )
        hits = ((ones & ~tables == 0) & (zeros & tables == 0)).sum(axis=1)
        if (score := (int(hits.max()), -int(hits.argmax()))) > most:
            formula = formulas[int(tables[hits.argmax(), 0])]
            best, most = (_filled(formula, [words[k] for k in three]), score[0]), score
    return best


@cache
def _formulas() -> dict[int, Any]:
    """A short formula for each truth table of three variables, the shortest first."""
    found: dict[int, Any] = {0xAA: 0, 0xCC: 1, 0xF0: 2}
    levels = [list(found)]
    while len(found) < 256:
        made: dict[int, Any] = {table ^ 0xFF: ("not", found[table]) for table in levels[-1]}
        for left, right in zip(levels, reversed(levels), strict=True):
            for a, b in ((a, b) for a in left for b in right):
                for op, table in (("and", a & b), ("or", a | b), ("xor", a ^ b)):
                    made.setdefault(table, (op, found[a], found[b]))
        levels.append([table for table in made if table not in found])
        found |= {table: made[table] for table in levels[-1]}
    return found


def _filled(formula: Any, words: Sequence[Expr]) -> Expr:
    if isinstance(formula, int):
        return words[formula]
    op, *sides = formula
    first, *rest = (_filled(side, words) for side in sides)
    return binary(op, first, *rest) if rest else invert(first)
