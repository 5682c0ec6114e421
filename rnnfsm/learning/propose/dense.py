"""Sharpen clusters that are still far from pure, by online expectation-maximisation.

    P(y, s' | s, x) = T[(x, y), s, s']

When each cluster mixes many true states, drawn paths are mostly chance and the faint structure
in them is lost, so this stage keeps expected counts in dense matrices. Three things make states
pure sooner. The next state may depend on the output. Output probabilities are sharpened,
because a true state has one output for each input. Transition probabilities are flattened a
little, which erodes those that only fit the noise.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rnnfsm.inference.rows import FOLLOWS, Integers, Rows, renumber
from rnnlab.monitor import Monitor

MAX_PAIRS = 100  # of input and output: there is a matrix for each
WINDOW = 50
MARGIN = 10  # rows at either end of a window, whose state it does not show
MAX_STEPS = 480
STEP_SIZE = 0.85
POWER = 3.0
TEMPERING = 2.2  # transition probabilities are raised to the power 1 − TEMPERING / states
NOISE = 0.06
CHECK = 10  # steps over which losses are averaged

Array = NDArray[np.float32]


def has_memory(rows: Rows) -> bool:
    """Whether there are few pairs, and the two rows before tell anything about an output.

    The second is a χ² test at 4σ. It fails on coin flips and scramblers, and saves their time.
    """
    pair_input, _, pairs = rows.pairs
    kinds = len(pair_input)
    if kinds > MAX_PAIRS:
        return False
    context = renumber((np.roll(pairs, 2) * kinds + np.roll(pairs, 1)) * rows.width + rows.inputs)
    event = renumber(context * kinds + pairs)
    chance = np.bincount(pairs)[pairs] / np.bincount(rows.inputs)[rows.inputs]
    statistic = (np.bincount(event)[event] / np.bincount(context)[context] / chance - 1).sum()
    freedom = (context.max() + 1) * (kinds / rows.width - 1)
    return bool(statistic > freedom + 4 * np.sqrt(2 * freedom))


def sharpen(
    rows: Rows, labels: Integers, effort: float, random: np.random.Generator, monitor: Monitor
) -> Integers:
    """Purer labels. A row that the next does not follow counts as a pair of its own."""
    pair_input, _, pairs = rows.pairs
    size, kinds = int(labels.max()) + 1, len(pair_input) + 1
    pairs = np.where(np.roll(rows.links, -1) == FOLLOWS, pairs, kinds - 1)
    pair_input = np.append(pair_input, -1)
    siblings = (pair_input[:, None] == pair_input).astype(np.float32)
    batch = min(4 * size, len(rows) // (4 * WINDOW) + 1)
    counts = np.bincount(
        (pairs * size + labels) * size + np.roll(labels, -1), None, kinds * size**2
    )
    counts = (counts + 0.1 * counts.mean()) * batch * WINDOW / len(rows)
    counts = counts.astype(np.float32).reshape(kinds, size, size)

    losses: list[float] = []
    for step in monitor.progress(range(int(MAX_STEPS * effort)), "sharpening the clusters"):
        index = np.arange(WINDOW)[:, None] + random.integers(len(rows), size=batch)
        symbols, matrices = pairs[index % len(rows)], _matrices(counts, siblings)
        before, after, loss = _forward_backward(matrices, symbols)
        counts *= 1 - STEP_SIZE
        for kind, matrix in enumerate(matrices):
            at = symbols == kind
            counts[kind] += STEP_SIZE * matrix * (before[at].T @ after[at]) + 1e-9
        losses.append(loss)
        monitor.scalar("clusters/loss", loss, step)
        if len(losses) >= 3 * CHECK and _has_converged(losses):
            break
    return _likeliest(_matrices(counts, siblings), pairs)


def _has_converged(losses: list[float]) -> bool:
    """The loss has fallen steeply, as it does when states become pure, and then levelled off."""
    first, earlier, last = (
        np.mean(part) for part in (losses[:CHECK], losses[-2 * CHECK : -CHECK], losses[-CHECK:])
    )
    return bool(last < 0.7 * first and earlier - last < 0.05 * (first - last))


def _matrices(counts: Array, siblings: Array) -> Array:
    totals = counts.sum(axis=2)
    output = totals**POWER
    output = output / (siblings @ output) * (1 - NOISE) + NOISE / siblings.sum(axis=1)[:, None]
    size = counts.shape[1]
    tempered = counts ** (1 - TEMPERING / max(size, 64))
    return (tempered / tempered.sum(axis=2, keepdims=True) + 1e-3 / size) * output[..., None]


def _forward_backward(matrices: Array, symbols: Integers) -> tuple[Array, Array, float]:
    """For (time, batch) symbols: α before each row, β after it, and the mean loss."""
    shape = (*symbols.shape, matrices.shape[1])
    before, after = np.empty(shape, np.float32), np.empty(shape, np.float32)
    scales = np.empty((*symbols.shape, 1), np.float32)
    belief = np.full(shape[1:], 1 / shape[2], np.float32)
    for t, row in enumerate(symbols):
        before[t] = belief
        belief = _multiply(belief, matrices, row)
        scales[t] = belief.sum(axis=1, keepdims=True)
        belief /= scales[t]
    message, reverse = np.ones_like(belief), matrices.transpose(0, 2, 1).copy()
    for t in reversed(range(len(symbols))):
        after[t] = message / scales[t]
        message = _multiply(after[t], reverse, symbols[t])
    return before, after, -float(np.log(scales[MARGIN:]).mean())


def _multiply(vectors: Array, matrices: Array, which: Integers) -> Array:
    """vectors[b] @ matrices[which[b]], as one product for each matrix."""
    order, result = np.argsort(which), np.empty_like(vectors)
    bounds = np.searchsorted(which[order], np.arange(len(matrices) + 1))
    for matrix, (low, high) in zip(matrices, pairwise(bounds.tolist()), strict=True):
        result[order[low:high]] = vectors[order[low:high]] @ matrix
    return result


def _likeliest(matrices: Array, pairs: Integers) -> Integers:
    """The likeliest state of each row, from overlapping windows."""
    firsts, parts = np.arange(0, len(pairs), WINDOW) - MARGIN, []
    for batch in np.array_split(firsts, len(firsts) // 512 + 1):
        index = np.arange(WINDOW + 2 * MARGIN)[:, None] + batch
        before, after, _ = _forward_backward(matrices, pairs[index % len(pairs)])
        parts.append((before[MARGIN:-MARGIN] * after[MARGIN - 1 : -MARGIN - 1]).argmax(axis=2).T)
    return renumber(np.concatenate(parts).ravel()[: len(pairs)])
