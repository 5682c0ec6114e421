"""Graphviz DOT, in the dialects of AALpy, LearnLib and the Automata Wiki.

Mealy: edges `input/output`, or in HTML `a | b<br/>output`. Moore: nodes `name|output`,
`name / output` or `output`. DFA: accepting nodes are double circles. A Moore machine or DFA
becomes the Mealy machine that gives the output of the state that each transition enters.
"""

import html
import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rnnfsm.machine.formats.graphviz import parse
from rnnfsm.machine.mealy import THIN, Machine, numbered
from rnnfsm.machine.transitions import Transition, assemble, list_transitions
from rnnlab.errors import InputError

Pairs = list[tuple[str, str]]  # the inputs and outputs on one edge, as written

START = "__start0"
ENTITY = re.compile(r"&#?\w+;")
BREAK = re.compile(r"<br\b[^>]*>", re.IGNORECASE)
LINE_END = re.compile(rf"(?i){BREAK.pattern}|(?<!\\)\\[nlr]|\n")
COMMA = re.compile(r",(?![^(\[{]*[)\]}])")  # outside brackets
PATH = re.compile(r"(^|\s)/\S")  # as in GET /logout
PROBABILITY = re.compile(r"(?<![\w./])(?:p=)?([01]?\.\d+(?:e-\d+)?|\de-\d+|(?<=:)1$)(?![\w.])")
MARKUP = re.compile(r"</?(?:b|i|u|s|font|sub|sup|table|tr|td)\b[^>]*>", re.IGNORECASE)


def write_dot(machine: Machine) -> str:
    """One edge for each transition, dashed if thin. An invisible start arrow means "unknown".

    What DOT has no word for rides on the start node, whose line AALpy skips.
    """
    node = dict(zip(machine.states, numbered(len(machine.states)), strict=True))
    extras = {
        key: getattr(machine, key) for key in ("input_columns", "output_columns", "dont_care")
    }
    lines = [f'{node[name]} [label="{escape(name, ">")}"];' for name in machine.states]
    for t in list_transitions(machine):
        attributes = f'label="{escape(t.input, "/")}/{escape(t.output)}"'
        if t.rows is not None:
            attributes += f", count={t.rows}" + (", style=dashed" if t.rows < THIN else "")
        lines.append(f"{node[t.source]} -> {node[t.target]} [{attributes}];")
    stored = escape(json.dumps({"format": 1, **extras}), ">")
    style = ", style=invis" if machine.initial is None else ""
    lines.append(f'{START} [label="", shape=none, rnnlab="{stored}"];')
    lines.append(f'{START} -> s{machine.initial or 0} [label=""{style}];')
    return "\n".join(["digraph machine {", *lines, "}", ""])


def escape(text: str, reserved: str = "") -> str:
    """Write all that a reader could misread as entities, which Graphviz draws as characters.

    A backslash is doubled instead, since Graphviz looks for escapes after it decodes entities.
    """
    risky = r'["\x00-\x1f\x7f-\x9f\u2028\u2029]|^[\s{]|\s\Z|&(?=#?\w+;)|_(?=_start)'
    pattern = f"{risky}|[{re.escape(reserved)}]" if reserved else risky
    return re.sub(pattern, lambda found: f"&#{ord(found[0])};", text.replace("\\", r"\\"))


def read_dot(text: str, *, inputs: Sequence[str] | None = None) -> Machine:
    """The machine in any of the dialects. Without a start marker, the initial state is unknown.

    The recorded `inputs`, if given, decide whether a label such as `a,b` is one input or two.
    """
    graph = parse(re.sub(r"(?im)^([ \t]*)strict(?=\s)", r"\1", text))  # it would merge edges
    if not graph.is_directed():
        raise InputError("it is an undirected graph; a machine is a digraph")
    markers = [node for node in graph.nodes() if _is_marker(graph, node)]
    nodes = [node for node in graph.nodes() if node not in markers]
    edges = [edge for edge in graph.edges() if edge[0] not in markers]
    extras = _extras(markers)
    labels = [edge.attr.get("label") or "" for edge in edges]
    for edge, label in zip(edges, labels, strict=True):
        if not label:
            raise InputError(
                f"the edge {edge[0]} -> {edge[1]} on {_lines(text, edge)} has no label"
            )

    if extras:
        names = _names(nodes, [_caption(node) for node in nodes])
        split = [_split_mealy(label, "/", ours=True) for label in labels]
    else:
        _refuse_probabilities(edges, labels)
        names, split = _read_foreign(nodes, edges, labels)
    if not all(split):
        bare = split.index([])
        raise InputError(
            f"the label {labels[bare]!r} on {_lines(text, edges[bare])} is not input/output, "
            "and the graph is no Moore machine (nodes name|output) or DFA (double circles)"
        )
    if not extras:
        split = _split_lists(edges, split, inputs)

    transitions, origin = [], []
    for edge, pairs in zip(edges, split, strict=True):
        count = edge.attr.get("count") or ""
        rows = int(count) if re.fullmatch(r"[0-9]{1,18}", count) else None
        source, target = names[edge[0]], names[edge[1]]
        transitions += [Transition(source, _plain(i), target, _plain(o), rows) for i, o in pairs]
        origin += [edge] * len(pairs)
    starts = {e[1] for e in graph.edges() if e[0] in markers and e.attr.get("style") != "invis"}
    if len(starts) > 1:
        raise InputError(f"it marks {len(starts)} initial states; a machine has one")
    machine = assemble(
        transitions,
        lambda first, second: _lines(text, origin[first], origin[second]),
        states=names.values(),
        initial=names[starts.pop()] if starts else None,
    )
    return replace(machine, **extras)


def _is_marker(graph: Any, node: Any) -> bool:
    """A node that only points at the initial state."""
    hidden = node.attr.get("shape") in ("none", "point", "plaintext", "plain")
    hidden |= node.attr.get("style") == "invis" or node.attr.get("label") == ""
    unlabelled = not any(edge.attr.get("label") for edge in graph.out_edges(node))
    return graph.in_degree(node) == 0 and (node.startswith("__start") or (hidden and unlabelled))


def _extras(markers: list[Any]) -> dict[str, Any]:
    """The fields that `write_dot` stored, if it wrote this file."""
    if not markers or not (stored := markers[0].attr.get("rnnlab")):
        return {}
    try:
        fields = json.loads(_plain(stored))
        columns = {key: tuple(map(str, fields[key])) for key in ("input_columns", "output_columns")}
        return {**columns, "dont_care": fields["dont_care"] is True}
    except (ValueError, KeyError, TypeError):
        raise InputError("the rnnlab attribute of its start node is damaged") from None


def _refuse_probabilities(edges: list[Any], labels: list[str]) -> None:
    """Numbers on every edge are probabilities if they sum to 1 for each state, or each input."""
    found = [PROBABILITY.search(label) for label in labels]
    if not all(found) or not any("." in label for label in labels):
        return
    by_state: dict[Any, float] = defaultdict(float)
    by_input: dict[Any, float] = defaultdict(float)
    for edge, match in zip(edges, filter(None, found), strict=True):
        letter = PROBABILITY.sub("", match.string).partition("/")[0]
        by_state[edge[0]] += float(match[1])
        by_input[edge[0], letter] += float(match[1])
    if any(all(abs(total - 1) < 0.05 for total in s.values()) for s in (by_state, by_input)):
        raise InputError(
            f"it is probabilistic (see the label {labels[0]!r}); a machine must be deterministic"
        )


def _read_foreign(
    nodes: list[Any], edges: list[Any], labels: list[str]
) -> tuple[dict[str, str], list[Pairs]]:
    """The states' names, and what each edge holds, as a Mealy machine or else as a Moore one."""
    # Where every label has a spaced slash, a bare one may be part of an input.
    separator = " / " if all(" / " in label for label in labels) else "/"
    split = [_split_mealy(label, separator, ours=False) for label in labels]
    moore, in_states = _read_moore(nodes), all(_name_and_output(_caption(n)) for n in nodes)
    if in_states and labels and separator == " / ":
        raise InputError("both its nodes and its edges hold outputs; keep one kind")
    paths = any(PATH.search(label) and label.count("/") == 1 for label in labels)
    if not moore or not (in_states or paths or 2 * split.count([]) > len(split)):
        return _names(nodes, [_caption(node) for node in nodes]), split
    names, outputs = moore
    lines = [LINE_END.split(label) for label in labels]
    return names, [
        [(letter, outputs[edge[1]]) for letter in letters if letter.strip()]
        for edge, letters in zip(edges, lines, strict=True)
    ]


def _split_mealy(label: str, separator: str, ours: bool) -> Pairs:
    """The inputs and outputs on an edge; none if it names no output."""
    if not ours:
        label = MARKUP.sub("", label.replace("</td><td>", separator))
        for between in (LINE_END, COMMA):
            lines = [line for line in between.split(label) if line.strip()]
            if len(lines) > 1 and all(separator in line for line in lines):
                return [pair for line in lines for pair in _split_mealy(line, separator, ours)]
        if len(halves := BREAK.split(label, maxsplit=1)) == 2:
            return [(letter, halves[1]) for letter in halves[0].split(" | ")]
    is_path = not ours and separator == "/" and PATH.search(label)
    letter, found, output = label.rpartition("/") if is_path else label.partition(separator)
    return [(letter, output)] if found else []


def _split_lists(
    edges: list[Any], split: list[Pairs], recorded: Sequence[str] | None
) -> list[Pairs]:
    """Read `a,b` as the inputs `a` and `b`, or as one input, by what the other edges show."""
    letters = {letter for pairs in split for letter, _ in pairs}
    pieces = {letter: [p.strip() for p in COMMA.split(letter)] for letter in sorted(letters)}
    lists = [letter for letter in pieces if len(pieces[letter]) > 1]
    if "ε" in pieces or "&epsilon;" in pieces:
        raise InputError("it has ε-transitions; a machine must be deterministic")
    leaving = Counter(
        (edge[0], piece)
        for edge, pairs in zip(edges, split, strict=True)
        for letter, _ in pairs
        for piece in pieces[letter]
    )
    # As lists, the labels of one state could not overlap.
    if not lists or max(leaving.values()) > 1 or {*map(_plain, lists)} & {*(recorded or ())}:
        return split
    uses = Counter(piece for each in pieces.values() for piece in each)
    shown = [p for letter in lists for p in pieces[letter] if p in pieces or p in (recorded or ())]
    if not shown and (len(lists) < len(pieces) or max(uses.values()) == 1):
        raise InputError(
            f"the label {lists[0]!r} may be one input or several; give each input an edge, or"
            " write a comma inside an input as &#44;"
        )
    if not shown and len({len(pieces[letter]) for letter in lists}) == 1:
        return split  # tuples of one length, such as several columns give
    return [[(p, output) for letter, output in pairs for p in pieces[letter]] for pairs in split]


def _read_moore(nodes: list[Any]) -> tuple[dict[str, str], dict[str, str]] | None:
    """The name and the output of each node, for a graph whose edges hold inputs alone."""
    captions = [_caption(node) for node in nodes]
    parts = [_name_and_output(caption) for caption in captions]
    accepting = [
        n.attr.get("shape") == "doublecircle" or n.attr.get("peripheries") == "2" for n in nodes
    ]
    if all(parts):
        captions, outputs = ([part[group] for part in parts if part] for group in (1, 2))
    elif any(accepting):
        outputs = [str(int(flag)) for flag in accepting]
    elif len(set(captions)) < len(nodes):
        captions, outputs = nodes, captions
    else:
        return None
    return _names(nodes, captions), dict(zip(nodes, outputs, strict=True))


def _name_and_output(caption: str) -> re.Match[str] | None:
    return re.fullmatch(r"\{?(.*?)[|/]\s*\{?(.*?)\}?\s*\}?", MARKUP.sub("", caption), re.DOTALL)


def _caption(node: Any) -> str:
    label = node.attr.get("label")
    return node if label in (None, "", r"\N") else label


def _names(nodes: list[Any], captions: list[str]) -> dict[str, str]:
    """States go by their captions if these differ, and otherwise by their identifiers."""
    names = [_plain(caption) for caption in captions]
    return dict(
        zip(nodes, names if len(set(names)) == len(nodes) else map(str, nodes), strict=True)
    )


def _plain(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        code = re.fullmatch(r"&#([0-9]{1,4});", found[0])
        return chr(int(code[1])) if code else html.unescape(found[0])

    return ENTITY.sub(character, text.strip().replace(r"\\", "\\"))


def _lines(text: str, *edges: Any) -> str:
    """Where the edges stand. The parser keeps no line numbers, so their statements are sought."""
    found = []
    for edge in edges:
        source, target = (rf'"?{re.escape(end)}"?' for end in edge)
        label = re.escape(re.split(r'["\n]', edge.attr.get("label") or "")[0])
        statement = rf"(?<!\w){source}\s*->\s*{target}(?!\w)"
        hit = re.search(rf'{statement}[^;>]*?label\s*=\s*["<]?{label}(?!\w)', text)
        if hit := hit or re.search(statement, text):
            found.append(text.count("\n", 0, hit.start()) + 1)
    return ("lines " if len(found) > 1 else "line ") + " and ".join(map(str, sorted(found)))
