"""Intervals and alarms of fitted observers, on the two tanks of examples/make_tank.py.

    python benchmarks/alarms.py

Each model is fitted to its own log of 3,000 rows, and meets fresh logs. Faults begin on row 500.
"""

import numpy as np
from proofs import table

import estimator
from examples.make_tank import NOISE, step

SEEDS, HEALTHY, FAULTY = range(311, 315), 3, 8
LATE = np.arange(600) >= 500


def log(random, rows, efficiency=1.0):
    pump = np.repeat(random.uniform(20, 80, rows), random.integers(4, 40, rows))[:rows]
    tanks, levels = (8.0, 12.0), []
    for flow in pump * efficiency:
        tanks = step(tanks, flow)
        levels.append(tanks[1])
    return pump, levels + random.normal(0, NOISE, rows)


def faults(random):
    pump, level = log(random, 600)
    yield "A bias of 1 cm", (pump, level + LATE)
    yield "A stuck sensor", (pump, np.where(LATE, level[500], level))
    yield "The pump loses 5%", log(random, 600, 1 - 0.05 * LATE)


def rows():
    cover, alarmed, delays, moved = [], [], {}, []
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        observer = estimator.fit(*log(random, 3000)).observer
        for pump, level in (log(random, 5000) for _ in range(HEALTHY)):
            observer.reset()
            inside = []
            for row in range(len(pump) - 20):
                low, high = (end[[0, -1], 0] for end in observer.interval(pump[row : row + 20]))
                inside.append((low <= level[[row, row + 19]]) & (level[[row, row + 19]] <= high))
                observer.step(pump[row], level[row])
            run = observer.run(pump, level)
            marked = observer.run(pump, np.where(np.arange(5000) == 400, -9999, level))
            cover.append(np.mean(inside, axis=0))
            alarmed.append(run.alarms.any())
            moved.append(abs(marked.predictions - run.predictions).max())
        for name, faulty in (fault for _ in range(FAULTY) for fault in faults(random)):
            raised = np.flatnonzero(observer.run(*faulty).alarms[500:])
            delays.setdefault(name, []).append(min(raised, default=100))
    for ahead, shares in zip((1, 20), np.transpose(cover), strict=True):
        yield f"Within the interval, {ahead} ahead", f"{shares.min():.1%} to {shares.max():.1%}"
    yield "Healthy logs of 5,000 rows with an alarm", f"{sum(alarmed)} of {len(alarmed)}"
    for name, found in delays.items():
        early = f"{np.sum(np.array(found) <= 50)} of {len(found)} within 50 rows"
        yield name, f"{early}; median {np.median(found):.0f}"
    yield "One reading of −9999 moves a prediction by", f"{max(moved):.3f} cm at most"


if __name__ == "__main__":
    table(("Case", "Result"), rows())
