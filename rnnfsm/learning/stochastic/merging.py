"""Red-blue state merging, for a machine whose next state is fixed by the input and the output.

Rows flow from the first state along the arcs that are settled, and wait at those that are not.
The arc with the most waiting rows is settled next. It leads to the state whose rows have the most
similar futures or, if all differ, to a new one. Futures are counts on a tree of frequent words.
After each word and input, two sets of outputs are compared by

    log likelihood apart − log likelihood pooled − ½ (outputs − 1) log n,

and they differ if that passes the log of the number of rows (compare Carrasco and Oncina's
Alergia, which bounds each frequency alone). With inputs, any two mixtures of outputs that overlap
are alike: both are data, and telling data apart is no part of control. The frequencies of
the next inputs help to choose among states, but make a new one only if they hardly overlap.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnnfsm.inference.rows import START, Integers, Rows, renumber
from rnnlab.compiled import kernel

DEPTH = 10  # rows in the longest word
WORDS = 2000  # of one length that are extended, at most
FEWEST = 8  # rows that a word needs to be extended, and a new state to be made
SPACING = 50  # rows between the places where a recording without a reset is entered
PURE = 0.99  # share of one output, below which there is a mixture
OVERLAP = 0.3  # of two distributions: the sum of the lesser shares
DISJOINT = 0.2


def merged_labels(rows: Rows, steered: bool) -> Integers:
    """(rows,): a state for each row, or −1 where the flow did not reach.

    If the machine is `steered`, its next state may depend on its output too.
    """
    moves = rows.pairs[2] if steered else rows.inputs
    words, context = _words(rows, moves)
    entries = np.flatnonzero(rows.links == START) if rows.reset else _entries(rows, moves)
    tree = words, context, np.searchsorted(context, np.arange(context[-1] + 2)), len(rows.pairs[0])
    size = min(rows.max_states, (1 << 25) // len(context) + 1)
    counts, targets = np.zeros((size, len(context)), np.int32), np.full((size, moves.max() + 1), -1)
    labels, ends = np.full(len(rows), -1), np.append(rows.begins[1:], True)
    _merge(entries, (moves, ends, labels), tree, counts, targets, rows.width > 1)
    return labels


def _words(rows: Rows, moves: Integers) -> tuple[NDArray[np.int32], Integers]:
    """(rows, DEPTH): the words that start on each row, or −1; and each word's context.

    A word is some moves and then a pair. Words share a context if they differ only in its output.
    """
    (pair_input, _, pairs), ends = rows.pairs, np.append(rows.begins[1:], True)
    words, contexts = np.full((len(rows), DEPTH), -1, np.int32), np.empty(0, np.int64)
    at, prefix = np.arange(len(rows)), np.zeros(len(rows), np.int64)
    for depth in range(DEPTH):
        word = renumber(prefix * len(pair_input) + pairs[at + depth])
        context = np.empty(word.max(initial=-1) + 1, np.int64)
        context[word] = renumber(prefix * rows.width + rows.inputs[at + depth])
        words[at, depth] = len(contexts) + word
        contexts = np.append(contexts, contexts.max(initial=-1) + 1 + context)
        prefix = renumber(prefix * len(pair_input) + moves[at + depth])
        kept = (np.bincount(prefix) >= max(FEWEST, len(rows) // WORDS))[prefix] & ~ends[at + depth]
        at, prefix = at[kept], prefix[kept]
    return words, contexts


def _entries(rows: Rows, moves: Integers) -> Integers:
    """Rows that follow one long and common word, and so are likely to share a state."""
    at = np.flatnonzero(~rows.begins)
    for lag in range(1, DEPTH + 1):
        before = moves[at - lag]
        longer = at[before == np.bincount(before, minlength=1).argmax()]
        if len(longer) < max(len(rows) // (4 * SPACING), 1):
            break
        at = longer
    return at[np.unique(at // SPACING, return_index=True)[1]]


@kernel()
def _merge(entries: Integers, rows: Any, tree: Any, counts: Any, targets: Any, data: bool) -> None:
    """The rows that wait at an arc are a list: `head` is its first, and `link` leads on."""
    moves, ends, labels = rows
    words, context, bounds, shortest = tree
    head, waiting = np.full(targets.shape, -1), np.zeros(targets.shape, np.int64)
    link, own = np.empty(len(moves), np.int64), np.zeros(len(context), np.int32)
    touched, marked = np.empty(len(bounds), np.int64), np.zeros(len(bounds), np.bool_)
    states, state, arrivals, threshold = 1, 0, entries, np.log(len(moves))
    while True:
        for t in arrivals:
            s = state
            while labels[t] < 0:
                labels[t] = s
                for word in words[t]:
                    counts[s, word] += word >= 0
                if ends[t]:
                    break
                source, move, s, t = s, moves[t], targets[s, moves[t]], t + 1
                if s < 0:
                    link[t], head[source, move] = head[source, move], t
                    waiting[source, move] += 1
                    break

        source, move = divmod(np.argmax(waiting[:states]), waiting.shape[1])
        if not waiting[source, move]:
            return
        arrivals, t, listed = np.empty(waiting[source, move], np.int64), head[source, move], 0
        for k in range(len(arrivals)):
            arrivals[k], t = t, link[t]
            for word in words[arrivals[k]]:
                if word >= 0 and not marked[context[word]]:
                    marked[context[word]], touched[listed], listed = True, context[word], listed + 1
                own[word] += word >= 0
        contexts = np.sort(touched[:listed])

        may_grow = states < len(counts) and len(arrivals) >= FEWEST
        state, least = states, np.inf
        for s in range(states):
            total, overlap = _difference(own, counts[s], 0, shortest, False)
            if may_grow and total > threshold and overlap < DISJOINT:
                continue
            for c in contexts:
                difference = _difference(own, counts[s], bounds[c], bounds[c + 1], data)[0]
                total += difference if difference < threshold or not may_grow else np.inf
                if total == np.inf:
                    break
            if total < least:
                state, least = s, total
        for c in contexts:
            own[bounds[c] : bounds[c + 1]], marked[c] = 0, False
        targets[source, move], waiting[source, move], states = state, 0, max(states, state + 1)


@kernel(error_model="numpy")
def _difference(ours: Any, theirs: Any, first: int, stop: int, data: bool) -> Any:
    """Nats of evidence that two sets of counts differ, or are alike; and their overlap."""
    n = m = most_ours = most_theirs = 0
    for word in range(first, stop):
        n, m = n + ours[word], m + theirs[word]
        most_ours, most_theirs = max(most_ours, ours[word]), max(most_theirs, theirs[word])
    if m == 0:
        return 0.0, 1.0
    evidence, overlap, kinds = 0.0, 0.0, 0
    for word in range(first, stop):
        a, b = ours[word], theirs[word]
        if a:
            evidence += a * np.log(a * (n + m) / (n * (a + b)))
        if b:
            evidence += b * np.log(b * (n + m) / (m * (a + b)))
        overlap, kinds = overlap + min(a / n, b / m), kinds + (a + b > 0)
    if data and most_ours < PURE * n and most_theirs < PURE * m and overlap > OVERLAP:
        evidence = 0.0
    return evidence - 0.5 * max(kinds - 1, 1) * np.log(1 + n * m / (n + m)), overlap
