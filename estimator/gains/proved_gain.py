"""A proved gain that suits a log."""

import numpy as np

from estimator.gains.design import Designer
from estimator.nn.network import Floats, Network
from estimator.observers.observer import Observer
from estimator.observers.proving import out_of_scope, proof_system
from estimator.proof import Certificate, Obstacle, prove

TOLERATED = 1.05  # how much worse than the open loop's a proved gain's forecasts may be
WEAKENINGS = (0.3, 0.1, 0.0)


def proved_gain(
    network: Network, reach: Floats, noise_bound: Floats | None, designer: Designer
) -> Certificate | Obstacle:
    """Prove a gain for features within `reach`.

    A proof speaks of the network, not of the plant. So if the gain spoils forecasts of the
    measured rows, it is weakened, for as long as the weaker gain can be proved too.
    """
    if reason := out_of_scope(network):
        return Obstacle(reason)
    system = proof_system(network, *reach)
    scale = np.asarray(network.output_scaling.scale)
    noise = 2 * designer.noise if noise_bound is None else noise_bound / scale
    first = best = prove(system, noise=noise, monitor=designer.monitor)
    if isinstance(first, Obstacle):
        return first
    for share in WEAKENINGS:
        if isinstance(best, Obstacle) or designer.harm(Observer(network, best)) <= TOLERATED:
            break
        weaker = prove(system, noise=noise, gain=share * first.gain, monitor=designer.monitor)
        if isinstance(weaker, Obstacle):
            break
        best = weaker
    return best
