"""Are the misses noise? The one test: does some group of rows hold too many of them?

The surprise is −log of an exact binomial tail, less the log of the number of groups that could
have been picked.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtrc

from rnnfsm.inference.fit import Fit
from rnnfsm.inference.rows import FOLLOWS, Floats, Integers, Mask, Rows


@dataclass(frozen=True)
class Pattern:
    """A way in which the misses may not be noise."""

    description: str  # completes "the misses ..."
    surprise: float  # −log of the chance of finding one so strong in noise
    row: int | None = None  # where it begins


class Misses:
    """A machine's run over some rows: those that count (`at`), and those that were `missed`.

    Args:
        rows: The rows.
        states: (rows,): the state before each.
        predicted: (rows,): the machine's output, coded as the rows' are, or −1 if it gives none.
        wrong: (rows,): where that is missed.
        uneven: Noise may be this many times as frequent in one group as outside it.
    """

    def __init__(
        self, rows: Rows, states: Integers, predicted: Integers, wrong: Mask, uneven: float = 1.0
    ) -> None:
        self.rows, self.states, self.predicted = rows, states, predicted
        self.wrong, self.uneven, self.cells = wrong, uneven, states * rows.width + rows.inputs
        self.at = np.flatnonzero((predicted >= 0) & (rows.outputs >= 0) & rows.settled)
        self.missed = self.at[wrong[self.at]]
        self.flip = len(self.missed) / (len(self.at) + 1)
        self.moved: Mask = np.roll(states, -1) != states

    @classmethod
    def of(cls, fit: Fit, uneven: float = 1.0) -> "Misses":
        """Those on the path of `fit`."""
        return cls(fit.rows, fit.states, fit.predicted, fit.misses, uneven)

    def rate(self, rows: ArrayLike) -> Floats:
        """The rate of misses that noise may have in a group of so many rows."""
        weight = len(self.at) + 1 + (self.uneven - 1) * np.asarray(rows, float)
        return np.minimum(self.uneven * len(self.missed) / weight, 0.99)

    def worst(self, group: Integers, tests: float = 1) -> tuple[int, float]:
        """The group with the most surprising misses, and that surprise as one of `tests`."""
        rows = np.bincount(group[self.at])
        surprise = excess(np.bincount(group[self.missed], None, len(rows)), rows, self.rate(rows))
        worst = int(surprise.argmax())
        return worst, surprise[worst] - np.log(tests * np.count_nonzero(rows))


def since(counted: Mask, clearing: Mask, links: ArrayLike) -> Integers:
    """(rows,): how many `counted` rows there were since the last `clearing` one, or cut."""
    total: Integers = np.cumsum(counted) - counted
    cleared = np.roll(clearing, 1) | (np.asarray(links) != FOLLOWS)
    return total - np.maximum.accumulate(total * cleared)


def excess(misses: ArrayLike, rows: ArrayLike, rate: ArrayLike) -> Floats:
    """−log P(at least so many misses in so many rows); Chernoff's bound at the two extremes."""
    k, n, p = np.broadcast_arrays(*np.atleast_1d(misses, rows, rate))
    share = np.clip(k / np.maximum(n, 1), 1e-12, 1 - 1e-12)
    bound = n * (share * np.log(share / p) + (1 - share) * np.log((1 - share) / (1 - p)))
    result = np.where(share > p, bound, 0.0)
    near = (result > 2) & (result < 500)
    result[near] = -np.log(bdtrc(k[near] - 1, n[near], p[near]))
    return result


def best_stretch(scores: Floats) -> tuple[float, slice]:
    """The shortest run of `scores` with the greatest sum."""
    totals = np.append(0, np.cumsum(scores.round(6))).round(5)
    stop = int(np.argmax(totals - np.minimum.accumulate(totals)))
    start = stop - int(np.argmin(totals[stop::-1]))
    return totals[stop] - totals[start], slice(start, stop)
