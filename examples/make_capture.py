"""Write vending.vcd, a logic capture of a vending machine that was already running.

A coin is worth one unit and a drink costs three; `cancel` returns any credit. The probe misreads
2% of the outputs.
"""

from pathlib import Path

import numpy as np

CLOCKS = 2500
LINES = {"clk": "!", "coin": "a", "cancel": "b", "sell": "c", "refund": "d"}


def record(clocks, seed):
    """Rows of (coin, cancel, sell, refund)."""
    random, credit = np.random.default_rng(seed), 1
    for _ in range(clocks):
        coin, cancel = random.random(2) < (0.6, 0.25)
        credit += coin
        sell, refund = credit == 3 and not cancel, cancel and credit > 0
        credit *= not (sell or cancel)
        outputs = [sell, refund]
        if random.random() < 0.02:
            line = random.integers(2)
            outputs[line] = not outputs[line]
        yield [int(level) for level in (coin, cancel, *outputs)]


def main():
    text = ["$timescale 1 us $end", "$scope module probe $end"]
    text += [f"$var wire 1 {code} {name} $end" for name, code in LINES.items()]
    text += ["$upscope $end", "$enddefinitions $end"]
    before = [None] * 4
    for clock, levels in enumerate(record(CLOCKS, seed=0)):
        changes = [
            f"{a}{code}" for a, b, code in zip(levels, before, "abcd", strict=True) if a != b
        ]
        text += [" ".join([f"#{2 * clock}", "0!", *changes]), f"#{2 * clock + 1} 1!"]
        before = levels
    Path(__file__).with_name("vending.vcd").write_text("\n".join(text) + "\n")


if __name__ == "__main__":
    main()
