"""A proved gain that suits a log."""

from collections.abc import Sequence

import numpy as np

from estimator.gains.design import Designer, with_offsets
from estimator.nn.network import Floats, Network
from estimator.observers.observer import Observer
from estimator.observers.proving import out_of_scope, prove_network
from estimator.proof import Obstacle

TOLERATED = 1.05  # how much worse than the open loop's a proved gain's forecasts may be
WEAKENINGS = (0.3, 0.1, 0.0)


def proved_observer(
    designer: Designer,
    reaches: Sequence[Floats],
    noise_bound: Floats | None,
    *,
    offsets: bool,
    stored: Observer | None = None,
) -> Observer | Obstacle:
    """An observer for the first range of features in `reaches` that has a proof.

    A `stored` one is kept if it covers that range, and its gain if that can be proved there.
    """
    network = designer.network
    if reason := out_of_scope(network):
        return Obstacle(reason)
    scale = network.output_scaling.scale
    noise = 2 * designer.noise if noise_bound is None else noise_bound / scale
    for reach in reaches:

        def proved(
            model: Network, gain: Floats | None, reach: Floats = reach
        ) -> Observer | Obstacle:
            outcome = prove_network(model, reach, noise=noise, gain=gain, monitor=designer.monitor)
            return outcome if isinstance(outcome, Obstacle) else Observer(model, outcome)

        if stored and (proof := stored.certificate):
            if (proof.input_low <= reach[0]).all() and (reach[1] <= proof.input_high).all():
                return stored
            if isinstance(wider := proved(stored.network, proof.gain), Observer):
                return Observer(wider.network, wider.gain, stored.watch)
            if reach is not reaches[-1]:
                continue
        if isinstance(best := proved(network, None), Observer):
            break
    if isinstance(best, Obstacle) or not best.certificate:
        return best
    # A proof speaks of the network, not of the plant, whose forecasts its gain may spoil.
    gain = first = best.certificate.gain
    for share in WEAKENINGS:
        if designer.harm(best, Observer(network)) <= TOLERATED:
            break
        if isinstance(weaker := proved(network, share * first), Obstacle):
            break
        best, gain = weaker, share * first
    if offsets:
        model = with_offsets(network)
        rows = designer.offset_gain(lambda k: Observer(model, np.vstack([gain, k])), model)
        both = proved(model, np.vstack([gain, rows]))
        return best if isinstance(both, Obstacle) else both
    return best
