"""Learning without recorded inputs: `fsm_blind` on small machines.

    python benchmarks/blind.py [two] [random] [beyond] [scale]

Everything is simulated here, so no data folder is needed. Times are CPU seconds.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rnnfsm import Machine, compare, learn_blind, random_machine, simulate_blind
from rnnfsm.blind.family import Family, graphs, output_tables

ROWS, FLIP = 20_000, 0.05
SCHEDULES = ("0.5", "0.3", "blocks", "rows")
FIRST_SEED = 1000

Row = Sequence[object]


@dataclass(frozen=True)
class Outcome:
    same_process: bool
    equivalent: bool
    listed: bool  # the true machine is the result or one of its ties
    verdict: str
    seconds: float


def probabilities(schedule: str, rows: int, random: np.random.Generator) -> NDArray[np.float64]:
    if schedule == "blocks":
        return np.array([0.25, 0.5, 0.75])[np.arange(rows) * 3 // rows]
    return random.uniform(0.1, 0.9, rows) if schedule == "rows" else np.full(rows, float(schedule))


def word_chances(machine: Machine, p: float, length: int) -> NDArray[np.float64]:
    """The probability of every output word, computed apart from the product's own comparison."""
    states = len(machine.states)
    steps = np.zeros((len(machine.outputs), states, states))
    for (state, bit), target in np.ndenumerate(machine.next_state):
        steps[int(machine.outputs[machine.output[state, bit]]), state, target] += (1 - p, p)[bit]
    balance = np.vstack([steps.sum(axis=0).T - np.eye(states), np.ones(states)])
    words = np.linalg.lstsq(balance, np.eye(states + 1)[-1])[0][None]
    for _ in range(length):
        words = (words @ steps).reshape(-1, states)
    return words.sum(axis=1)


def trial(machine: Machine, schedule: str, seed: int, rows: int = ROWS) -> Outcome:
    random = np.random.default_rng(seed)
    probability = probabilities(schedule, rows, random)
    outputs = simulate_blind(machine, probability, flip=FLIP, seed=random)
    began = time.process_time()
    result = learn_blind(outputs, probability)
    seconds = time.process_time() - began
    equivalent = compare(result.machine, machine).equivalent
    length = len(machine.states) + len(result.machine.states) - 1
    same = equivalent or all(
        np.allclose(*(word_chances(m, p, length) for m in (machine, result.machine)), 1e-7, 1e-13)
        for p in np.unique(np.quantile(probability, [0, 0.5, 1]))
    )
    listed = equivalent or any(compare(tie.machine, machine) for tie in result.ties)
    return Outcome(same, equivalent, listed, result.verdict, seconds)


def tally(cases: dict[str, list[tuple[Machine, str]]]) -> Iterator[Row]:
    yield (
        "Machines",
        "Runs",
        "Same process",
        "Equivalent",
        "Or among the ties",
        "`explained`",
        "`explained`, other process",
        "Median s",
        "Most s",
    )
    learn_blind([0, 1] * 500, 0.5, max_states=2)  # compile or load the kernels
    for name, group in cases.items():
        runs = [trial(*case, seed=FIRST_SEED + index) for index, case in enumerate(group)]
        explained = [run for run in runs if run.verdict == "explained"]
        yield (
            name,
            len(runs),
            sum(run.same_process for run in runs),
            sum(run.equivalent for run in runs),
            sum(run.listed for run in runs),
            len(explained),
            sum(not run.same_process for run in explained),
            f"{np.median([run.seconds for run in runs]):.1f}",
            f"{max(run.seconds for run in runs):.1f}",
        )


def two(schedules: Sequence[str]) -> Iterator[Row]:
    """Every behaviour of a strongly connected two-state machine; four need one state only."""
    machines = []
    for states in (1, 2):
        graph, table = np.indices((len(graphs(states)), 4**states)).reshape(2, -1)
        family = Family(graphs(states)[graph], output_tables(states, 2)[table]).distinct()
        machines += [family.machine(index, ("0", "1")) for index in range(len(family))]
    return tally({f"all, {s}": [(machine, s) for machine in machines] for s in schedules})


def random(schedules: Sequence[str]) -> Iterator[Row]:
    return tally(
        {
            f"{states} states, {s}": [
                (random_machine(states, seed=FIRST_SEED + 10 * SCHEDULES.index(s) + index), s)
                for index in range(10)
            ]
            for states in (3, 4)
            for s in schedules
        }
    )


def beyond(schedules: Sequence[str]) -> Iterator[Row]:
    """Sizes at and past the search's reach, under each schedule in turn."""
    return tally(
        {
            f"{states} states": [
                (random_machine(states, seed=FIRST_SEED + index), schedules[index % len(schedules)])
                for index in range(8)
            ]
            for states in (5, 6, 10)
        }
    )


def scale(_: Sequence[str]) -> Iterator[Row]:
    yield "Rows", "Output symbols", "Equivalent", "Verdict", "Seconds"
    for rows, symbols in (2000, 2), (20_000, 2), (200_000, 2), (1_000_000, 2), (20_000, 4):
        run = trial(random_machine(4, 2, symbols, seed=FIRST_SEED), "rows", FIRST_SEED, rows)
        yield f"{rows:,}", symbols, run.equivalent, run.verdict, f"{run.seconds:.1f}"


def main() -> None:
    parts = {part.__name__: part for part in (two, random, beyond, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(parts))
    parser.add_argument("--schedules", nargs="+", choices=SCHEDULES, default=SCHEDULES)
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        print(f"\n## {name}\n")
        for index, row in enumerate(parts[name](arguments.schedules)):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if index == 0:
                print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
