"""The condition under which the observer's error contracts."""

from estimator.proof.reach import Box, gate_range
from estimator.proof.system import Array, System, namespace, sigmoid


def slopes(system: System, box: Box) -> tuple[Array, Array]:
    """Centres and radii (6, n) of Δt, Δo, F, Δi, Δf, Δg."""
    xp = namespace(system.bias)
    low, high = gate_range(system, box.hidden_low, box.hidden_high)
    near, far = xp.clip(0 * low, low, high), xp.maximum(-low, high)
    steep, flat = (sigmoid(a) * sigmoid(-a) for a in (near, far))
    least, most = sigmoid(low), sigmoid(high)
    g_low, g_high = xp.tanh(low[2]), xp.tanh(high[2])
    lower = [
        0 * most[3],
        xp.tanh(box.cell_low) * steep[3],
        least[1],
        xp.minimum(g_low * steep[0], g_low * flat[0]),
        box.cell_low * steep[1],
        least[0] * (1 - xp.tanh(far[2]) ** 2),
    ]
    upper = [
        most[3],
        xp.tanh(box.cell_high) * steep[3],
        most[1],
        xp.maximum(g_high * steep[0], g_high * flat[0]),
        box.cell_high * steep[1],
        most[0] * (1 - xp.tanh(near[2]) ** 2),
    ]
    a, b = xp.stack(lower), xp.stack(upper)
    return (b + a) / 2, (b - a) / 2


def initial_scalings(system: System) -> Array:
    """A flat vector of free numbers from which P and the multipliers are made."""
    n, xp = system.units, namespace(system.bias)
    return xp.zeros(n * n + 7 * n, dtype=xp.float64, device=system.bias.device)


def factors(system: System, scalings: Array) -> tuple[Array, Array, Array]:
    n, xp = system.units, namespace(scalings)
    free = scalings[: n * n].reshape(n, n)
    rest = xp.exp(scalings[n * n :].reshape(7, n) - 1)
    return xp.tril(free, -1) + xp.diag(xp.exp(xp.diag(free))), rest[0], rest[1:]


def contraction(system: System, box: Box, gain: Array, scalings: Array, rate: float = 1.0) -> Array:
    """A matrix M such that ‖M‖₂ < 1 proves that the error falls at `rate`."""
    n, xp = system.units, namespace(scalings)
    mid, radius = slopes(system, box)
    root, z_root, weights = factors(system, scalings)
    eye = xp.eye(4 * n, dtype=xp.float64, device=scalings.device).reshape(4, n, 4 * n)
    e_c, e_z = xp.linalg.solve(root, eye[0]) / rate, eye[1] / z_root[:, None] / rate
    spread = (radius / weights) ** 2
    mid = mid[:, :, None]
    e_h = mid[0] * e_c + mid[1] * e_z + xp.sqrt(spread[:2].sum(0))[:, None] * eye[2]
    gates = (system.recurrent_weight @ e_h).reshape(4, n, 4 * n)
    p = xp.concatenate([xp.stack([e_c, e_z, e_c]), gates[:3]])
    step = (mid[2:] * p[2:]).sum(0) + xp.sqrt(spread[2:].sum(0))[:, None] * eye[3]
    step = step - gain @ system.measurement @ (e_c if system.on_cell else e_h)
    channels = (weights[:, :, None] * p).reshape(6 * n, 4 * n)
    return xp.concatenate([root @ step, z_root[:, None] * gates[3], channels])
