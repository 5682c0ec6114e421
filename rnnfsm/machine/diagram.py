"""A picture of a machine: a state diagram or, where arrows would be a thicket, a matrix."""

import io
import textwrap
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rnnfsm.machine.algebra import reachable
from rnnfsm.machine.formats.dot import escape
from rnnfsm.machine.formats.graphviz import FONT, render
from rnnfsm.machine.formats.transitions import bit_width
from rnnfsm.machine.mealy import THIN, Machine

MAX_STATES = 70  # past either of these a diagram is unreadable, and its layout slow
MAX_ARROWS = 300
CROWDED = 40  # arrows, from which each label names its two ends
MAX_LINES = 4  # outputs in the label of one arrow
MAX_LINE = 44  # characters
MAX_SPELLED = 256  # inputs on one arrow that are worth condensing
COLOURS = ("#1f6fb4", "#c8500a", "#1b7f62", "#d01f78", "#5e58a8", "#8c6014", "#444444")


def draw_machine(machine: Machine) -> bytes:
    """The machine as a PNG. Parallel transitions share an arrow, and thin ones are dashed."""
    size = len(machine.states)
    source, symbol = np.nonzero(machine.defined)
    target = machine.next_state[source, symbol]
    arrows = len(np.unique((source * size + target)[source != target]))
    if size > MAX_STATES or arrows > MAX_ARROWS:
        return _draw_matrix(machine)
    sideways = size <= 4 or arrows > max(CROWDED, 2 * size)
    return render(diagram_source(machine, crowded=arrows > CROWDED, sideways=sideways))


def diagram_source(machine: Machine, *, crowded: bool = False, sideways: bool = False) -> str:
    """The diagram in DOT, each arrow in its target's colour. Long labels are cut short."""
    order = [*reachable(machine, [machine.initial or 0]), *range(len(machine.states))]
    rank = {state: place for place, state in enumerate(dict.fromkeys(order))}
    colour = {state: COLOURS[place % len(COLOURS)] for state, place in rank.items()}
    names = [_cut(name) for name in machine.states]
    legend = f"dashed: taken fewer than {THIN} times" if machine.thin.any() else ""
    lines = [
        f'graph [fontname="{FONT}", fontsize=10, label="{legend}", dpi=100, size="70,70",',
        f"  rankdir={'LR' if sideways else 'TB'},",
        "  pad=0.2, nodesep=0.3, ranksep=0.35, nslimit=30, mclimit=0.5];",
        f'node [fontname="{FONT}", fontsize=13, style=filled, fillcolor="#f2f4f8", penwidth=2];',
        f'edge [fontname="{FONT}", fontsize=10, arrowsize=0.8];',
        *(f'{s} [label="{escape(names[s])}", color="{colour[s]}"];' for s in rank),
    ]
    if machine.initial is not None:
        lines += ["start [shape=point, fillcolor=black];", f"start -> {machine.initial};"]
    for state, target, style, symbols in _arrows(machine):
        texts = [f"{names[state]} → {names[target]}"] * (crowded and state != target)
        texts += arrow_label(machine, state, symbols)
        label = "".join(rf" {escape(text)}  \l" for text in texts)
        # Laying every arrow out in breadth-first order keeps the layers few.
        ends = f"{state} -> {target} ["
        if rank[target] < rank[state]:
            ends = f"{target} -> {state} [dir=back, "
        ink = f'color="{colour[target]}", fontcolor="{colour[target]}"'
        lines.append(f'{ends}label="{label}", style={style}, {ink}];')
    return "\n".join(["digraph {", *lines, "}"])


def _arrows(machine: Machine) -> Iterator[tuple[int, int, str, NDArray[np.int64]]]:
    """Source, target, line style and inputs of each arrow."""
    for state, (targets, thin) in enumerate(zip(machine.next_state, machine.thin, strict=True)):
        for target in np.unique(targets[targets >= 0]).tolist():
            for style, kind in (("solid", ~thin), ("dashed", thin)):
                if len(symbols := np.flatnonzero((targets == target) & kind)):
                    yield state, target, style, symbols


def arrow_label(machine: Machine, state: int, symbols: NDArray[np.int64]) -> list[str]:
    """Lines of `inputs / output`, one for each output of `state` on `symbols`."""
    outputs = machine.output[state, symbols]
    codes, sizes = np.unique(outputs, return_counts=True)
    shown = codes[np.argsort(-sizes, kind="stable")][: MAX_LINES - (len(codes) > MAX_LINES)]
    lines = []
    for code in shown:
        group = symbols[outputs == code]
        *before, last = _spell_inputs(machine, group)
        output = _cut(machine.outputs[code])
        fits = len(last) + len(output) < MAX_LINE
        lines += [*before, *([f"{last} / {output}"] if fits else [last, f"/ {output}"])]
    if len(shown) < len(codes):
        lines.append(f"and {np.isin(outputs, shown, invert=True).sum()} more")
    return lines


def _spell_inputs(machine: Machine, group: NDArray[np.int64]) -> list[str]:
    """A few lines that list the inputs, or else one that counts them."""
    if len(group) == len(machine.inputs) > 2:
        return ["any"]
    names = [machine.inputs[symbol] for symbol in group[:MAX_SPELLED]]
    listed = ", ".join(map(_cut, cubes(names) if bit_width(names) > 1 else names))
    lines = textwrap.wrap(listed, MAX_LINE, break_long_words=False, break_on_hyphens=False)
    return lines if 0 < len(lines) <= 3 and len(names) == len(group) else [f"{len(group)} inputs"]


def cubes(words: list[str]) -> list[str]:
    """Bit patterns with `-` for either bit, which cover exactly `words`."""
    for place in reversed(range(len(words[0]))):
        twins = defaultdict(list)
        for word in words:
            twins[f"{word[:place]}-{word[place + 1 :]}"].append(word)
        words = [cube if len(pair) == 2 else pair[0] for cube, pair in twins.items()]
    return words


def _cut(text: str) -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= MAX_LINE else text[: MAX_LINE - 1] + "…"


def _draw_matrix(machine: Machine) -> bytes:
    """A dot for each pair of states that a transition joins; hollow where all such are thin."""
    from rnnlab.figures import literal, new_figure

    size = len(machine.states)
    source, symbol = np.nonzero(machine.defined)
    pair = source * size + machine.next_state[source, symbol]
    pairs, index, inputs = np.unique(pair, return_inverse=True, return_counts=True)
    solid = np.bincount(index, ~machine.thin[source, symbol]) > 0
    figure, axes = new_figure(1, 1, size=(10, 10))
    plot = axes[0, 0]
    area = max(3, (500 / size) ** 2) * (0.15 + 0.85 * inputs / inputs.max())
    faces = np.where(solid, "#1f4e79", "white")
    plot.scatter(pairs % size, pairs // size, area, faces, edgecolors=np.where(solid, faces, "red"))
    ticks = np.arange(0, size, -(-size // 50))
    names = [literal(_cut(machine.states[state])) for state in ticks]
    plot.set_xticks(ticks, names, rotation=90, fontsize=7)
    plot.set_yticks(ticks, names, fontsize=7)
    plot.set(xlabel="to", ylabel="from", xlim=(-1, size), ylim=(size, -1))
    plot.set_title(
        f"{size} states, {len(source):,} transitions: too many for a diagram\n"
        f"larger dots hold more inputs; red rings were taken fewer than {THIN} times"
    )
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()
