"""A picture of a machine: a state diagram or, where arrows would be a thicket, a matrix."""

import io
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape as escape_xml
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from rnnfsm.formats.dot import escape
from rnnfsm.formats.transitions import bit_width
from rnnfsm.machine import THIN, Machine

MAX_STATES = 64  # past either of these, a diagram is unreadable and its layout takes minutes
MAX_ARROWS = 200
MAX_LINES = 4  # in the label of one arrow
MAX_LINE = 36  # characters
MAX_SPELLED = 256  # inputs on one arrow that are worth condensing
FONT = "DejaVu Sans"


def draw_machine(machine: Machine) -> bytes:
    """The machine as a PNG. Parallel transitions share an arrow, and thin ones are dashed."""
    source, symbol = np.nonzero(machine.defined)
    target = machine.next_state[source, symbol]
    pairs = np.unique((source * len(machine.states) + target)[source != target])
    if len(machine.states) > MAX_STATES or len(pairs) > MAX_ARROWS:
        return _draw_matrix(machine)
    import pygraphviz

    with _bundled_fonts():
        return pygraphviz.AGraph(string=diagram_source(machine)).draw(format="png", prog="dot")


def diagram_source(machine: Machine) -> str:
    """The diagram in DOT. It is for the eye alone: long labels are cut short."""
    lines = [
        f'graph [fontname="{FONT}", fontsize=10, dpi=110, size="60,60", pad=0.2, nodesep=0.25,',
        "  ranksep=0.3, nslimit=4, nslimit1=4, mclimit=0.5];",
        f'node [fontname="{FONT}", fontsize=12, style=filled, fillcolor="#eef2f7", margin=0.04];',
        f'edge [fontname="{FONT}", fontsize=10, arrowsize=0.7];',
    ]
    lines += [f'{s} [label="{escape(_cut(name))}"];' for s, name in enumerate(machine.states)]
    if machine.initial is not None:
        lines += ["start [shape=point, fillcolor=black];", f"start -> {machine.initial};"]
    thin = machine.thin
    if thin.any():
        lines.append(f'label="dashed: taken fewer than {THIN} times";')
    for state, targets in enumerate(machine.next_state):
        for rank, target in enumerate(np.unique(targets[targets >= 0])):
            for dashed, style in enumerate(("solid", "dashed")):
                symbols = np.flatnonzero((targets == target) & (thin[state] == dashed))
                if len(symbols):
                    label = r"\l".join(map(escape, arrow_label(machine, state, symbols)))
                    colour = f"/dark28/{(state + rank) % 8 + 1}"
                    lines.append(
                        f'{state} -> {target} [label=" {label}\\l", style={style}, '
                        f'color="{colour}", fontcolor="{colour}"];'
                    )
    return "\n".join(["digraph {", *lines, "}"])


def arrow_label(machine: Machine, state: int, symbols: np.ndarray) -> list[str]:
    """Lines of `inputs / output`, one for each output of `state` on `symbols`."""
    outputs = machine.output[state, symbols]
    codes, sizes = np.unique(outputs, return_counts=True)
    shown = codes[np.argsort(-sizes, kind="stable")][: MAX_LINES - (len(codes) > MAX_LINES)]
    lines = []
    for code in shown:
        group = symbols[outputs == code]
        inputs = f"{len(group)} inputs"
        if len(group) == len(machine.inputs) > 2:
            inputs = "any"
        elif len(group) <= MAX_SPELLED:
            names = [machine.inputs[symbol] for symbol in group]
            listed = ", ".join(cubes(names) if bit_width(names) > 1 else names)
            inputs = _cut(listed) if len(listed) <= MAX_LINE or len(group) == 1 else inputs
        line = f"{inputs} / {_cut(machine.outputs[code])}"
        lines += [line] if len(line) <= MAX_LINE else line.replace(" / ", " /\0  ", 1).split("\0")
    if len(shown) < len(codes):
        lines.append(f"and {np.isin(outputs, shown, invert=True).sum()} more")
    return lines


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


@contextmanager
def _bundled_fonts() -> Iterator[None]:
    """Point Graphviz at matplotlib's fonts, since a server may have none of its own."""
    spec = find_spec("matplotlib")
    fonts = Path(str(spec and spec.origin)).parent / "mpl-data" / "fonts" / "ttf"
    previous = os.environ.get("FONTCONFIG_FILE")
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "fonts.conf")
        places = f"<dir>{escape_xml(str(fonts))}</dir><cachedir>{escape_xml(folder)}</cachedir>"
        config.write_text(f"<fontconfig>{places}</fontconfig>", encoding="utf-8")
        os.environ["FONTCONFIG_FILE"] = previous or str(config)
        try:
            yield
        finally:
            if previous is None:
                del os.environ["FONTCONFIG_FILE"]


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
