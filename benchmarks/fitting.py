"""`lstm_fit` on five public plants: with a proof, free, and trained under the norm test.

    python benchmarks/fitting.py DATA [--plants tanks,silverbox,...] [--seeds 0,1,2]

DATA holds plants/. Every fit has the default settings. A proved fit makes the free fit as well,
so one call gives both columns. Times are CPU seconds.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from norm_test import norm_test
from proofs import table

from estimator import fit
from estimator.fitting.plant import Units, memory_of
from estimator.fitting.rows import hold_out
from estimator.fitting.scores import simulation_rmse
from estimator.fitting.search import search, with_committee
from estimator.fitting.trainer import Trainer
from estimator.fitting.weights import Weights
from estimator.observers.proving import proof_system
from rnnlab.logs import read_logs
from rnnlab.threads import one_thread


@dataclass(frozen=True)
class Plant:
    """`fitting` and `test` are (inputs, outputs, rows); with no `test`, the log's last fifth."""

    file: str
    unit: str
    fitting: tuple
    test: tuple | None = None

    def read(self, data):
        def record(inputs, outputs, rows):
            path = str(data / "plants" / self.file)
            (log,) = read_logs(path, inputs=inputs, outputs=outputs, rows=rows)
            return log.inputs, log.outputs

        if self.test:
            return record(*self.fitting), record(*self.test)
        (fitting,), (test,) = hold_out([record(*self.fitting)])
        return fitting, test

    def shown(self, errors):
        """The median over the seeds, for each output."""
        factor = 1000 if self.unit == "mV" else 1
        return " and ".join(f"{factor * e:.3g}" for e in np.median(errors, axis=0))


PLANTS = {
    "tanks": Plant("cascaded_tanks.csv", "V", ("uEst", "yEst", None), ("uVal", "yVal", None)),
    "silverbox": Plant(
        "silverbox.mat", "mV", ("V1", "V2", "40650:105712"), ("V1", "V2", "105712:127400")
    ),
    "wiener_hammerstein": Plant(
        "wiener_hammerstein.csv", "mV", ("0", "1", "5200:105200"), ("0", "1", "105200:184000")
    ),
    "heat_exchanger": Plant("heat_exchanger.dat", "°C", ("1", "2", None)),
    "tclab": Plant("tclab.txt", "°C", ("Heater*", "Temperature*", None)),
}


@dataclass(frozen=True)
class NormTest:
    """The norm test as a constraint, for gates i, f and o that do not read the state.

    The test is then σ_f + σ_o σ_i ‖U_g‖₂ < 1. The evidence holds upper limits on the arguments of
    those three gates, in place of a maximum over the neurons, which would jam the optimiser.
    """

    largest_input: torch.Tensor

    def start(self, weights):
        weights = Weights(weights.vector.clone(), weights.inputs, weights.units)
        weights.bias.mul_(0.3)
        limits = self.arguments(weights).amax(1) + 0.3
        while torch.linalg.matrix_norm(self.matrix(weights, limits), 2) >= 1:
            weights.recurrent_weight.mul_(0.5)
        return weights, limits

    def arguments(self, weights):
        rows = weights.input_weight.abs() @ self.largest_input + weights.bias.abs()
        return rows.view(4, -1)[[0, 1, 3]]

    def matrix(self, weights, limits):
        i, f, o = limits.sigmoid()
        loop = weights.recurrent_weight.chunk(4)[2] * i * o / (1 - f)
        shares = (self.arguments(weights) - limits[:, None]).exp().flatten()
        below = torch.diag(torch.cat([0 * loop[0], shares]))[len(loop) :]
        return torch.cat([torch.nn.functional.pad(loop, (0, len(shares))), below])


def under_norm_test(fitting, test, input_range, seed):
    """The test RMSE of the same search as `fit` makes, under the norm test."""
    units = Units.of([fitting])
    ends = units.inputs.to_network(input_range.T)
    constraint = NormTest(torch.tensor(abs(ends).max(axis=0)))
    recordings = units.recordings([fitting], "cpu")
    trainer = Trainer(recordings, memory_of([fitting]), constraint, seed=seed)
    with one_thread():
        network = units.network(search(with_committee(trainer))[1].weights)
    if not norm_test(proof_system(network, *ends)) < 1:
        raise RuntimeError("the network that was trained under the norm test fails it")
    return simulation_rmse(network, [test])


def measure(name, data, seeds):
    """The rows of both tables for one plant."""
    plant, fits, normed, times = PLANTS[name], [], [], []
    fitting, test = plant.read(data)
    for seed in seeds:
        start = time.process_time()
        fits.append(fit(*fitting, test_inputs=test[0], test_outputs=test[1], seed=seed))
        times.append(time.process_time() - start)
        normed.append(under_norm_test(fitting, test, fits[-1].input_range, seed))
    proofs = [f.observer.certificate for f in fits if f.guarantee == "proved"]
    errors = (
        plant.shown([f.test_rmse for f in fits]),
        plant.shown([f.free_test_rmse for f in fits]),
        plant.shown(normed),
        ", ".join(plant.shown([f.test_rmse]) for f in fits),
        plant.shown([f.test.primed_rmse for f in fits]),
        f"{np.median(times):.0f}",
    )
    forecasts = [
        plant.shown([f.test.forecast_rmse[kind][ahead] for f in fits])
        for kind, ahead in (("gain", 0), ("gain", -1), ("open_loop", -1))
    ]
    observers = (
        f"{len(proofs)} of {len(fits)}",
        f"{sum(proof.open_loop_rate is None for proof in proofs)}",
        ", ".join(str(f.network.cells) for f in fits),
        f"{np.median([proof.rate for proof in proofs]):.4f}",
        f"{np.median([f.proof_cost for f in fits]):.2f}",
        fits[0].test.rows_out_of_range,
        *forecasts,
    )
    label = f"{name} ({plant.unit})"
    return (label, *errors), (label, *observers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--plants", default=",".join(PLANTS))
    parser.add_argument("--seeds", default="0,1,2")
    options = parser.parse_args()
    seeds, observers = [int(seed) for seed in options.seeds.split(",")], []

    def errors():
        for name in options.plants.split(","):
            first, second = measure(name, options.data, seeds)
            observers.append(second)
            yield first

    header = "Plant", "Proved", "Free", "Norm test", "Proved, each seed", "Proved, primed", "Time"
    table(header, errors())
    header = "Plant", "Proved", "Only with K", "Units", "Rate", "Cost", "Rows out of range"
    table((*header, "1 row ahead", "20 rows ahead", "Open loop"), observers)


if __name__ == "__main__":
    main()
