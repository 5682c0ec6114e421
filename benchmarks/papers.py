"""The two papers' experiments.

    python benchmarks/papers.py [nand] [literal] [lags] [cell] [larger] [units]

Everything is simulated here. Times are CPU seconds.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import torch

import estimator
from rnnfsm import CellNetwork, ElmanNetwork, Machine, compare, emulate_nand, random_machine
from rnnfsm.paper.extraction import best_fitting
from rnnfsm.paper.target import Target, input_distributions

BITS = ("0", "1")
FIRST_SEED = 7000
GRU = partial(CellNetwork, cell=torch.nn.GRUCell, units=4, starts=4)  # as model=cell


def train(*options):
    with tempfile.TemporaryDirectory() as out:
        before = os.times()
        command = [sys.executable, Path(__file__).parents[1] / "train.py", f"out={out}", *options]
        subprocess.run(command, check=True, capture_output=True)
        spent = np.subtract(os.times(), before)
        return json.loads(Path(out, "result.json").read_text()), spent[2] + spent[3]


def nand():
    yield "Seeds", "Equivalent", "Starts of 64 with every output right", "Median s"
    results, seconds = zip(*(train(f"seed={FIRST_SEED + k}") for k in range(10)), strict=True)
    right = [result["trained"]["outputs_right"] for result in results]
    exact = sum(result["equivalent"] for result in results)
    yield len(results), exact, f"{min(right)} to {max(right)}", f"{np.median(seconds):.1f}"


def literal():
    yield "64 starts", "Every output right", "States separated", "Median share of rows separated"
    for recipe, options in {"Steps 0 to 5": ["literal=true"], "Default": []}.items():
        result = train(*options)[0]
        for name in "untrained", "trained":
            right, separated, median = result[name].values()
            yield f"{recipe}, {name}", right, separated, f"{median:.1%}"


def small_machines(states):
    """Each minimal, strongly connected binary machine of one or two states, once."""
    tables = [
        np.int32(bits).reshape(-1, 2) for bits in itertools.product((0, 1), repeat=2 * states)
    ]
    if states == 1:
        return [Machine(("s0",), BITS, BITS, tables[0], output) for output in tables]
    return [
        Machine(("s0", "s1"), BITS, BITS, next_state, output)
        for next_state, output in itertools.product(tables, tables)
        if 1 in next_state[0] and 0 in next_state[1] and [*output[0]] < [*output[1]]
    ]


def exhaustive(lags):
    """How many are recovered by trying every machine of up to two states, under the same rule."""
    rivals, found = dict(enumerate(small_machines(1) + small_machines(2))), 0
    for machine in small_machines(2):
        chosen = best_fitting(rivals, Target.of(machine, input_distributions(2), lags))[0]
        found += compare(chosen.machine, machine).equivalent
    return found


def tally(results):
    counts = Counter(result.verdict for result in results)
    return counts["explained"], counts["ambiguous"], counts["unexplained"]


def recover(settings):
    yield "Lags", "Machines", "`explained`", "`ambiguous`", "`unexplained`", "Exhaustive", "Mean s"
    machines = small_machines(2)
    for options in settings:
        began = time.process_time()
        seeded = enumerate(machines, FIRST_SEED)
        counts = tally(emulate_nand(machine=each, seed=seed, **options) for seed, each in seeded)
        seconds = (time.process_time() - began) / len(machines)
        yield options["lags"], len(machines), *counts, exhaustive(options["lags"]), f"{seconds:.1f}"


def lags():
    return recover({"lags": count} for count in (1, 2, 3, 7, 15))


def cell():
    return recover([{"lags": 7, "model": GRU}])


def larger():
    yield "States", "Model", "Machines", "`explained`", "`ambiguous`", "`unexplained`"
    elman = partial(ElmanNetwork, units=4, starts=64, temperature=0.2, weight_range=(-0.3, 0.3))
    for states, (name, model) in itertools.product((3, 4), {"elman": elman, "cell": GRU}.items()):
        seeds = range(FIRST_SEED, FIRST_SEED + 10)
        runs = (
            emulate_nand(machine=random_machine(states, seed=s), model=model, seed=s) for s in seeds
        )
        yield states, f"`{name}`, 4 units", len(seeds), *tally(runs)


def units():
    yield "Units", "Solver", "Rate", "Error after 60 rows", "Its bound", "With K = 0", "s"
    estimator.run_paper(steps=2)  # imports the solvers
    for count, solver in [*itertools.product((3, 8, 16), ("scs", "descent")), (64, "descent")]:
        began = time.process_time()
        run = estimator.run_paper(units=count, solver=solver, seed=FIRST_SEED)
        last = (f"{each[-1]:.2g}" for each in (run.error, run.bound, run.open_loop_error))
        rate = run.observer.certificate.rate
        yield count, solver, f"{rate:.3f}", *last, f"{time.process_time() - began:.1f}"


def main():
    parts = {part.__name__: part for part in (nand, literal, lags, cell, larger, units)}
    for name in sys.argv[1:] or parts:
        print(f"\n## {name}\n")
        for index, row in enumerate(parts[name]()):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if index == 0:
                print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
