"""What the stimulus never tried, though random inputs would have.

A recording says nothing of a word that it never applied, however often each of the word's
transitions was taken: a hidden state may lie behind it. Words are grown from every state, an
input at a time. If a word was applied `n` times, random inputs would have followed it with the
input `x` about `n · chance[x]` times; so would they if the word itself was due `n` times. A word
is *untried* if it was applied once at most, and Poisson's law rules out bad luck.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import pdtr

from rnnfsm.inference.rows import renumber

FEW = 2  # times
FALSE_ALARM = 0.02  # over the number of rows, which far exceeds the words that could fail by luck
BIAS = 3  # times rarer than under random inputs, that a word may grow by many small biases
LONGEST = 64


class Untried(NamedTuple):
    """Inputs that were hardly ever applied from a state."""

    state: int
    word: tuple[int, ...]
    taken: int  # times
    due: float  # times, under random inputs


def untried_words(
    states: ArrayLike, inputs: ArrayLike, starts: ArrayLike, chances: ArrayLike | None = None
) -> list[Untried]:
    """The shortest words that a recording avoids, those most overdue first.

    Args:
        states: (rows,): the state before each row, or −1 where it is not known.
        inputs: (rows,): input codes from 0, or −1 where not known.
        starts: The rows that do not follow the one before.
        chances: (codes,): how likely random inputs make each code; by default all alike. It may
            list codes that never occur.

    Returns:
        Words of one length. There are none if the inputs were as varied as random ones.
    """
    states, inputs = np.asarray(states, np.int64), np.asarray(inputs, np.int64)
    width = int(inputs.max()) + 1
    chances = np.full(width, 1 / width) if chances is None else np.asarray(chances, float)
    barred = np.append(inputs < 0, True)  # rows that no word may enter from the one before
    barred[np.asarray(starts, np.int64)] = True
    level = FALSE_ALARM / len(inputs)

    at = np.flatnonzero((states >= 0) & (inputs >= 0))  # where each word's last input stands
    group = renumber(states[at])
    due = np.zeros(group.max(initial=-1) + 1)
    for length in range(1, LONGEST + 1):
        if not len(at):
            break
        cell = group * len(chances) + inputs[at]
        taken = np.bincount(cell, minlength=len(due) * len(chances))
        sizes = np.bincount(group, minlength=len(due))
        due = np.outer(np.maximum(due, sizes), chances).ravel()
        owed = np.maximum(due / BIAS, np.outer(sizes, chances).ravel())
        few = np.flatnonzero((taken < FEW) & (owed > -np.log(level)))
        if len(few := few[pdtr(taken[few], owed[few]) < level]):
            last = np.zeros(len(due), np.int64)
            last[group] = at
            found = []
            for index in few[np.argsort(-due[few], kind="stable")].tolist():
                t = last[index // len(chances)] - length + 1
                word = (*inputs[t : t + length - 1].tolist(), index % len(chances))
                found.append(Untried(int(states[t]), word, int(taken[index]), float(due[index])))
            return found
        kept = ~barred[at + 1] & (due[cell] * chances.max() > -np.log(level))
        going_on = np.bincount(cell[kept], minlength=len(due))
        due = (due * going_on / np.maximum(taken, 1))[going_on > 0]
        at, group = at[kept] + 1, (np.cumsum(going_on > 0) - 1)[cell[kept]]
    return []
