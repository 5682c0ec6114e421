"""Red-blue state merging, for a machine whose next state is fixed by the input and the output.

Rows flow from the first state along the arcs that are settled, and wait at those that are not.
The arc with the most waiting rows is settled next. It leads to the state whose rows have the most
similar futures or, if all differ, to a new one. Futures are counts on a tree of frequent words.
After each word and input, two sets of outputs are compared by

    log likelihood apart − log likelihood pooled − ½ (outputs − 1) log n,

and they differ if that passes the log of the number of rows (compare Carrasco and Oncina's
Alergia, which bounds each frequency alone). With inputs, any two mixtures of outputs that overlap
are alike: both are data, and telling data apart is no part of control. The frequencies of
the inputs never make a new state, but help to choose among old ones.
"""

from typing import Any

import numpy as np

from rnnfsm.inference.rows import START, Integers, Rows, renumber
from rnnlab.compiled import kernel

DEPTH = 10  # rows in the longest word
WORDS = 2000  # of one length that are extended, at most
FEWEST = 8  # rows that a word needs to be extended, and a new state to be made
SPACING = 50  # rows between the places where a recording without a reset is entered
PURE = 0.99  # share of one output, below which there is a mixture
OVERLAP = 0.3


def merged_labels(rows: Rows) -> Integers:
    """(rows,): a state for each row, or −1 where the flow did not reach."""
    pairs, (leaf, parent, context) = rows.pairs[2], _word_tree(rows)
    entries = np.flatnonzero(rows.links == START) if rows.reset else _entries(rows)
    tree = leaf, parent, context, np.searchsorted(context, np.arange(context[-1] + 2))
    size = min(rows.max_states, (1 << 25) // len(parent) + 1)
    counts, targets = np.zeros((size, len(parent)), np.int32), np.full((size, pairs.max() + 1), -1)
    labels, ends = np.full(len(rows), -1), np.append(rows.begins[1:], True)
    _merge(entries, (pairs, ends, labels), tree, counts, targets, rows.width > 1)
    return labels


def _word_tree(rows: Rows) -> tuple[Integers, Integers, Integers]:
    """The longest word that starts on each row; and each word's parent, and its context.

    Word 0 is empty. Words share a context if they differ only in their last output.
    """
    (pair_input, _, pairs), ends = rows.pairs, np.append(rows.begins[1:], True)
    at, leaf = np.arange(len(rows)), np.zeros(len(rows), np.int64)
    parents, contexts, words = [np.array([-1])], [np.array([-1])], 1
    for depth in range(DEPTH):
        keys = leaf[at] * len(pair_input) + pairs[at + depth]
        word = renumber(keys)
        distinct = np.empty(word.max(initial=-1) + 1, np.int64)
        distinct[word] = keys
        parent, pair = np.divmod(distinct, len(pair_input))
        parents.append(parent)
        contexts.append(parent * rows.width + pair_input[pair])
        leaf[at], words = words + word, words + len(distinct)
        at = at[(np.bincount(word) >= max(FEWEST, len(rows) // WORDS))[word] & ~ends[at + depth]]
    return leaf, np.concatenate(parents), renumber(np.concatenate(contexts) + 1)


def _entries(rows: Rows) -> Integers:
    """Rows that follow one long and common word, and so are likely to share a state."""
    at, pairs = np.flatnonzero(~rows.begins), rows.pairs[2]
    for lag in range(1, DEPTH + 1):
        before = pairs[at - lag]
        longer = at[before == np.bincount(before, minlength=1).argmax()]
        if len(longer) < max(len(rows) // (4 * SPACING), 1):
            break
        at = longer
    return at[np.unique(at // SPACING, return_index=True)[1]]


@kernel()
def _merge(entries: Integers, rows: Any, tree: Any, counts: Any, targets: Any, data: bool) -> None:
    """The rows that wait at an arc are a list: `head` is its first, and `link` leads on."""
    pairs, ends, labels = rows
    leaf, parent, context, bounds = tree
    head, waiting = np.full(targets.shape, -1), np.zeros(targets.shape, np.int64)
    link, own = np.empty(len(pairs), np.int64), np.zeros(len(parent), np.int32)
    touched, marked = np.empty(len(bounds), np.int64), np.zeros(len(bounds), np.bool_)
    states, state, arrivals, threshold = 1, 0, entries, np.log(len(pairs))
    while True:
        for t in arrivals:
            s = state
            while labels[t] < 0:
                labels[t], word = s, leaf[t]
                while word > 0:
                    counts[s, word], word = counts[s, word] + 1, parent[word]
                if ends[t]:
                    break
                source, pair, s, t = s, pairs[t], targets[s, pairs[t]], t + 1
                if s < 0:
                    link[t], head[source, pair] = head[source, pair], t
                    waiting[source, pair] += 1
                    break

        source, pair = divmod(np.argmax(waiting[:states]), waiting.shape[1])
        if not waiting[source, pair]:
            return
        arrivals, t, listed = np.empty(waiting[source, pair], np.int64), head[source, pair], 0
        for k in range(len(arrivals)):
            arrivals[k], word, t = t, leaf[t], link[t]
            while word > 0:
                if not marked[context[word]]:
                    marked[context[word]], touched[listed], listed = True, context[word], listed + 1
                own[word], word = own[word] + 1, parent[word]
        contexts = np.sort(touched[:listed])

        may_grow = states < len(counts) and len(arrivals) >= FEWEST
        state, least = states, np.inf
        for s in range(states):
            total = _difference(own, counts[s], 1, 1 + waiting.shape[1], False)
            for c in contexts:
                difference = _difference(own, counts[s], bounds[c], bounds[c + 1], data)
                total += difference if difference < threshold or not may_grow else np.inf
                if total == np.inf:
                    break
            if total < least:
                state, least = s, total
        for c in contexts:
            own[bounds[c] : bounds[c + 1]], marked[c] = 0, False
        targets[source, pair], waiting[source, pair], states = state, 0, max(states, state + 1)


@kernel(error_model="numpy")
def _difference(ours: Any, theirs: Any, first: int, stop: int, data: bool) -> float:
    """Nats of evidence that two sets of counts differ; negative if they are alike."""
    n = m = most_ours = most_theirs = 0
    for word in range(first, stop):
        n, m = n + ours[word], m + theirs[word]
        most_ours, most_theirs = max(most_ours, ours[word]), max(most_theirs, theirs[word])
    if m == 0:
        return 0.0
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
    return evidence - 0.5 * max(kinds - 1, 1) * np.log(1 + n * m / (n + m))
