"""How large a network's weights may be and still be proved, and how long a proof takes.

    python benchmarks/proofs.py [DATA] [--part strength|solvers|time]

Networks have PyTorch's initialisation and one input in ±1; their recurrent weights are multiplied
by a scale. Times are CPU seconds, so set OMP_NUM_THREADS=1.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from norm_test import norm_test

from estimator.nn.weights import read_network
from estimator.observers.proving import proof_system
from estimator.proof import Certificate, System, prove, reach
from estimator.proof.checker import holds
from estimator.proof.condition import condition_of
from estimator.proof.descent import Search
from estimator.proof.lmi import SLOWEST, Inequality
from estimator.proof.scalings import evidence_of, first_guess

FIRST_SEED = 1000


def random_system(units, seed, on_cell=True):
    """y = c₀, or a random linear head on h."""
    random = np.random.default_rng(FIRST_SEED + seed)

    def drawn(*shape):
        return random.uniform(-1, 1, shape) / np.sqrt(units)

    weights = drawn(4 * units, 1), drawn(4 * units, units), drawn(4 * units) + drawn(4 * units)
    measurement = np.eye(units)[:1] if on_cell else drawn(1, units)
    return System(*weights, measurement, on_cell, -np.ones(1), np.ones(1))


def scaled(system, scale):
    return replace(system, recurrent_weight=scale * system.recurrent_weight)


def largest_scale(accepts, system, low, high, steps):
    """The largest scale that `accepts` took, in a bisection on the logarithm; else `low`."""
    for _ in range(steps):
        middle = np.sqrt(low * high)
        low, high = (middle, high) if accepts(scaled(system, middle)) else (low, middle)
    return low


def norm_scale(system):
    return largest_scale(lambda trial: norm_test(trial) < 1, system, 0.01, 4, 20)


def checked(condition, candidate):
    if candidate is None:
        return False
    evidence = evidence_of(condition, candidate)
    return evidence.rate < 1 and holds(condition, candidate.gain, evidence)


def by_descent(system, joint=True):
    condition = condition_of(system, reach(system, joint=joint))
    start = first_guess(condition, np.zeros((system.units, 1)))
    return checked(condition, Search(condition, free_gain=True).find(start)[0])


def by_scs(system):
    condition = condition_of(system, reach(system))
    return checked(condition, Inequality(condition).solve(SLOWEST))


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def table(header, rows):
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def strength_rows():
    for units, count in ((3, 41), (8, 41), (16, 15), (32, 9)):
        ratios, bases = [], []
        for seed in range(count):
            cell, head = random_system(units, seed), random_system(units, seed, on_cell=False)
            base = norm_scale(cell)
            trials = (cell, lambda s: by_descent(s, False)), (cell, by_descent), (head, by_descent)
            ratios.append([largest_scale(f, s, base, 16 * base, 9) / base for s, f in trials])
            bases.append(base)
        low, middle, high = np.percentile(ratios, [25, 50, 75], axis=0)
        cells = [f"{m:.2f} ({a:.1f} to {b:.1f})" for a, m, b in zip(low, middle, high, strict=True)]
        yield units, count, f"{np.median(bases):.3f}", *cells


def solver_rows():
    """Each solver finds one checked certificate, at 90% of the largest scale that descent proves.

    SCS then tries that largest scale divided by 0.98 and by 0.95.
    """
    for units, seed in ((8, 0), (8, 1), (24, 0), (24, 1), (24, 2)):
        system = random_system(units, seed)
        limit = largest_scale(by_descent, system, 0.2, 3, 11)
        (ours, fast), (theirs, slow) = (
            timed(f, scaled(system, 0.9 * limit)) for f in (by_descent, by_scs)
        )
        beyond = ["proved" if by_scs(scaled(system, limit / x)) else "no" for x in (0.98, 0.95)]
        ratio = f"{slow / fast:.0f}" if ours and theirs else "one failed"
        yield units, seed, f"{limit:.3f}", f"{fast:.3f}", f"{slow:.2f}", ratio, *beyond


def time_rows(data):
    cases = {}
    for units in (3, 8, 24, 64, 128):
        system = random_system(units, 0)
        limit = largest_scale(by_descent, system, norm_scale(system), 1.6, 5)
        label = f"random, {limit / norm_scale(system):.1f} times the norm test's scale"
        cases[label, units] = scaled(system, limit)
    cases["random, scale 1", 128] = system
    for path in sorted(data.glob("networks/*.npz")) if data else ():
        network = read_network(path)
        ones = np.ones(network.inputs)
        if network.plain_lstm:
            cases[path.stem, network.cells] = proof_system(network, -ones, ones)
    for (label, units), system in cases.items():
        outcome, seconds = timed(prove, system)
        verdict = f"rate {outcome.rate:.3f}" if isinstance(outcome, Certificate) else "no proof"
        yield label, units, verdict, f"{seconds:.3f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, help="public data, holding networks/*.npz")
    parser.add_argument("--part", choices=["strength", "solvers", "time"])
    arguments = parser.parse_args()
    if arguments.part in (None, "strength"):
        methods = "y = c₀, gates bounded apart", "y = c₀", "y = C h"
        table(("Units", "Networks", "Norm test's scale", *methods), strength_rows())
    if arguments.part in (None, "solvers"):
        times = "Descent, s", "SCS, s", "Ratio", "SCS at 1/0.98", "SCS at 1/0.95"
        table(("Units", "Seed", "Descent's largest scale", *times), solver_rows())
    if arguments.part in (None, "time"):
        table(("Network", "Units", "Outcome", "Seconds"), time_rows(arguments.data))
