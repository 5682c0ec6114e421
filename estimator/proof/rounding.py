"""How much a log's numbers were rounded when they were written."""

import numpy as np

from estimator.proof.system import Array

MOST_DIGITS = 6  # numbers with more are given the rounding of float32, several times over


def written_rounding(values: Array, *, least_digits: int = 1) -> Array:
    """Half a unit in the last written place of each column's largest value, for `values` (T, k).

    That covers a fixed number of decimals and a fixed number of significant digits alike. A column
    with fewer than `least_digits` digits is taken as exact, as a set point of 0.5 would be.
    """
    return np.array([_rounding(column, least_digits) for column in values.T])


def _rounding(column: Array, least_digits: int) -> float:
    sizes = abs(column[np.isfinite(column) & (column != 0)])
    if not sizes.size:
        return 0.0
    decades = 10.0 ** np.floor(np.log10(sizes))
    for digits in range(1, MOST_DIGITS + 1):
        steps = sizes / decades * 10.0 ** (digits - 1)
        if (abs(steps - steps.round()) < 1e-7 * steps).all():  # even if since stored in float32
            return decades.max() * 10.0 ** (1 - digits) / 2 if digits >= least_digits else 0.0
    return 1e-6 * sizes.max()
