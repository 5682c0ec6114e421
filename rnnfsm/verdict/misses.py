"""Are the misses noise? The one test: does some group of rows hold too many of them?

The surprise is −log of an exact binomial tail, less the log of the number of groups that could
have been picked.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtrc

from rnnfsm.inference.fit import Fit
from rnnfsm.inference.rows import FOLLOWS, Floats, Integers, Mask


@dataclass(frozen=True)
class Pattern:
    """A way in which the misses may not be noise."""

    description: str  # completes "the misses ..."
    surprise: float  # −log of the chance of finding one so strong in noise
    row: int | None = None  # where it begins


class Misses:
    """The scored rows after start-up (`at`), and those of them that were `missed`.

    Noise may be `uneven` times as frequent in one group as outside it.
    """

    def __init__(self, fit: Fit, uneven: float = 1.0) -> None:
        self.fit, self.rows, self.uneven = fit, fit.rows, uneven
        self.at = np.flatnonzero(fit.scored & fit.rows.settled)
        self.missed = self.at[fit.misses[self.at]]
        self.flip = len(self.missed) / (len(self.at) + 1)
        self.moved: Mask = np.roll(fit.states, -1) != fit.states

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
