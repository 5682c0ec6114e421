"""Say what blocks a proof, and recognise a hopeless network before any search."""

import numpy as np

from estimator.proof.box import Box, gates_of
from estimator.proof.certificate import Obstacle
from estimator.proof.condition import Condition
from estimator.proof.scalings import Candidate, scaled_matrix
from estimator.proof.system import Array, System, sigmoid

GATES = ("input gate", "forget gate", "cell gate", "output gate")
GRU_GATES: tuple[str, ...] = ("reset gate", "update gate", "new gate")
LONG_MEMORY = 0.99  # a forget gate above this is the cause, whichever path carries the error


def hopeless(system: System, box: Box, condition: Condition) -> Obstacle | None:
    """An obstacle if no gain and no scalings can satisfy the condition.

    A gain can cancel a slope's middle but not its radius r. Let each slope of e_c⁺ stray by ±r at
    random, with Δt at its largest, t. Were the condition to hold, the errors' variances would
    still decay, and they are carried by the matrix  diag(r_F²) + Σ (diag(r) U diag(t))∘²  over the
    gates i, f and g. So its spectral radius must be below 1.
    """
    n, radius = system.units, condition.radius
    weights = system.recurrent_weight.reshape(4, n, n)[:3]
    paths = (radius[3:, :, None] * weights * 2 * radius[0]) ** 2
    values, vectors = np.linalg.eig(np.diag(radius[2] ** 2) + paths.sum(0))
    top = values.real.argmax()
    if values[top].real < 1:
        return None
    variances = abs(vectors[:, top])
    shares = (paths @ variances) * (paths.sum((0, 1)) + 1e-12)  # passed to a neuron, and on from it
    return _blame(
        system, box, shares, f"{np.sqrt(values[top].real):.3g} times or more, whatever the gain"
    )


def stalled(system: System, box: Box, condition: Condition, best: Candidate) -> Obstacle:
    """The obstacle that a search met: where the worst direction of its `best` point runs."""
    left, norms, _ = np.linalg.svd(scaled_matrix(condition, best), full_matrices=False)
    energy = left[:, 0] ** 2
    entering = [2, 4, 1] if system.is_gru else [4, 5, 6, 0]  # r, z and n; or i, f, g and o
    shares = energy[condition.order :].reshape(7, -1)[entering]
    shares = shares / (shares.sum(0) + 1e-30) * energy[: system.units]  # weighed by its own error
    return _blame(system, box, shares, f"{norms[0]:.4g} times, with the best gain found")


def _blame(system: System, box: Box, shares: Array, excess: str) -> Obstacle:
    """Name the largest of `shares` (gates, n)."""
    gate, neuron = np.unravel_index(shares.argmax(), shares.shape)
    if system.is_gru:
        names, memory = GRU_GATES, box.cell_high[system.units + neuron]
    else:
        names, memory = GATES, gates_of(system, box.hidden_low, box.hidden_high).high[1, neuron]
    if (leak := sigmoid(-memory)) < 1 - LONG_MEMORY:
        cause = f"the {names[1]} of neuron {neuron} can come within {leak:.1g} of 1"
    else:
        cause = f"the {names[gate]} of neuron {neuron} passes on too much error"
    return Obstacle(f"{cause} (the worst case amplifies an error {excess})")
