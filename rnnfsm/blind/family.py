"""Many machines of one size as two arrays, and the ways to list them."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from rnnfsm.machine.mealy import Machine, numbered

Table = NDArray[np.int8]


@dataclass(frozen=True, eq=False)
class Family:
    """Complete machines with the inputs 0 and 1. Both tables are `(machines, states, 2)`."""

    next_state: Table
    output: Table

    def __len__(self) -> int:
        return len(self.next_state)

    def __getitem__(self, chosen: NDArray[np.integer | np.bool_] | slice) -> "Family":
        return Family(self.next_state[chosen], self.output[chosen])

    @property
    def states(self) -> int:
        return self.next_state.shape[1]

    def machine(self, index: int, alphabet: tuple[str, ...]) -> Machine:
        tables = self.next_state[index].astype(np.int32), self.output[index].astype(np.int32)
        return Machine(numbered(self.states), ("0", "1"), alphabet, *tables)

    def distinct(self) -> "Family":
        """The first of each behaviour, among the minimal and strongly connected machines."""
        family = self[strongly_connected(self.next_state)]
        hashes = np.sort(family._behaviours(), axis=1)
        minimal = np.flatnonzero((hashes[:, 1:] != hashes[:, :-1]).all(axis=1))
        return family[np.sort(minimal[np.unique(hashes[minimal, 0], return_index=True)[1]])]

    def altered(self, symbols: int) -> "Family":
        """Every machine that differs from one of these in one arrow at most."""
        arrows = list(product(range(self.states), range(2), range(self.states), range(symbols)))
        state, symbol, target, output = np.tile(arrows, (len(self), 1)).T
        family = self[np.repeat(np.arange(len(self)), len(arrows))]
        family.next_state[np.arange(len(family)), state, symbol] = target
        family.output[np.arange(len(family)), state, symbol] = output
        return family

    def grown(self, symbols: int) -> "Family":
        """Every way to lead one arrow to a copy of its target, and then change one arrow."""
        arrows = list(product(range(self.states), range(2)))
        state, symbol = np.tile(arrows, (len(self), 1)).T
        family = self[np.repeat(np.arange(len(self)), len(arrows))]
        each = np.arange(len(family))
        target = family.next_state[each, state, symbol]
        next_state, output = (
            np.concatenate([table, table[each, target, None]], axis=1)
            for table in (family.next_state, family.output)
        )
        next_state[each, state, symbol] = self.states
        return Family(next_state, output).altered(symbols)

    def _behaviours(self) -> NDArray[np.uint64]:
        """`(machines, states)`: a hash of each state's outputs on all words that could matter."""
        own = (1 + self.output.astype(np.uint64) @ np.array([1, 256], np.uint64)).ravel()
        zero, one = _flat_targets(self.next_state)
        hashes = own
        for _ in range(2 * self.states):
            hashes = (own + 3 * hashes[zero]) * np.uint64(0x9E3779B97F4A7C15) + hashes[one]
            hashes = (hashes ^ (hashes >> 29)) * np.uint64(0xBF58476D1CE4E5B9)
        return hashes.reshape(-1, self.states)


def output_tables(states: int, symbols: int) -> Table:
    """Every way to write an output on each arrow, `(symbols ** (2 states), states, 2)`."""
    return (
        np.indices([symbols] * 2 * states, np.int8).reshape(2 * states, -1).T.reshape(-1, states, 2)
    )


@cache
def graphs(states: int) -> Table:
    """Every strongly connected `next_state` table, once for all its renumberings.

    Tables are built arrow by arrow, numbered breadth first from state 0. Of the tables that the
    other roots would give, the least is kept.
    """
    tables = np.zeros((1, 0), np.int8)
    for arrow in range(2 * states):
        reached = tables.max(axis=1, initial=0)[:, None]
        table, target = np.nonzero((np.arange(states) <= reached + 1) & (arrow // 2 <= reached))
        tables = np.column_stack([tables[table], target.astype(np.int8)])
    next_state = tables.reshape(-1, states, 2)
    next_state = next_state[strongly_connected(next_state)]
    for root in range(1, states):
        next_state = next_state[_code(next_state, 0) <= _code(next_state, root)]
    return next_state


def strongly_connected(next_state: Table) -> NDArray[np.bool_]:
    """For each table, whether every state leads to every other."""
    count, states, _ = next_state.shape
    zero, one = _flat_targets(next_state)
    reach = np.tile(1 << np.arange(states), count)  # a set of states, as bits
    for _ in range(states - 1):
        reach = reach | reach[zero] | reach[one]
    return (reach.reshape(count, states) == (1 << states) - 1).all(axis=1)


def _flat_targets(next_state: Table) -> NDArray[np.int64]:
    """`(2, machines × states)`: where each input leads, with all machines' states in one row."""
    count, states, _ = next_state.shape
    return (next_state + states * np.arange(count)[:, None, None]).reshape(-1, 2).T.copy()


def _code(next_state: Table, root: int) -> NDArray[np.int64]:
    """Each table as one number, after numbering its states breadth first from `root`."""
    count, states, _ = next_state.shape
    each = np.arange(count)
    number = np.full((count, states), -1)
    order = np.zeros((count, states), np.int64)
    number[:, root], order[:, 0] = 0, root
    seen, code = np.ones(count, np.int64), np.zeros(count, np.int64)
    for position, symbol in product(range(states), range(2)):
        target = next_state[each, order[:, position], symbol]
        fresh = np.flatnonzero(number[each, target] < 0)
        number[fresh, target[fresh]], order[fresh, seen[fresh]] = seen[fresh], target[fresh]
        seen[fresh] += 1
        code = code * states + number[each, target]
    return code
