"""What a controller's designer asks of a model: its step responses and its steady states."""

from dataclasses import dataclass, replace

import numpy as np

from estimator.nn.network import Floats, Network
from estimator.observers.observer import Observer

STEADY = "one steady state"
LEVELS = 6  # constant inputs at which steady states are sought
SETTLED = 0.005  # of an output's deviation


@dataclass(frozen=True, eq=False)
class Responses:
    """The network's answers to a step of each input from its mean, in the plant's units."""

    sizes: Floats  # (inputs,) of the steps: half of each input's deviation
    steps: Floats  # (inputs, rows, outputs): the change of each output, for each unit of the input
    gains: Floats  # (outputs, inputs): where those settle; NaN if they do not
    at_rest: str  # from `at_rest`


def responses(network: Network, inputs: Floats, rows: int) -> Responses:
    """Simulate each for `rows` rows. `inputs` are the log's."""
    observer, mean = Observer(replace(network, disturbance=None)), np.nanmean(inputs, axis=0)
    sizes = network.input_scaling.table(network.inputs)[1] / 2
    runs = (np.repeat([mean, mean + step], rows, axis=0) for step in np.diag([0, *sizes])[:, 1:])
    level, *stepped = (observer.run(run).predictions[rows:] for run in runs)
    changes = np.array(stepped) - level
    moving = np.ptp(changes[:, -rows // 4 :], axis=1) > SETTLED * network.output_scaling.scale
    steps = changes / sizes[:, None, None]
    gains = np.where(moving, np.nan, steps[:, -1]).T
    return Responses(sizes, steps, gains, at_rest(network, inputs, rows))


def at_rest(network: Network, inputs: Floats, rows: int) -> str:
    """What the network does under constant inputs from the log, reached from either extreme.

    Returns:
        `one steady state`, `several steady states`, `oscillates` or `does not settle`: the first
        fault found within `rows` rows, if there is one.
    """
    observer, scale = Observer(replace(network, disturbance=None)), network.output_scaling.scale
    inputs = inputs[~np.isnan(inputs).any(axis=1)]
    logged = inputs[np.linspace(0, len(inputs) - 1, LEVELS).astype(int)]
    for level in (*logged, *np.quantile(inputs, np.linspace(0.1, 0.9, LEVELS // 2), axis=0)):
        pasts = inputs.min(axis=0), inputs.max(axis=0)
        runs = (np.repeat([past, level], [rows // 4, rows], axis=0) for past in pasts)
        tails = np.array([observer.run(run).predictions[-rows // 4 :] / scale for run in runs])
        swing = np.ptp(tails, axis=1)
        if swing.max() > SETTLED:
            travelled = abs(np.diff(tails, axis=1)).sum(axis=1)
            return "oscillates" if (travelled > 3 * swing + SETTLED).any() else "does not settle"
        if np.ptp(tails[:, -1], axis=0).max() > SETTLED:
            return "several steady states"
    return STEADY
