"""A box that holds the state of an LSTM whose inputs stay in their range."""

from dataclasses import dataclass

from estimator.proof.system import ROUNDING, Array, System, namespace, sigmoid

SWEEPS = 60


@dataclass(frozen=True)
class Box:
    """Limits (n,) on c and h. Every run tends to the box, and a run from zero never leaves it."""

    cell_low: Array
    cell_high: Array
    hidden_low: Array
    hidden_high: Array


def gate_range(system: System, hidden_low: Array, hidden_high: Array) -> tuple[Array, Array]:
    """The least and greatest arguments (4, n) of the gates i, f, g and o."""
    xp = namespace(system.bias)
    weight = xp.concatenate([system.input_weight, system.recurrent_weight], axis=1)
    low = xp.concatenate([system.input_low, hidden_low])
    high = xp.concatenate([system.input_high, hidden_high])
    centre = weight @ ((high + low) / 2) + system.bias
    radius = abs(weight) @ ((high - low) / 2 + 2 * ROUNDING * xp.maximum(high, -low))
    radius = radius + ROUNDING * (1 + abs(system.bias))
    return (centre - radius).reshape(4, -1), (centre + radius).reshape(4, -1)


def reach(system: System, *, sweeps: int = SWEEPS) -> Box:
    """Shrink |h| ≤ 1 by `sweeps` rounds. Any number of them gives a valid box."""
    xp = namespace(system.bias)
    hidden_high = xp.ones_like(system.recurrent_weight[0])
    hidden_low = -hidden_high
    for _ in range(sweeps):
        low, high = gate_range(system, hidden_low, hidden_high)
        g = xp.clip(xp.tanh(xp.stack([-low[2], high[2]])), 0.0, None)
        cell = (sigmoid(high[0]) * g + ROUNDING) / sigmoid(-high[1])
        hidden = sigmoid(high[3]) * xp.tanh(cell)
        hidden_low, hidden_high = -hidden[0], hidden[1]
    return Box(-cell[0], cell[1], hidden_low, hidden_high)
