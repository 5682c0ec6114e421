"""More rows for a short log: the mean answer of several fits, to inputs like the log's own.

Networks that fit a short log equally well differ widely on other inputs, and their mean is nearer
to the plant than most of them are. One network can learn that mean, and be proved.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from estimator.fitting.model import Model
from estimator.fitting.rows import Series
from estimator.nn.network import Floats, Scaling
from estimator.observers.observer import Observer

COPIES = 4  # of each recording


def augmented(series: Series, members: Sequence[Model], random: np.random.Generator) -> Series:
    """The log, and copies with other inputs. Their noise is what the members miss on the log."""
    networks = (member.exported(Scaling(), Scaling(), ())[0] for member in members)
    plants = [Observer(replace(network, disturbance=None)) for network in networks]

    def answer(inputs: Floats) -> Floats:
        """After the same inputs once before, so that the zero state is forgotten."""
        runs = (plant.run(np.vstack([inputs, inputs])).predictions for plant in plants)
        return np.mean([run[len(inputs) :] for run in runs], axis=0)

    inputs, outputs = [series.inputs], [series.outputs]
    for start, stop in series.spans:
        noise = series.outputs[start:stop] - answer(series.inputs[start:stop])
        opening = len(noise) // 8  # here the log's unknown start shows, so later rows stand in
        noise[:opening] = noise[2 * opening : opening : -1]
        for _ in range(COPIES):
            inputs.append(surrogate(series.inputs[start:stop], random))
            outputs.append(answer(inputs[-1]) + noise)
    age = np.concatenate([series.age, *(np.arange(len(part)) for part in inputs[1:])])
    return replace(series, inputs=np.vstack(inputs), outputs=np.vstack(outputs), age=age)


def surrogate(inputs: Floats, random: np.random.Generator) -> Floats:
    """The same values (rows, m) in another order, with about the same spectrum.

    Every frequency gets a random phase, the same in all columns, and the log's values are then
    dealt out by rank.
    """
    spectrum = np.fft.rfft(inputs, axis=0)
    phases = np.exp(2j * np.pi * random.random((len(spectrum), 1)))
    ranks = np.fft.irfft(spectrum * phases, len(inputs), axis=0).argsort(axis=0).argsort(axis=0)
    return np.take_along_axis(np.sort(inputs, axis=0), ranks, axis=0)
