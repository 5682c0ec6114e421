"""The usual test of an LSTM's stability, kept as a baseline."""

import numpy as np

from estimator.proof.system import Array, System, sigmoid


def norm_test(system: System) -> Array:
    """A number that is below 1 if the network forgets its initial state.

    From Terzi, Bonassi, Farina and Scattolini, "Learning model predictive control with long
    short-term memory networks". With σⱼ = σ(‖[Wⱼ Uⱼ bⱼ]‖∞), φ = tanh ‖[W_g U_g b_g]‖∞,
    c̄ = σ_i φ / (1 − σ_f) and α = ¼ c̄ ‖U_f‖ + σ_i ‖U_g‖ + ¼ φ ‖U_i‖, it is the spectral radius of

        ⎡ σ_f        α                         ⎤
        ⎣ σ_o σ_f    σ_o α + ¼ tanh(c̄) ‖U_o‖ ⎦
    """
    n = system.units
    rows = abs(system.input_weight) @ np.maximum(system.input_high, -system.input_low)
    rows = rows + abs(system.recurrent_weight).sum(1) + abs(system.bias)
    a_i, a_f, a_g, a_o = np.amax(rows.reshape(4, n), 1)
    u_i, u_f, u_g, u_o = np.linalg.svdvals(system.recurrent_weight.reshape(4, n, n))[:, 0]
    i, f, g, o = sigmoid(a_i), sigmoid(a_f), np.tanh(a_g), sigmoid(a_o)
    cell = i * g / sigmoid(-a_f)
    alpha = cell * u_f / 4 + i * u_g + g * u_i / 4
    through_output = np.tanh(cell) * u_o / 4
    half_trace = (f + o * alpha + through_output) / 2
    return half_trace + np.sqrt(half_trace**2 - f * through_output)
