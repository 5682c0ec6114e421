"""Misses that gather at the end of one sequence of transitions, as behind a combination lock."""

from collections.abc import Iterator

import numpy as np

from rnnfsm.inference.rows import Floats, Integers, latest, renumber
from rnnfsm.verdict.misses import Misses, Pattern, excess

DEPTH = 24  # transitions in the longest path


def path_patterns(misses: Misses) -> Iterator[Pattern]:
    """Paths with and without the steps that stay in place, ending in a state or in a cell."""
    rows = misses.rows
    index = np.arange(len(rows))
    first = latest(rows.begins)
    for steps in np.ones(len(rows), bool), misses.moved:
        previous = np.append(-1, np.maximum.accumulate(np.where(steps, index, -1))[:-1])
        previous = np.append(np.where(previous < first, -1, previous), -1)  # −1 leads to −1
        for on_input in False, True:
            yield _strongest(misses, previous, on_input)


def _strongest(misses: Misses, previous: Integers, on_input: bool) -> Pattern:
    """Grow paths backward, dropping those with too few misses to matter."""
    rows = misses.rows
    cells = np.append(misses.cells + 1, 0)
    at = back = misses.at
    group = renumber((misses.cells if on_input else misses.states)[at])
    tests, kept, best = 1.0, 1, (-np.inf, 0, 0)
    for depth in range(DEPTH):
        sizes, missed = np.bincount(group), misses.wrong[at]
        counts = np.bincount(group[missed], None, len(sizes))
        tests = min(tests * len(sizes) / kept, len(misses.at))
        surprise = excess(counts, sizes, misses.flip)
        if on_input:
            surprise = np.maximum(surprise, _recurring(misses, at[missed], group[missed], sizes))
        surprise -= np.log(tests * (depth + 2))
        best = max(best, (surprise.max(), depth, at[np.argmax(group == surprise.argmax())]))
        keep, kept = counts[group] > 1, int(np.count_nonzero(counts > 1))
        if not kept:
            break
        at, back = at[keep], previous[back[keep]]
        group = renumber(group[keep] * (cells.max() + 1) + cells[back])

    strength, depth, row = best
    where = f"at the end of one path of length {depth}" if depth else "in one state"
    where += f", on input {rows.input_names[rows.inputs[row]]}" * on_input
    return Pattern(f"gather {where} (as on row {rows.source[row]:,})", strength)


def _recurring(misses: Misses, at: Integers, group: Integers, sizes: Integers) -> Floats:
    """(groups,): the surprise of one wrong output recurring, given the usual confusions."""
    outputs, predicted = misses.rows.outputs, misses.predicted
    kinds = len(misses.rows.output_names)
    usual = np.sort((predicted[misses.missed]) * kinds + outputs[misses.missed])
    _, first, count = np.unique(group * kinds + outputs[at], return_index=True, return_counts=True)
    line, seen = predicted[at[first]] * kinds, outputs[at[first]]
    low, high, start, stop = np.searchsorted(
        usual, [line + seen, line + seen + 1, line, line + kinds]
    )
    share = np.maximum((high - low) / (stop - start), 1 / max(kinds - 1, 1))
    surprise = np.zeros(len(sizes))
    each = excess(count, sizes[group[first]], misses.flip * share) + np.log(share)
    np.maximum.at(surprise, group[first], each)
    return surprise
