"""Write lock.vcd, a simulator's dump of a keypad lock that was already running.

Two keys, A5 and then 3C, open it for 40 clocks. A wrong second key sounds the alarm for 100.
"""

from pathlib import Path

import numpy as np

CLOCKS = 12_000
WIDTHS = {"press": 1, "key": 8, "open": 1, "alarm": 1}


def record(clocks, seed):
    """Rows of (press, key, open, alarm). The keypad holds the last key that was pressed."""
    random, state, waited, key = np.random.default_rng(seed), "armed", 0, 0
    for _ in range(clocks):
        press = random.random() < 0.3
        if press:
            key = int(random.choice([0xA5, 0x3C, random.integers(256)], p=[0.3, 0.4, 0.3]))
        yield int(press), key, int(state == "open"), int(state == "alarm")
        waited = (waited + 1) * (state in ("open", "alarm"))
        if waited == {"open": 40, "alarm": 100}.get(state):
            state, waited = "idle", 0
        elif press and state == "idle":
            state = "armed" if key == 0xA5 else "idle"
        elif press and state == "armed":
            state = "open" if key == 0x3C else "alarm"


def main():
    text = ["$timescale 1 us $end", "$scope module lock $end", "$var wire 1 ! clk $end"]
    text += [f"$var wire {width} {name[0]} {name} $end" for name, width in WIDTHS.items()]
    text += ["$upscope $end", "$enddefinitions $end"]
    before = [None] * len(WIDTHS)
    for clock, values in enumerate(record(CLOCKS, seed=0)):
        changed = zip(WIDTHS, values, before, strict=True)
        changes = [f"b{new:b} {name[0]}" for name, new, old in changed if new != old]
        text += [" ".join([f"#{2 * clock}", "0!", *changes, f"#{2 * clock + 1}", "1!"])]
        before = values
    Path(__file__).with_name("lock.vcd").write_text("\n".join(text) + "\n")


if __name__ == "__main__":
    main()
