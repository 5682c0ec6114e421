"""`estimator.fit` on public and simulated plants, and with each stage switched off.

    python benchmarks/fitting.py DATA [--part published|forecasts|ablation]

DATA holds plants/. `--plants` and `--seeds` run a part. Times are CPU seconds.
"""

import argparse
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from proofs import table
from scipy.io import loadmat
from scipy.signal import lfilter

from estimator.fitting import fit as fitting
from estimator.fitting import search, training, windows
from estimator.fitting.fit import fit
from estimator.fitting.model import Model


def text(path, *columns, **options):
    return np.genfromtxt(path, usecols=columns or None, **options)


def csv(path, *columns):
    return text(path, *columns, delimiter=",", skip_header=1)


def matlab(path, *names):
    saved = loadmat(path, simplify_cells=True)
    return np.column_stack([saved.get("meas", saved)[name] for name in names]).astype(float)


def sides(rows, inputs=1):
    return rows[:, :inputs], rows[:, inputs:]


def benchmarks(folder):
    """For each: the recordings to fit, those of each test, the rows to read, and the unit."""
    tanks, drives = (
        csv(folder / f"{name}.csv", 0, 2, 1, 3) for name in ("cascaded_tanks", "coupled_drives")
    )
    runs = np.hsplit(drives, 2)
    silverbox = matlab(folder / "silverbox.mat", "V1", "V2")
    wiener = csv(folder / "wiener_hammerstein.csv", 0, 1)
    emps = [[sides(matlab(folder / f"emps_{x}.mat", "vir", "qm"))] for x in ("fit", "test")]
    saved = np.load(folder / "mirror.npz")
    mirror = [
        list(
            zip(*(np.moveaxis(saved[f"{side}_{part}"][..., 0], 2, 0) for side in "uy"), strict=True)
        )
        for part in ("fit", "test")
    ]
    arrows = [[sides(silverbox[a:b])] for a, b in ((105712, 127400), (100, 40575), (100, 32100))]
    return {
        "tanks": ([sides(tanks[:, :2])], [[sides(tanks[:, 2:])]], 50, 1),
        "silverbox": ([sides(silverbox[40650:105712])], arrows, 50, 1e3),
        "wiener": ([sides(wiener[5200:105200])], [[sides(wiener[105200:184000])]], 50, 1e3),
        "drives": ([sides(run[:400]) for run in runs], [[sides(run[400:])] for run in runs], 10, 1),
        "emps": (emps[0], emps[1:], 20, 1e3),
        "mirror": (mirror[0], mirror[1:], 100, 1e6),
    }


def logs(folder):
    return {
        "glass_furnace": sides(text(folder / "glass_furnace.dat")[:, 1:], 3),
        "steam_generator": sides(text(folder / "steam_generator.dat")[:4000, 1:], 4),
        "heat_exchanger": sides(text(folder / "heat_exchanger.dat", 1, 2)),
        "office": sides(csv(folder / "office.txt", 4, 7, 2, 5)[::3], 2),
        "battery": sides(matlab(folder / "battery_us06.mat", "Current", "Voltage")[::5]),
    }


def timed_fit(*log, **options):
    before = time.process_time()
    return fit(*log, **options), time.process_time() - before


def fitted_to(records, test, seed):
    inputs, outputs = (np.vstack(side) for side in zip(*records, strict=True))
    starts = np.cumsum([0, *(len(u) for u, _ in records[:-1])]).tolist()
    return timed_fit(
        inputs, outputs, starts=starts, test_inputs=test[0], test_outputs=test[1], seed=seed
    )


def primed_rmse(observer, inputs, outputs, read):
    """Of the simulation that follows the first rows, as a mean over the outputs."""
    observer.reset()
    for u, y in zip(inputs[:read], outputs[:read], strict=True):
        observer.step(u, y)
    return np.sqrt(((observer.forecast(inputs[read:]) - outputs[read:]) ** 2).mean(axis=0)).mean()


def listed(values):
    return ", ".join(f"{value:.3g}" for value in values)


def published_rows(cases, seeds):
    for name, (records, tests, read, unit) in cases.items():
        for seed in seeds:
            found, seconds = fitted_to(records, tests[0][0], seed)
            errors = [
                np.mean([primed_rmse(found.observer, *log, read) for log in t]) for t in tests
            ]
            size, rest = found.network.cells, found.responses.at_rest
            yield (
                name,
                seed,
                listed(unit * np.array(errors)),
                found.guarantee,
                size,
                rest,
                f"{seconds:.0f}",
            )


def forecast_rows(cases, seeds):
    for name, log in cases.items():
        for seed in seeds:
            found, seconds = timed_fit(*log, seed=seed)
            scale, test = found.network.output_scaling.scale, found.test
            ours, *theirs = (
                (errors[[0, 4, 19]] / scale).mean(axis=1)
                for errors in (
                    test.forecast_rmse["gain"],
                    test.baselines["arx"],
                    test.baselines["persistence"],
                )
            )
            size = f"{found.network.cells}{', linear' * found.linear}"
            yield (
                name,
                seed,
                *(listed(ours / each) for each in theirs),
                found.guarantee,
                size,
                f"{seconds:.0f}",
            )


def simulated_plants(seed, rows=700):
    """Three kinds with random coefficients. Each has a test log, made like the first."""
    random = np.random.default_rng(seed)
    pole, turn, leak = random.uniform([0.8, 0.2, 0.03], [0.92, 0.6, 0.08])

    def steps():
        return np.repeat(random.uniform(-1, 1, 2 * rows), random.integers(3, 30, 2 * rows))[
            : 2 * rows
        ]

    def noise(size, memory=0.0):
        return lfilter([size], [1, -memory], random.normal(size=2 * rows))

    u, late, pump = random.normal(size=2 * rows), steps(), steps()
    ringing = lfilter([1 - pole], [1, -2 * pole * np.cos(turn), pole**2], u)
    levels = [(1.0, 1.0)]
    for flow in 1 + 0.8 * pump:
        upper, lower = np.sqrt(levels[-1])
        levels.append(levels[-1] + leak * np.array([flow - upper, upper - lower]))
    return {
        "resonance": (
            u,
            lfilter([0.4], [1, -0.6], np.maximum(ringing, 0.3 * ringing)) + noise(0.003),
        ),
        "drift": (
            late,
            lfilter([0] * 20 + [0.1], [1, -0.9], np.tanh(2 * late))
            + noise(0.01)
            + noise(0.004, 0.995),
        ),
        "tanks": (pump, np.array(levels)[1:, 1] + noise(0.01)),
    }


def frozen(name):
    """A patch under which a part of the parameters is never fitted."""
    free = Model.free

    def without(model):
        mask = free(model)
        parts = model.split(mask)
        (parts.gates[0, :, :-1] if name == "gates" else getattr(parts, name))[:] = False
        return mask

    return patch.object(Model, "free", without)


STAGES = {
    "dead times": lambda: patch.object(fitting, "dead_times", lambda series: (0,)),
    "short horizons in the loss": lambda: patch.object(
        windows, "WEIGHTS", np.array([1, 1, 1, 400, 25]) / 400
    ),
    "the lead-in in the loss": lambda: patch.object(
        windows, "WEIGHTS", np.array([1, 1, 1, 1, 1e-6]) / 4
    ),
    "fitting K": lambda: frozen("gain"),
    "fitting the disturbance": lambda: frozen("ar"),
    "input gates that read the input": lambda: frozen("gates"),
    "corrections of a step": lambda: patch.object(training, "CORRECTIONS", 1),
    "a ridge that starts high": lambda: patch.object(training, "FIRST_RIDGE", training.LEAST_RIDGE),
    "several random starts": lambda: patch.object(search, "STARTS", 1),
    "growing again": lambda: patch.object(search, "STAGES", 1),
    "the last rounds": lambda: patch.object(search.Search, "_refitted", lambda _, best: best.model),
    "(with) the committee": lambda: patch.object(search, "SHORT_LOG", 2048),
}


def ablation_rows(seeds, stages):
    """Errors 1 and 20 rows ahead and in simulation, over the whole fit's: geometric means."""

    def errors():
        found, before = [], time.process_time()
        for seed in seeds:
            for u, y in simulated_plants(seed).values():
                (u, test_u), (y, test_y) = np.split(u, 2), np.split(y, 2)
                test = fit(u, y, test_inputs=test_u, test_outputs=test_y, seed=seed).test
                found.append([*test.forecast_rmse["gain"][[0, -1], 0], test.primed_rmse[0]])
        return np.log(found).reshape(len(seeds), 3, 3), time.process_time() - before

    # The committee would hide the differences of the others, so it is on only in its own row.
    unreleased = patch.object(search.Search, "released", lambda _, chosen: chosen)
    uncalibrated = patch.object(fitting, "calibrated", lambda observer, _: observer)
    with unreleased, uncalibrated, patch.object(search, "SHORT_LOG", 0):
        whole, seconds = errors()
        for name in stages:
            with STAGES[name]():
                without, spent = errors()
            ratios = np.exp((without - whole).mean(axis=0))
            yield (
                name,
                *(", ".join(f"{x:.2f}" for x in row) for row in ratios),
                f"{spent / seconds:.2f}",
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=["published", "forecasts", "ablation"])
    parser.add_argument("--plants", help="or stages of the ablation")
    parser.add_argument("--seeds", default="101,102,103")
    options = parser.parse_args()
    seeds, folder = [int(seed) for seed in options.seeds.split(",")], options.data / "plants"

    def chosen(cases):
        return {
            k: v for k, v in cases.items() if not options.plants or k in options.plants.split(",")
        }

    if options.part in (None, "published"):
        header = "Plant", "Seed", "Test RMSE", "Guarantee", "Units", "At rest", "Seconds"
        table(header, published_rows(chosen(benchmarks(folder)), seeds))
    if options.part in (None, "forecasts"):
        header = "Plant", "Seed", "Over ARX", "Over persistence", "Guarantee", "Units", "Seconds"
        table(header, forecast_rows(chosen(logs(folder)), seeds))
    if options.part in (None, "ablation"):
        table(
            ("Without", "Resonance", "Drift", "Tanks", "Time"), ablation_rows(seeds, chosen(STAGES))
        )


if __name__ == "__main__":
    main()
