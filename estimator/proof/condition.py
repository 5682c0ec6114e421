"""The condition under which the observer's error contracts. Solvers and checker all read it here.

The error is e = (e_c, e_d, e_z), where d is the disturbance's state, if there is one, and z is the
output gate's argument, so that h = σ(z) tanh(c). Each
uncertain slope of `slope_ranges` multiplies one signal p, and is its middle plus a part within its
radius r. Those parts add up to w_h in e_h and to w_c in the next e_c. By Cauchy–Schwarz, for any
multipliers λ > 0 and for each neuron,

    τ w² ≤ Σ λ p²    with    1/τ = Σ r²/λ,    summed over the slopes that make up that w.

With ‖e‖² = (e_c, e_d)ᵀ Pc (e_c, e_d) + e_zᵀ Pz e_z, the error falls at the rate ρ if, for every
v = (e, w) ≠ 0,

    ‖e⁺‖² + Σ λ p²  <  ρ² ‖e‖² + Σ τ w².
"""

from dataclasses import dataclass

import numpy as np

from estimator.proof import gru
from estimator.proof.box import Box, gates_of
from estimator.proof.system import Array, System, sigmoid

FAMILIES = (slice(0, 2), slice(2, 6))  # the slopes that make up w_h, and those that make up w_c


@dataclass(frozen=True, eq=False)
class Condition:
    """Each signal of the condition, as a linear map of v = (e_c, e_d, e_z, w_h, w_c)."""

    next_cell: Array  # (n + q, v) the next (e_c, e_d), before the correction −K e_y
    next_gate: Array  # (n, v) e_z⁺
    output: Array  # (p, v) e_y
    channels: Array  # (6, n, v) the signals p
    radius: Array  # (6, n)

    @property
    def units(self) -> int:
        return len(self.next_gate)

    @property
    def order(self) -> int:
        """n + q."""
        return len(self.next_cell)

    def corrected(self, gain: Array) -> Array:
        """The map to the next (e_c, e_d)."""
        return self.next_cell - gain @ self.output

    def spread(self, multipliers: Array) -> Array:
        """1/τ (2n,), for w_h and then w_c."""
        shares = self.radius**2 / multipliers
        return np.concatenate([shares[family].sum(0) for family in FAMILIES])


def condition_of(system: System, box: Box) -> Condition:
    """The condition for a plant in `box` and an observer clamped to it."""
    n = system.units
    middle, radius = slope_ranges(system, box)
    identity = np.eye(system.order + 3 * n)
    e_c, e_d = identity[:n], identity[n : system.order]
    e_z, w_h, w_c = identity[system.order :].reshape(3, n, -1)
    wiring = _gru_signals if system.is_gru else _lstm_signals
    channels, direct, next_gate, e_h = wiring(system, middle[:, :, None], e_c, e_z, w_h)
    next_cell = direct + (middle[2:, :, None] * channels[2:]).sum(0) + w_c
    output = system.measurement @ (e_c if system.on_cell else e_h)
    if block := system.disturbance:
        next_cell = next_cell if block.cells is None else next_cell + block.cells @ e_d
        next_cell = np.concatenate([next_cell, block.dynamics @ e_d])
        output = output + block.output @ e_d
    return Condition(next_cell, next_gate, output, channels, radius)


def _lstm_signals(system: System, middle: Array, e_c: Array, e_z: Array, w: Array) -> Array:
    """Each slope's signal, the part of e_c⁺ that passes none of the last four, e_z⁺, and e_h."""
    e_h = middle[0] * e_c + middle[1] * e_z + w
    gates = (system.recurrent_weight @ e_h).reshape(4, system.units, -1)
    return np.stack([e_c, e_z, e_c, *gates[:3]]), 0, gates[3], e_h


def _gru_signals(system: System, middle: Array, e: Array, _: Array, w: Array) -> Array:
    """The same for a GRU, whose h stands in the place of c. It needs no e_z and fewer slopes.

        e_n = Δn Un e + Δr Ur e                Δn ∈ r̂·tanh′    Δr ∈ m·σ′·tanh′
        e⁺ = e_n + ẑ (e − e_n) + Δz Uz e       Δz ∈ (h − n)·σ′

    ẑ enters once, so that the proof knows that ẑ and 1 − ẑ add up to 1. With the reset first,

        s = Un (r̂ e + Δr Ur e)                             Δr ∈ h·σ′
        e⁺ = s/2 + ẑ (e − s/2) + Δz Uz e + Δn s            Δn ∈ (1 − ẑ)·(tanh′ − ½)
    """
    by_r, by_z, by_n = np.split(system.recurrent_weight, 3)
    first, none = e if system.reset_first else by_n @ e, 0 * e
    direct, s = middle[0] * first + middle[1] * (by_r @ e) + w, none
    if system.reset_first:
        direct = (s := by_n @ direct) / 2
    return np.stack([first, by_r @ e, e - direct, by_z @ e, s, none]), direct, none, e


def slope_ranges(system: System, box: Box) -> tuple[Array, Array]:
    """The middles and radii (6, n) of Δt, Δo, F, Δi, Δf and Δg in

        e_h = Δt e_c + Δo e_z                                 Δt ∈ ô·[0, 1]   Δo ∈ tanh(c)·σ′
        e_c⁺ = F e_c + (Δi Ui + Δf Uf + Δg Ug) e_h − K e_y    F = f̂   Δi ∈ g·σ′   Δf ∈ c·σ′
                                                              Δg ∈ î·tanh′

    Each product pairs the plant's c with the observer's gates, so ĉ needs no limit. The observer's
    clamps scale Δt and Δo by a factor in [0, 1], which their intervals absorb since they hold 0.
    """
    if system.is_gru:
        limits = (
            np.array([box.cell_low, box.cell_high]),
            np.array([box.hidden_low, box.hidden_high]),
        )
        lows, highs = gru.slopes(system, *limits)
        return (highs + lows) / 2, (highs - lows) / 2 + 1e-12
    gates = gates_of(system, box.hidden_low, box.hidden_high)
    nearest, farthest = (
        np.clip(0 * gates.low, gates.low, gates.high),
        np.maximum(-gates.low, gates.high),
    )
    points = np.stack([gates.low, gates.high, nearest, farthest])
    values, g = sigmoid(points), np.tanh(points[:, 2])
    least, most = values[:2]
    steep, flat = values[2:] * (1 - values[2:])
    low = [
        0 * most[3],
        np.tanh(box.cell_low) * steep[3],
        least[1],
        np.minimum(g[0] * steep[0], g[0] * flat[0]),
        box.cell_low * steep[1],
        least[0] * (1 - g[3] ** 2),
    ]
    high = [
        most[3],
        np.tanh(box.cell_high) * steep[3],
        most[1],
        np.maximum(g[1] * steep[0], g[1] * flat[0]),
        box.cell_high * steep[1],
        most[0] * (1 - g[2] ** 2),
    ]
    lows, highs = np.stack(low), np.stack(high)
    return (highs + lows) / 2, (highs - lows) / 2 + 1e-12
