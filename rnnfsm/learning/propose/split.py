"""Divide the states whose future depends on their past.

A clue is any fact about the past of each row, such as the edge by which its state was entered.
Within each state, alternating conditional expectations find the function of the clue that
correlates best with what follows (the output and the next state), and the rows are divided by
it. A division is worth the log-likelihood that it gains on rows left out one at a time.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from rnnfsm.inference.rows import FOLLOWS, Floats, Integers, Mask, Rows, latest, renumber, sums

ITERATIONS = 8
SHRINK = 3.0  # rows of zero added to every mean
WORTH = 4.0  # nats


def past_clues(rows: Rows, labels: Integers, random: np.random.Generator) -> Iterator[Integers]:
    """The last edge; it and its output; the last edge that changed the state; an older edge."""
    edges = labels * rows.width + rows.inputs + 1

    def before(values: Integers) -> Integers:
        return np.where(rows.links == FOLLOWS, np.roll(values, 1), 0)

    last = before(edges)
    yield last
    yield before(edges * (len(rows.output_names) + 1) + rows.outputs + 1)
    entered = (labels != np.roll(labels, 1)) | rows.begins
    yield last[latest(entered)]
    yield np.roll(last, random.geometric(0.4))


def split(
    rows: Rows, labels: Integers, clues: Iterable[Integers], random: np.random.Generator
) -> Integers:
    """Divide each state in two by its best clue, if that is worth it."""
    future = _Future(rows, labels)
    gains, sides = np.zeros(future.size), np.zeros(len(rows), bool)
    for clue in clues:
        side, gain = future.divide(renumber(clue * future.size + labels), random)
        sides = np.where((gain > gains)[labels], side, sides)
        gains = np.maximum(gain, gains)
    best = np.argsort(-gains)[: max(rows.max_states - future.size, 0)]
    chosen = np.isin(labels, best[gains[best] > WORTH])
    return renumber(2 * labels + (sides & chosen))


class _Future:
    """What follows each row, numbered so that no two cells (state, input) share a number."""

    def __init__(self, rows: Rows, labels: Integers) -> None:
        self.labels, self.size = labels, int(labels.max()) + 1
        self.cell = labels * rows.width + rows.inputs
        target = np.full(len(rows), self.size)
        target[rows.linked] = labels[rows.linked + 1]
        self.events = (
            renumber(self.cell * (len(rows.output_names) + 1) + rows.outputs + 1),
            renumber(self.cell * (self.size + 1) + target),
        )
        self.cell_rows = np.bincount(self.cell)[self.cell]
        self.event_rows = [np.bincount(event)[event] for event in self.events]
        self.state_rows = np.bincount(labels)

    def divide(self, clue: Integers, random: np.random.Generator) -> tuple[Mask, Floats]:
        """The side of each row, and the gain of each state."""
        weight = 1 / (np.bincount(clue)[clue] + SHRINK)
        score = random.standard_normal(clue.max() + 1)[clue]
        for _ in range(ITERATIONS):
            echo = self._echo(score)
            score = sums(clue, echo)[clue] * weight
            scale = self._mean(score * score) ** -0.5
            score *= scale
        middle = self._mean(score**3) / 2  # halfway between the two values of a two-valued score
        return score > middle, self._gain(score - echo * weight * scale > middle)

    def _echo(self, score: Floats) -> Floats:
        """The mean score of the other rows with the same event, over that of the whole cell."""
        score = score - sums(self.cell, score)[self.cell] / self.cell_rows
        output, target = (
            (sums(event, score)[event] - score * (1 - count / self.cell_rows)) / (count + SHRINK)
            for event, count in zip(self.events, self.event_rows, strict=True)
        )
        return output + target

    def _mean(self, values: Floats) -> Floats:
        return (sums(self.labels, values) / self.state_rows + 1e-18)[self.labels]

    def _gain(self, side: Mask) -> Floats:
        def others(group: Integers) -> Integers:
            return np.bincount(2 * group + side)[2 * group + side] - 1

        gain, peers = np.zeros(len(side)), others(self.cell)
        for event, count in zip(self.events, self.event_rows, strict=True):
            pooled = (count - 0.5) / (self.cell_rows - 0.5)
            ratio = (others(event) / pooled + SHRINK) / (peers + SHRINK)
            gain += np.log(ratio) * (count > 1)
        return sums(self.labels, gain)
