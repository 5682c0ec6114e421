"""How much a log's numbers may have been rounded when they were written."""

import numpy as np

from estimator.proof.system import Array

MOST_DIGITS = {10: 6, 2: 12}  # numbers with more are given the rounding of float32, several times


def written_rounding(values: Array) -> Array:
    """Half of the coarsest step on which each column of `values` (T, k) may have been written.

    That is a unit in the last place of its largest value, which covers a fixed number of decimals,
    of significant digits and of bits alike; or the step of a converter, if the values keep to one.
    No column is taken as exact: 0.5 may be a set point, or 0.46 written with one digit.
    """
    columns = (np.unique(column[np.isfinite(column)]) for column in values.T)
    return np.array([_step(levels) / 2 if len(levels) else 0.0 for levels in columns])


def _step(levels: Array) -> float:
    decimal, binary = (_last_place(abs(levels[levels != 0]), base) for base in MOST_DIGITS)
    step, gaps = max(decimal, binary), np.diff(levels)
    if len(gaps) > 1:
        counts = (gaps / gaps.min()).round()
        grid = gaps.sum() / counts.sum()
        if (abs(gaps - counts * grid) <= min(2 * decimal, grid / 8)).all():
            return max(step, grid + min(2 * decimal, abs(gaps - counts * grid).max()))
    return step


def _last_place(sizes: Array, base: int) -> float:
    if not sizes.size:
        return 1.0
    leading = float(base) ** np.floor(np.log(sizes) / np.log(base) + 1e-12)
    for digits in range(MOST_DIGITS[base]):
        steps = sizes / leading * base**digits
        if (abs(steps - steps.round()) < 1e-7 * steps).all():  # even if since stored in float32
            return leading.max() / base**digits
    return 2e-6 * sizes.max()
