"""The values that a neuron's four gate arguments can take together."""

from collections.abc import Callable
from dataclasses import dataclass

from estimator.proof.system import ROUNDING, Array, System, namespace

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
        xp = namespace(self.centre)

        def double(values: Array, negated: Array) -> Array:
            copy = xp.stack([values[0], values[1], -negated[2], values[3]])
            return xp.concatenate([copy, values], axis=1)

        return Gates(
            double(self.centre, self.centre),
            double(self.generators, self.generators),
            xp.concatenate([self.rounding, self.rounding], axis=1),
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
    xp, n = namespace(system.bias), system.units
    weight = xp.concatenate([system.input_weight, system.recurrent_weight], axis=1)
    weight, bias = weight.reshape(4, n, -1), system.bias.reshape(4, n)
    low = xp.concatenate([system.input_low, hidden_low])
    high = xp.concatenate([system.input_high, hidden_high])
    centre, generators = weight @ ((high + low) / 2) + bias, weight * ((high - low) / 2)
    rounding = ROUNDING * (1 + abs(bias) + 2 * abs(weight) @ xp.maximum(high, -low))
    radius = abs(generators).sum(2) + rounding
    return Gates(centre, generators, rounding, centre - radius, centre + radius)
