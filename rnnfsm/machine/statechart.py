"""The picture of an extended machine, as a designer would draw it for a review."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rnnfsm.machine.expressions import Expr, binary, choose, invert, walk
from rnnfsm.machine.extended import ExtendedMachine, Transition, Variable
from rnnfsm.machine.formats.dot import escape
from rnnfsm.machine.formats.graphviz import FONT
from rnnfsm.machine.mealy import THIN
from rnnfsm.machine.naming import steady_outputs
from rnnfsm.machine.notation import for_people

WIDTH = 44  # characters of a line
MAX_CASES = 4  # on one arrow
MAX_LOGIC = 24  # lines for one output or register
CROWDED = 40  # arrows, from which each label names its two ends
COLOURS = ("#1f6fb4", "#c8500a", "#1b7f62", "#d01f78", "#5e58a8", "#8c6014", "#444444")
STYLES = f"""
graph [fontname="{FONT}", fontsize=10, size="70,70", pad=0.2, nodesep=0.4, ranksep=0.4,
    nslimit=30, mclimit=0.5];
node [fontname="{FONT}", fontsize=11, shape=box, style="rounded,filled", fillcolor="#f2f4f8",
    penwidth=2];
edge [fontname="{FONT}", fontsize=10, arrowsize=0.8];"""


def arrows(machine: ExtendedMachine) -> int:
    """How many pairs of different states a transition joins."""
    return len(
        {(s, t.target) for s, own in enumerate(machine.transitions) for t in own if t.target != s}
    )


def arrow(
    source: int,
    target: int,
    lines: Sequence[str],
    thin: bool,
    ranks: Mapping[int, int],
    colour: str,
) -> str:
    """One arrow in DOT. Laying each out in breadth-first order, `ranks`, keeps the layers few."""
    back = ranks[target] < ranks[source]
    ends = f"{target} -> {source} [dir=back, " if back else f"{source} -> {target} ["
    label, style = "".join(rf" {escape(line)}  \l" for line in lines), "dashed" if thin else "solid"
    return f'{ends}label="{label}", style={style}, color="{colour}", fontcolor="{colour}"];'


def statechart_source(machine: ExtendedMachine) -> str:
    """The diagram in DOT. Each arrow has the colour of the state that it enters."""
    return "\n".join(["digraph {", *_Chart(machine).lines(), "}"])


class _Chart:
    def __init__(self, machine: ExtendedMachine) -> None:
        self.machine, self.notation = machine, for_people(machine)
        self.outputs = {port.name for port in machine.outputs}
        self.counters = machine.counters
        self.notes: dict[str, None] = {}  # what the legend must say

    def lines(self) -> Iterator[str]:
        machine, joined, order = self.machine, arrows(self.machine), [self.machine.start[0]]
        for state in order:
            order += dict.fromkeys(
                t.target for t in machine.transitions[state] if t.target not in order
            )
        ranks = {s: k for k, s in enumerate(dict.fromkeys([*order, *range(len(machine.states))]))}
        colours = {state: COLOURS[rank % len(COLOURS)] for state, rank in ranks.items()}
        yield STYLES
        for state, colour in colours.items():
            label = _table(machine.states[state], self.inside(state), "center")
            yield f'{state} [label={label}, color="{colour}"];'
        yield from self.entries()
        for state in ranks:
            for (target, thin), texts in self.labels(state).items():
                if joined > CROWDED and state != target:
                    texts = [f"{machine.states[state]} → {machine.states[target]}", *texts]
                yield arrow(state, target, _wrapped(texts), thin, ranks, colours[target])
        boxes = [_table("data path", logic, "left")] if (logic := [*self.logic()]) else []
        boxes.append(_table("legend", self.legend(), "left", size=9))
        cells = "".join(f'<td valign="top">{box[1:-1]}</td>' for box in boxes)
        yield f'label=<<table border="0" cellspacing="12"><tr>{cells}</tr></table>>;'
        sideways = len(ranks) <= 3 or joined > max(CROWDED, 2 * len(ranks))
        yield f"rankdir={'LR' if sideways else 'TB'};"

    def entries(self) -> Iterator[str]:
        """The arrows from outside: power-up, and the reset."""
        if (initial := self.machine.initial) is not None:
            self.notes["● power-up"] = None
            yield f"start [shape=point, fillcolor=black, width=0.12]; start -> {initial};"
        if reset := self.machine.reset:
            forced = {name: expr for name, expr in reset.assignments if name in self.outputs}
            lines = ["from any state", *(f"at once: {text}" for text in self.levels(forced, False))]
            label = _table(self.notation.guard(reset.guard), lines, "center")
            style = "dashed" if self.thin(reset) else "solid"
            yield f'reset [shape=plain, style="", label={label}];'
            yield f"reset -> {reset.target} [penwidth=2, style={style}];"

    def inside(self, state: int) -> list[str]:
        """The outputs that follow from the state alone, and how it counts."""
        lines = self.levels(steady_outputs(self.machine, state))
        for counter in self.counters:
            if (usual := self.usual_count(state, counter)) and not self.is_timer(state, counter):
                lines += self.assignment(counter.name, usual)
        return lines

    def usual_count(self, state: int, counter: Variable) -> Expr | None:
        """What staying in the state does to a counter, unless a guard says otherwise."""
        last = self.machine.transitions[state][-1:]
        return (
            dict(last[0].assignments).get(counter.name)
            if last and last[0].target == state
            else None
        )

    def is_timer(self, state: int, counter: Variable) -> bool:
        """Whether the counter is simply the number of clocks since the state was entered."""
        word, machine = counter.word, self.machine
        usual, step = self.usual_count(state, counter), binary("add", word, 1)
        if (
            usual
            and usual.op == "choose"
            and usual.args[0].op == "ge"
            and usual.args[0].args[0] == word
        ):
            usual = usual.args[2] if usual == choose(usual.args[0], word, step) else usual
        moves = [
            (s, t) for s, own in enumerate(machine.transitions) for t in own if t.target == state
        ]
        entries = [dict(t.assignments).get(counter.name) for s, t in moves if s != state]
        stays = [dict(t.assignments).get(counter.name) for s, t in moves if s == state and t.guard]
        cleared = all(e is not None and (e.op, e.value) == ("constant", 0) for e in entries)
        return usual == step and cleared and all(stay in (step, word) for stay in stays)

    def labels(self, state: int) -> dict[tuple[int, bool], list[str]]:
        """The lines of each arrow from a state, by its target and whether it is doubtful."""
        steady, grouped = steady_outputs(self.machine, state), defaultdict(list)
        own = self.machine.transitions[state]
        usual = {c.name: self.usual_count(state, c) for c in self.counters}
        for move in own:
            effects = self.effects(move, {**steady, **(usual if move.target == state else {})})
            if move.target == state and not effects and not move.guard:
                self.notes["A state holds unless an arrow applies"] = None
                continue
            others = [other.guard for other in own if other.guard]
            opposite = [invert(others[0][0])] if [*map(len, others)] == [1] else []
            condition = self.condition(state, move.guard or opposite)
            condition = condition or ("otherwise" if others else "next clock")
            grouped[move.target, self.thin(move)].append(
                condition + f" / {', '.join(effects)}" * bool(effects)
            )
        for lines in grouped.values():
            if len(lines) > MAX_CASES:
                lines[MAX_CASES - 1 :] = [f"and {len(lines) - MAX_CASES + 1} more cases"]
            if len(lines) > 1:
                self.notes["Each line on an arrow is one case"] = None
        return grouped

    def condition(self, state: int, guard: Sequence[Expr]) -> str:
        timers = [counter.word for counter in self.counters if self.is_timer(state, counter)]
        waits, rest = [], []
        for test in guard:
            atom = test.args[0] if test.op == "not" else test
            if atom.op == "ge" and atom.args[0] in timers:
                late = test != invert(atom)
                waits.append(f"{'after' if late else 'within'} {atom.args[1].value + late} clocks")
                self.notes["after n clocks: from the state's nth clock on"] = None
            else:
                rest.append(test)
        return ", ".join([*waits, *filter(None, [self.notation.guard(rest)])])

    def effects(self, move: Transition, known: dict[str, Expr | None]) -> list[str]:
        """What a transition assigns, beyond what its state shows."""
        own = {name: expr for name, expr in move.assignments if known.get(name) != expr}
        texts = self.levels({n: e for n, e in own.items() if n in self.outputs})
        for name, expr in own.items():
            cleared = (expr.op, expr.value) == ("constant", 0) and name not in known
            if name not in self.outputs and not cleared:
                texts += self.assignment(name, expr)
        if texts:
            self.notes["guard / what happens on that clock"] = None
        return texts

    def levels(self, outputs: dict[str, Expr], quiet: bool = True) -> list[str]:
        """Lines by their names if high, and buses with their values."""
        names = self.notation.names
        if quiet and any(not expr.value for expr in outputs.values()):
            self.notes["Outputs that are not named are 0"] = None
        return [
            names[name]
            + f" = {self.notation.spell(expr, name)}" * (expr.width > 1 or not expr.value)
            for name, expr in outputs.items()
            if expr.value or not quiet
        ]

    def assignment(self, name: str, expr: Expr) -> list[str]:
        sign, lines = "=" if name in self.outputs else "←", []
        for bits, cases in self.notation.assignments(name, expr):
            for index, (condition, value) in enumerate(cases):
                when = (
                    f"{'else ' * bool(index)}if {condition}: "
                    if condition
                    else "else: " * bool(index)
                )
                lines.append(f"{when}{self.notation.names[name]}{bits} {sign} {value}")
        if sign == "←":
            self.notes["← assigns on the clock; what is not assigned holds"] = None
        return lines

    def logic(self) -> Iterator[str]:
        for name, expr in self.machine.logic.items():
            lines = self.assignment(name, expr)
            yield from lines[:MAX_LOGIC]
            yield from [f"and {len(lines) - MAX_LOGIC} more cases"] * (len(lines) > MAX_LOGIC)

    def thin(self, move: Transition) -> bool:
        if thin := move.rows is not None and move.rows < THIN:
            self.notes[f"Dashed: taken fewer than {THIN} times, so doubtful"] = None
        return thin

    def legend(self) -> list[str]:
        widths = [
            port.width for port in (*self.machine.inputs, *self.machine.outputs) if not port.labels
        ]
        if any(width > 1 for width in widths):
            self.notes["Buses are in binary up to 4 bits, else in hexadecimal"] = None
        read = {n for e in self.machine.logic.values() for n in walk(e)}
        for counter in self.counters:
            counting = [s for s in range(len(self.machine.states)) if self.usual_count(s, counter)]
            if counter.word in read or not all(self.is_timer(s, counter) for s in counting):
                self.notes[
                    f"{counter.name} is cleared on entering a state, unless the arrow sets it"
                ] = None
        return sorted(self.notes) or ["Each arrow is one clock"]


def _wrapped(lines: Sequence[str], width: int = WIDTH) -> list[str]:
    plain = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
    return [
        piece
        for line in plain
        for piece in textwrap.wrap(
            line, width, subsequent_indent="    ", max_lines=4, break_on_hyphens=False
        )
    ]


def _table(title: str, lines: Sequence[str], align: str, size: int = 10) -> str:
    """An HTML label: a bold title over some lines."""
    (title,) = _wrapped([title or "?"])[:1] or ["?"]
    wrapped = _wrapped(lines, WIDTH if align == "center" else 2 * WIDTH)
    end = f'<br align="{align}"/>'
    body = "".join(escape(line, "<>&") + end for line in wrapped)
    return (
        f"<<b>{escape(title, '<>&')}</b>{end}"
        + f'<font point-size="{size}">{body}</font>' * bool(body)
        + ">"
    )
