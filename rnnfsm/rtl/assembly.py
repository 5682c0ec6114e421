"""From a control model and the outputs' logic to an extended machine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rnnfsm.machine.expressions import (
    Expr,
    binary,
    choose,
    constant,
    invert,
    rewrite,
    walk,
)
from rnnfsm.machine.extended import (
    Assignments,
    ExtendedMachine,
    Port,
    Transition,
    Variable,
)
from rnnfsm.machine.guards import satisfiable, simplify
from rnnfsm.machine.mealy import numbered
from rnnfsm.machine.replay import replay
from rnnfsm.rtl.control import Control
from rnnfsm.rtl.counters import KINDS, Counter
from rnnfsm.rtl.datapath import Logic
from rnnfsm.rtl.registers import with_datapath
from rnnfsm.rtl.subject import Subject
from rnnfsm.rtl.trees import Rows, Test, Tree
from rnnfsm.rtl.waves import Columns, tabulate

EARLY_ROWS = 500


def in_order(model: Control) -> Rows:
    """The labels, numbered breadth first from the reset's state.

    With no reset, the first is the state at rest: of those with the lowest outputs, the one that
    most states lead to, and then the one that is entered most.
    """
    entries = np.bincount(model.labels[model.entered], minlength=len(model.states))
    outputs = [state.pairs[state.tree.action, 0] for state in model.states]
    targets = [
        list(dict.fromkeys(int(state.pairs[leaf.action, 1]) for leaf in state.tree.leaves()))
        for state in model.states
    ]
    sources = np.bincount(np.concatenate(targets), minlength=len(model.states))
    rest = int(np.lexsort((-entries, -sources, outputs))[0])
    order = [model.reset.target if model.reset else rest]
    for state in order:
        order += [target for target in targets[state] if target not in order]
    others = (state for state in range(len(model.states)) if state not in order)
    order += [state for state in others if len(model.states[state].rows) > 1]  # not a mere start
    ranks = np.zeros(len(model.states), np.int64)
    ranks[order] = range(len(order))
    return ranks[model.labels]


def assemble(
    subject: Subject,
    model: Control,
    control: Sequence[Port],
    counters: Sequence[Expr],
    logic: Mapping[Port, Logic],
) -> ExtendedMachine:
    """The machine whose `control` outputs come from `model`, and the others from `logic`.

    `counters` are the words by which the logic reads the model's counters; they get their true
    widths here.
    """
    tops = _highest_counts(model, counters, [own.expr for own in logic.values()])
    sized = {c: Variable(c.value, top.bit_length()) for c, top in zip(counters, tops, strict=True)}

    def resized(node: Expr) -> Expr | None:
        counter = sized.get(node.args[0]) if node.args else None
        return counter and binary(node.op, counter.word, node.args[1].value)

    values = subject.waves.values
    outputs = [
        tuple((port.name, constant(values[port.name][row], port.width)) for port in control)
        for row in model.task.examples
    ]
    columns = tabulate(subject.waves, subject.words, subject.rows, [v.word for v in sized.values()])
    logic = {port: own._replace(expr=rewrite(own.expr, resized)) for port, own in logic.items()}
    first = {port.name: next(iter(subject.values(port)), 0) for port in logic}
    names, ports = numbered(len(model.states)), (subject.inputs, subject.outputs)

    def finished(reset: Transition | None) -> ExtendedMachine:
        transitions = _transitions(model, columns, outputs, tops, bool(reset))
        bare = ExtendedMachine(names, *ports, transitions, tuple(sized.values()), reset=reset)
        machine = with_datapath(bare, logic, first)
        return _with_initial(machine, subject, model) if subject.reset else machine

    reset = _reset(model, columns, outputs, [variable.word for variable in sized.values()])
    if reset is None or not _overridden(model):
        return finished(reset)
    rivals = finished(reset), finished(None)  # the few rows that seem to override it may not
    return min(rivals, key=lambda m: replay(m, subject.recording, reset=subject.reset).misses.sum())


def _overridden(model: Control) -> bool:
    """Whether some guard leads elsewhere though the reset is active."""
    return any(
        state.pairs[leaf.action, 1] != model.reset.target
        for state in model.states
        if model.reset and state.tree.test == model.reset.test
        for leaf in state.tree.children[0].leaves()
    )


def _with_initial(machine: ExtendedMachine, subject: Subject, model: Control) -> ExtendedMachine:
    """The machine from the state that misses least of the first rows; of equals, the likeliest."""
    early = subject.recording.part(0, EARLY_ROWS)
    votes = np.bincount(model.labels[subject.broken], minlength=len(machine.states))
    tried = []
    for state in np.argsort(-votes, kind="stable").tolist():
        started = replace(machine, initial=state)
        if not (misses := int(replay(started, early, reset=True).misses.sum())):
            return started
        tried.append((misses, started))
    return min(tried, key=lambda trial: trial[0])[1]


def _highest_counts(model: Control, words: Sequence[Expr], logic: Sequence[Expr]) -> list[int]:
    """For each counter, the count past which nothing tells counts apart."""
    tests = [node.test for state in model.states for node in state.tree.nodes() if node.test]
    tops = []
    for index, (counter, word) in enumerate(zip(model.counters, words, strict=True), -len(words)):
        own = (t for t in tests if t.column == len(model.table.prices) + index)
        limits = [test.value + (not test.ordered) for test in own]
        reads = (node for expr in logic for node in walk(expr) if node.args[:1] == (word,))
        limits += [test.args[1].value + (test.op == "eq") for test in reads]
        if (counter.add < 0).any():  # it may come down again
            limits.append(int(model.table.numbers[:, index].max()))
        tops.append(max(limits, default=1))
    return tops


def _transitions(
    model: Control,
    columns: Columns,
    outputs: Sequence[Assignments],
    tops: Sequence[int],
    reset: bool,
) -> tuple[tuple[Transition, ...], ...]:
    """Each state's transitions.

    Args:
        model: Its trees give the guards.
        columns: What the columns of its table mean, the counters last.
        outputs: What each of its output codes assigns.
        tops: The highest count of each counter.
        reset: Whether the reset is stated once for all, and so left out here.
    """
    counters = columns.meanings[len(columns.meanings) - len(model.counters) :]
    leaves = []
    for index, state in enumerate(model.states):
        tree = _without_reset(model, state.tree) if reset else state.tree
        own = []
        for path, leaf in tree.paths():
            guard = tuple(columns.literal(test, holds) for test, holds in path)
            output, target = state.pairs[leaf.action].tolist()
            if target != index and any(test.ordered and holds for test, holds in path):
                usual, stays = state.pairs[tree.action].tolist()
                for level in _counting_levels(model, index, state.rows[leaf.rows]) * (
                    stays == index
                ):
                    if satisfiable(halted := (*guard, columns.literal(level, False))):
                        own.append(Transition(halted, index, outputs[usual], 0))
                        guard += (columns.literal(level),)
            own.append(Transition(guard, target, outputs[output], len(leaf.rows)))
        leaves.append(own)
    leaves = [_like_successor(model, index, leaves) for index in range(len(leaves))]
    for counter, word, top in zip(model.counters, counters, tops, strict=True):
        moves = _Moves(
            counter,
            word,
            top,
            columns.meanings,
            leaves,
            model.reset and columns.literal(model.reset.test),
        )
        leaves = [[moves.applied(state, leaf) for leaf in own] for state, own in enumerate(leaves)]
    return tuple(simplify(state, own) for state, own in enumerate(leaves))


def _like_successor(model: Control, index: int, leaves: list[list[Transition]]) -> list[Transition]:
    """A state that lasts one clock may go on as its successor does: `done` is `idle` with a pulse.

    If its rows agree with that, it takes the successor's guards, for the inputs that it never met.
    """
    state, (move, *others) = model.states[index], leaves[index]
    after = model.states[move.target]
    if (
        others
        or move.target == index
        or after in model.counting
        or len({t.assignments for t in leaves[move.target]}) > 1
    ):
        return leaves[index]
    rows = state.rows[~model.fresh[state.rows + 1]]
    agree = after.pairs[after.tree.predict(model.table, rows), 1] == move.target
    if not agree.all():
        return leaves[index]
    return [
        move._replace(
            guard=t.guard, target=t.target, rows=move.rows if t.target == move.target else 0
        )
        for t in leaves[move.target]
    ]


def _counting_levels(model: Control, state: int, rows: Rows) -> list[Test]:
    """The input levels without which a state does not count, if all these rows have them.

    A count seldom meets a halt on its last clock. Where it never did, the halt is taken to win.
    """
    levels = []
    for counter in model.counters[:1]:
        steps = counter.keep[state, state] * counter.add[state, state] != 0
        for place, column in enumerate(counter.events[state].tolist()):
            for high in (0, 1) if column >= 0 else ():
                needed = not steps[KINDS >> place & 1 != high].any()
                if needed and model.table.holds(Test(column, high), rows).all():
                    levels.append(Test(column, high))
    return levels


def _without_reset(model: Control, tree: Tree) -> Tree:
    return tree.children[1] if model.reset and tree.test == model.reset.test else tree


def _reset(
    model: Control, columns: Columns, outputs: Sequence[Assignments], counters: Sequence[Expr]
) -> Transition | None:
    """The reset, if it leaves its row's outputs alone or fixes them."""
    if model.reset is None:
        return None
    recorded, usual, own = [], [], 0
    for state in model.states:
        if state.tree.test == model.reset.test:
            during, otherwise = state.tree.children
            rows, own = state.rows[during.rows], own + during.misses
            recorded.append(model.task.outputs[rows])
            usual.append(state.pairs[otherwise.predict(model.table, rows), 0])
    if not recorded:
        return None
    seen = np.concatenate(recorded)
    left, forced = np.sum(seen != np.concatenate(usual)), len(seen) - np.bincount(seen).max()
    if min(left, forced) > own:
        return None
    assignments = outputs[int(np.bincount(seen).argmax())] if forced < left else ()
    cleared = tuple((word.value, constant(0, word.width)) for word in counters)
    guard = columns.literal(model.reset.test)
    return Transition((guard,), model.reset.target, assignments + cleared, len(seen))


class _Moves:
    """How transitions change one counter. It saturates only where it could leave its range."""

    def __init__(
        self,
        counter: Counter,
        word: Expr,
        top: int,
        bits: Sequence[Expr],
        leaves: list[list[Transition]],
        reset: Expr | None,
    ) -> None:
        self.reset = reset
        self.counter, self.word, self.top, self.bits, self.leaves = counter, word, top, bits, leaves
        moves = [(state, leaf.target) for state, own in enumerate(leaves) for leaf in own]
        self.counting = {
            after
            for state, after in moves
            if counter.keep[state, after].any() or counter.add[state, after].any()
        }

    def applied(self, state: int, leaf: Transition) -> Transition:
        value = self.value(state, leaf.target, 0, 0, ())
        value = constant(0, self.word.width) if self.reset in leaf.guard else value
        if value == self.word or not {state, leaf.target} & self.counting:
            return leaf
        return leaf._replace(assignments=(*leaf.assignments, (self.word.value, value)))

    def value(
        self, state: int, target: int, place: int, kind: int, known: tuple[Expr, ...]
    ) -> Expr:
        """The next count, choosing on the state's events from `place` on."""
        events, word = self.counter.events[state], self.word
        if place < len(events):
            if events[place] < 0:
                return self.value(state, target, place + 1, kind, known)
            bit = self.bits[events[place]]
            high = self.value(state, target, place + 1, kind | 1 << place, (*known, bit))
            return choose(
                bit, high, self.value(state, target, place + 1, kind, (*known, invert(bit)))
            )
        keep, add = (
            int(table[state, target, kind]) for table in (self.counter.keep, self.counter.add)
        )
        if not keep:
            return constant(min(max(add, 0), self.top), word.width)
        if not add:
            return word
        stepped = binary("add" if add > 0 else "sub", word, abs(add))
        at_end = (
            binary("ge", word, max(self.top - add + 1, 0))
            if add > 0
            else invert(binary("ge", word, -add))
        )
        guards = (leaf.guard for leaf in self.leaves[state] if leaf.target == target)
        if not any(satisfiable([*guard, *known, at_end]) for guard in guards):
            return stepped
        return choose(
            at_end, word if abs(add) == 1 else constant(self.top * (add > 0), word.width), stepped
        )
