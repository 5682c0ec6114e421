"""The condition under which the observer's error contracts. Solvers and checker all read it here.

The error is e = (e_c, e_z), where z is the output gate's argument, so that h = σ(z) tanh(c). Each
uncertain slope of `slopes.py` multiplies one signal p, and is its middle plus a part within its
radius r. Those parts add up to w_h in e_h and to w_c in the next e_c. By Cauchy–Schwarz, for any
multipliers λ > 0 and for each neuron,

    τ w² ≤ Σ λ p²    with    1/τ = Σ r²/λ,    summed over the slopes that make up that w.

With ‖e‖² = e_cᵀ Pc e_c + e_zᵀ Pz e_z, the error falls at the rate ρ if, for every v = (e, w) ≠ 0,

    ‖e⁺‖² + Σ λ p²  <  ρ² ‖e‖² + Σ τ w².
"""

from dataclasses import dataclass

from estimator.proof.box import Box
from estimator.proof.slopes import slope_ranges
from estimator.proof.system import Array, System, namespace

FAMILIES = (slice(0, 2), slice(2, 6))  # the slopes that make up w_h, and those that make up w_c


@dataclass(frozen=True, eq=False)
class Condition:
    """Each signal of the condition, as a linear map of v = (e_c, e_z, w_h, w_c)."""

    next_cell: Array  # (n, 4n) e_c⁺ before the correction −K e_y
    next_gate: Array  # (n, 4n) e_z⁺
    output: Array  # (p, 4n) e_y
    channels: Array  # (6, n, 4n) the signals p
    radius: Array  # (6, n)

    @property
    def units(self) -> int:
        return int(self.next_cell.shape[0])

    def corrected(self, gain: Array) -> Array:
        """The map (n, 4n) to e_c⁺."""
        return self.next_cell - gain @ self.output

    def spread(self, multipliers: Array) -> Array:
        """1/τ (2n,), for w_h and then w_c."""
        shares = self.radius**2 / multipliers
        return namespace(shares).concatenate([shares[family].sum(0) for family in FAMILIES])


def condition_of(system: System, box: Box) -> Condition:
    """The condition for a plant in `box` and an observer clamped to it."""
    xp, n = namespace(system.bias), system.units
    middle, radius = slope_ranges(system, box)
    identity = xp.eye(4 * n, dtype=middle.dtype, device=middle.device)
    e_c, e_z, w_h, w_c = identity.reshape(4, n, 4 * n)
    e_h = middle[0][:, None] * e_c + middle[1][:, None] * e_z + w_h
    gates = (system.recurrent_weight @ e_h).reshape(4, n, 4 * n)
    channels = xp.concatenate([xp.stack([e_c, e_z, e_c]), gates[:3]])
    next_cell = (middle[2:, :, None] * channels[2:]).sum(0) + w_c
    output = system.measurement @ (e_c if system.on_cell else e_h)
    return Condition(next_cell, gates[3], output, channels, radius)
