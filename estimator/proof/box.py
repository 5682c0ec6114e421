"""A box that holds the state of an LSTM whose inputs stay in their range.

While h stays in a box, c tends to the interval spanned by i·g / (1 − f), and that limits the next
h. Starting from |h| ≤ 1, each such sweep gives a box that every run enters, from any state.
Each box is stretched to hold zero, so a run from the zero state is in all of them throughout.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np

from estimator.proof import gru
from estimator.proof.system import CELL_ROUNDING, ROUNDING, Array, System, sigmoid

MOST_SWEEPS = 100
SETTLED = 1e-3  # a sweep that shrinks every limit by less than this share is the last
TINY = 1e-9  # tangents to log tanh are taken no nearer to zero


@dataclass(frozen=True, eq=False)
class Box:
    """Limits (n,) on c and h. Every run enters the box, and a run from zero never leaves it."""

    cell_low: Array
    cell_high: Array
    hidden_low: Array
    hidden_high: Array


# From a point (4, n) to a plane above some function: its value at the centre, and its slopes.
Tangent = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Gates:
    """The zonotope a = centre + generators·x + rounding·r, with |x| ≤ 1 and |r| ≤ 1.

    The first axis runs over the gates i, f, g and o. One x, made of u and h, drives all four, so
    they are seldom at their extremes together.
    """

    centre: Array  # (4, n)
    generators: Array  # (4, n, m + n)
    rounding: Array  # (4, n)
    low: Array  # (4, n)
    high: Array  # (4, n)

    def mirrored(self) -> "Gates":
        """These n neurons, after n copies with g negated: upper limits on those are lower ones."""

        def double(values: Array, negated: Array) -> Array:
            copy = np.stack([values[0], values[1], -negated[2], values[3]])
            return np.concatenate([copy, values], axis=1)

        return Gates(
            double(self.centre, self.centre),
            double(self.generators, self.generators),
            np.concatenate([self.rounding, self.rounding], axis=1),
            double(self.low, self.high),
            double(self.high, self.low),
        )

    def peak(self, tangent: Tangent, point: Array) -> Array:
        """An upper limit (n,) on a function that lies under all the planes that `tangent` gives.

        Any plane would do. A good one touches near the maximum, so `point` first moves to the
        corner that its own plane favours, softened to keep the result continuous in the weights.
        """
        direction = (tangent(point)[1][:, :, None] * self.generators).sum(0)
        size = abs(direction)
        corner = direction / (size + 0.05 * size.mean(1)[:, None] + 1e-30)
        value, slopes = tangent(self.centre + (self.generators * corner).sum(2))
        direction = (slopes[:, :, None] * self.generators).sum(0)
        return value + abs(direction).sum(1) + (abs(slopes) * self.rounding).sum(0)


def gates_of(system: System, hidden_low: Array, hidden_high: Array) -> Gates:
    """The arguments W u + U h + b, for u in its range and h between the limits."""
    n = system.units
    weight = np.concatenate([system.input_weight, system.recurrent_weight], axis=1)
    weight, bias = weight.reshape(4, n, -1), system.bias.reshape(4, n)
    low = np.concatenate([system.input_low, hidden_low])
    high = np.concatenate([system.input_high, hidden_high])
    centre, generators = weight @ ((high + low) / 2) + bias, weight * ((high - low) / 2)
    rounding = ROUNDING * (1 + abs(bias) + 2 * abs(weight) @ np.maximum(high, -low))
    radius = abs(generators).sum(2) + rounding
    return Gates(centre, generators, rounding, centre - radius, centre + radius)


def reach(system: System, *, sweeps: int | None = None, joint: bool = True) -> Box:
    """The box after `sweeps` sweeps, or once it has settled. Every such box is valid.

    `joint=False` treats the gates as independent: a looser box, at a fifth of the cost.
    """
    sequence = boxes(system, joint=joint)
    if sweeps is not None:
        return next(islice(sequence, sweeps - 1, None))
    for before, box in pairwise(sequence):
        width = box.hidden_high - box.hidden_low
        if (before.hidden_high - before.hidden_low <= (1 + SETTLED) * width).all():
            break
    return box


def boxes(system: System, *, joint: bool = True) -> Iterator[Box]:
    """Valid boxes, each with its h inside that of the one before."""
    if system.is_gru:
        yield from (Box(*limits) for limits in islice(gru.limits(system), MOST_SWEEPS))
        return
    n = system.units
    hidden = np.ones_like(system.bias[: 2 * n])  # −h_low, then h_high
    for _ in range(MOST_SWEEPS):
        gates = gates_of(system, -hidden[:n], hidden[n:]).mirrored()
        i, _, _, o = sigmoid(gates.high)
        leak = sigmoid(-gates.high[1])  # the least 1 − f
        cell = i * np.clip(np.tanh(gates.high[2]), 0.0, None) / leak
        if joint:
            cell = np.minimum(cell, _steady_cell(gates))
        drift = CELL_ROUNDING / leak
        cell = (cell + drift) / np.clip(1 - drift, 1e-12, None)
        hidden = np.minimum(hidden, o * np.tanh(cell))
        if joint:
            hidden = np.minimum(hidden, _next_hidden(gates, cell))
        yield Box(-cell[:n], cell[n:], -hidden[:n], hidden[n:])


def whole_space(system: System) -> Box:
    """A box whose clips change nothing: |h| ≤ 1, and tanh(20) is 1 in floating point."""
    ones = np.ones(system.units)
    return Box(-20 * ones, 20 * ones, -ones, ones)


def gate_error(system: System, box: Box) -> Array:
    """The largest e_z = Uo e_h (n,) between two runs in `box` that share their input."""
    if system.is_gru:
        return np.zeros(system.units)
    return abs(system.recurrent_weight[3 * system.units :]) @ (box.hidden_high - box.hidden_low)


def _steady_cell(gates: Gates) -> Array:
    """An upper limit on i·g / (1 − f).

    Where g > 0 its logarithm is log σ(a_i) + log tanh(a_g) − log σ(−a_f). The first two terms are
    concave and lie under their tangents; the last is convex and lies under its chord.
    """
    first, last = -np.log(sigmoid(-gates.low[1])), -np.log(sigmoid(-gates.high[1]))
    chord = (last - first) / (gates.high[1] - gates.low[1])
    least = np.clip(gates.high[2] / 4, TINY, None)

    def tangent(point: Array) -> tuple[Array, Array]:
        i, slope_i = _above_log_sigmoid(point[0], gates.centre[0])
        g, slope_g = _above_log_tanh(np.maximum(point[2], least), gates.centre[2])
        return i + g + (first + last) / 2, np.stack([slope_i, chord, slope_g, 0 * chord])

    return np.exp(np.clip(gates.peak(tangent, gates.high), None, 100.0))


def _next_hidden(gates: Gates, cell: Array) -> Array:
    """An upper limit on h⁺ = σ(a_o) tanh(c⁺) while c ≤ `cell`.

    Where g > 0, from a plane above c⁺ and tangents to log h⁺; elsewhere from c⁺ ≤ f·`cell`.
    """
    middle, slopes = _above_next_cell(gates, cell)

    def tangent(point: Array) -> tuple[Array, Array]:
        reached = middle + (slopes * (point[:3] - gates.centre[:3])).sum(0)
        t, slope_t = _above_log_tanh(np.clip(reached, cell / 4, cell), middle)
        o, slope_o = _above_log_sigmoid(point[3], gates.centre[3])
        return t + o, np.concatenate([slope_t * slopes, slope_o[None]])

    _, f, _, o = sigmoid(gates.high)
    rising = np.exp(np.clip(gates.peak(tangent, gates.high), None, 0.0))
    return np.maximum(rising, o * np.tanh(f * cell + CELL_ROUNDING * (1 + cell)))


def _above_next_cell(gates: Gates, cell: Array) -> tuple[Array, Array]:
    """A plane above f·`cell` + i·g where g ≥ 0: its value at the centre, and its slopes (3, n).

    With ī and ḡ the middles of their ranges, i·g = ī g + ḡ i − ī ḡ + (i − ī)(g − ḡ).
    """
    low, high = (
        np.stack([a[0], a[1], 2 * np.clip(a[2], floor, None)])
        for a, floor in ((gates.low, 0.0), (gates.high, 1e-6))
    )
    slope, over = _above_sigmoid(low, high)  # tanh(a) = 2 σ(2a) − 1
    least, most = sigmoid(low), sigmoid(high)
    i, g = (least[0] + most[0]) / 2, least[2] + most[2] - 1
    product = i * (2 * over[2] - 1) + g * over[0] - i * g
    product = product + (most[0] - i) * (most[2] - least[2])
    slopes = np.stack([g, cell, 4 * i]) * slope
    midway = cell * over[1] + product + CELL_ROUNDING * (1 + cell)
    return midway + slopes[2] * (gates.centre[2] - (low[2] + high[2]) / 4), slopes


def _above_sigmoid(low: Array, high: Array) -> tuple[Array, Array]:
    """A line above σ on an interval, parallel to its chord: its slope, and its value midway."""
    slope = np.clip((sigmoid(high) - sigmoid(low)) / (high - low), 1e-30, 0.25 - 1e-12)
    turn = 2 * np.log((1 + np.sqrt(1 - 4 * slope)) / (2 * np.sqrt(slope)))  # σ′(turn) = slope
    points = np.stack([low, np.clip(turn, low, high)])
    return slope, np.amax(sigmoid(points) - slope * (points - (low + high) / 2), 0)


def _above_log_sigmoid(point: Array, at: Array) -> tuple[Array, Array]:
    """The tangent to log σ at `point`: its value at `at`, and its slope."""
    value = sigmoid(point)
    return np.log(value) + (1 - value) * (at - point), 1 - value


def _above_log_tanh(point: Array, at: Array) -> tuple[Array, Array]:
    """The tangent to log tanh at `point` > 0: its value at `at`, and its slope."""
    value = np.tanh(point)
    slope = 1 / value - value
    return np.log(value) + slope * (at - point), slope
