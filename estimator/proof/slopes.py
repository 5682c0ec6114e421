"""Intervals for the six slopes through which one neuron passes the observer's error on."""

from estimator.proof.box import Box
from estimator.proof.gates import gates_of
from estimator.proof.system import Array, System, namespace, sigmoid


def slope_ranges(system: System, box: Box) -> tuple[Array, Array]:
    """The middles and radii (6, n) of Δt, Δo, F, Δi, Δf and Δg in

        e_h = Δt e_c + Δo e_z                                 Δt ∈ ô·[0, 1]   Δo ∈ tanh(c)·σ′
        e_c⁺ = F e_c + (Δi Ui + Δf Uf + Δg Ug) e_h − K e_y    F = f̂   Δi ∈ g·σ′   Δf ∈ c·σ′
                                                              Δg ∈ î·tanh′

    Each product pairs the plant's c with the observer's gates, so ĉ needs no limit. The observer's
    clamps scale Δt and Δo by a factor in [0, 1], which their intervals absorb since they hold 0.
    """
    xp = namespace(system.bias)
    gates = gates_of(system, box.hidden_low, box.hidden_high)
    nearest, farthest = (
        xp.clip(0 * gates.low, gates.low, gates.high),
        xp.maximum(-gates.low, gates.high),
    )
    points = xp.stack([gates.low, gates.high, nearest, farthest])
    values, g = sigmoid(points), xp.tanh(points[:, 2])
    least, most = values[:2]
    steep, flat = values[2:] * (1 - values[2:])
    low = [
        0 * most[3],
        xp.tanh(box.cell_low) * steep[3],
        least[1],
        xp.minimum(g[0] * steep[0], g[0] * flat[0]),
        box.cell_low * steep[1],
        least[0] * (1 - g[3] ** 2),
    ]
    high = [
        most[3],
        xp.tanh(box.cell_high) * steep[3],
        most[1],
        xp.maximum(g[1] * steep[0], g[1] * flat[0]),
        box.cell_high * steep[1],
        most[0] * (1 - g[2] ** 2),
    ]
    lows, highs = xp.stack(low), xp.stack(high)
    return (highs + lows) / 2, (highs - lows) / 2 + 1e-12
