"""States proposed by a recurrent network, where the evidence is too sparse for a split.

Two states may differ only under a rare input, so that few rows tell them apart. A network that
has learned the difference knows it on every row: it is asked what the output would have been under
that input. Its answers divide the state, and the search then finds what leads to each part.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from rnnfsm.inference.rows import renumber
from rnnfsm.rtl.control import Control, build
from rnnfsm.rtl.search import sharpened
from rnnfsm.rtl.trees import Rows

if TYPE_CHECKING:
    from rnnfsm.nn.predictor import Trained

NEARLY = (0.05, 0.002)  # the shares of misses up to which a network is asked, and then another
UPDATES = 700
ROUNDS = 2
EFFORT = 50_000  # at least, for each round
QUESTIONS = 3  # for each state
SMALLEST = 10  # rows of a part


def taught(found: list[Control], random: np.random.Generator, device: str) -> Iterator[Control]:
    """Starts from the best model so far, while that is nearly right and improves."""
    for nearly in NEARLY:
        model = min(found, key=lambda model: model.cost)
        if not 0 < model.misses < nearly * len(task := model.task):
            return
        from rnnfsm.nn.predictor import train_predictor

        rows = task.table.bits, task.outputs, task.outputs
        teacher = train_predictor(*rows, updates=UPDATES, random=random, device=device)
        for _ in range(ROUNDS):
            task.effort.left = max(task.effort.left, EFFORT)
            yield sharpened(build(task, _divided(model, teacher)))
            if found[-1].cost >= model.cost:
                break
            model = found[-1]


def _divided(model: Control, teacher: "Trained") -> Rows:
    """The labels, with each state divided by the answers to the inputs that it misses most."""
    labels, bits = model.labels.copy(), model.task.table.bits
    for index, state in enumerate(model.states):
        rows, outputs = np.flatnonzero(model.labels == index), state.pairs[state.actions, 0]
        parts = np.zeros(len(rows), np.int64)
        for leaf in sorted(state.tree.leaves(), key=lambda leaf: -leaf.misses)[:QUESTIONS]:
            seen = np.bincount(outputs[leaf.rows])
            if np.count_nonzero(seen) > 1:
                usual, other = np.argsort(-seen, kind="stable")[:2]
                asked = state.rows[leaf.rows[outputs[leaf.rows] == other]]
                odds = [teacher.answers(rows, bits[row]) for row in asked[:: 1 + len(asked) // 4]]
                mean = np.mean(odds, axis=0)
                parts = 2 * parts + (mean[:, other] > mean[:, usual])
        sizes = np.bincount(parts)
        parts = np.where(sizes[parts] < SMALLEST, sizes.argmax(), parts)
        labels[rows] += parts * len(model.states)
    return renumber(labels)
