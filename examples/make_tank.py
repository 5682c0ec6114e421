"""Write tank.csv: the log of two simulated tanks, one above the other, recorded mid-run.

A pump fills the upper tank, which drains into the lower one. Only the lower level is measured.
"""

from pathlib import Path

import numpy as np

PERIOD = 5.0  # seconds from one row to the next
NOISE = 0.1  # standard deviation of the level sensor, in cm


def step(levels, pump):
    """The (upper, lower) levels in cm after one period with the pump at `pump` percent.

    By Torricelli's law each tank drains at a rate that goes with the root of its level.
    """
    upper, lower = levels
    for _ in range(5):
        between, away = 0.12 * np.sqrt(upper), 0.10 * np.sqrt(lower)
        upper = max(upper + PERIOD / 5 * (0.007 * pump - between), 0.0)
        lower = max(lower + PERIOD / 5 * (between - away), 0.0)
    return upper, lower


def record(rows, seed):
    """The pump, held at random settings from 20 to 80 percent, and the level measured after it."""
    random = np.random.default_rng(seed)
    pump = np.repeat(random.uniform(20, 80, rows), random.integers(4, 40, rows))[:rows].round(1)
    levels, lower = (14.0, 6.0), []
    for setting in pump:
        levels = step(levels, setting)
        lower.append(levels[1])
    return pump, lower + random.normal(0, NOISE, rows)


if __name__ == "__main__":
    pump, level = record(rows=1000, seed=0)
    np.savetxt(
        Path(__file__).with_name("tank.csv"),
        np.column_stack([PERIOD * np.arange(len(pump)), pump, level]),
        fmt=["%.0f", "%.1f", "%.2f"],
        delimiter=",",
        header="time,pump,level",
        comments="",
    )
