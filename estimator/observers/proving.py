"""A network as the proofs see it."""

import numpy as np

from estimator.nn.network import Floats, Network
from estimator.proof import LinearBlock, System
from rnnlab.errors import InputError


def out_of_scope(network: Network) -> str | None:
    """Why no proof can cover this kind of network, or None if one may."""
    if not network.plain_lstm:
        return f"proofs cover one plain LSTM layer, not this network ({network.describe()})"
    return None


def proof_system(network: Network, low: Floats, high: Floats) -> System:
    """The network with each of its features between `low` and `high`, in its own units."""
    if reason := out_of_scope(network):
        raise InputError(reason)
    layer, model = network.layers[0], network.disturbance
    return System(
        input_weight=np.asarray(layer.weight_ih, float),
        recurrent_weight=np.asarray(layer.weight_hh, float),
        bias=np.asarray(layer.bias, float),
        measurement=np.asarray(network.head, float),
        on_cell=network.measures_cells,
        input_low=low,
        input_high=high,
        disturbance=LinearBlock(model.dynamics, model.output, model.cells) if model else None,
    )
