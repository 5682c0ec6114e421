"""Time and peak memory of reading a table, at two sizes: `python benchmarks/reading.py`."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

READERS = {
    "log": "from rnnlab.logs import read_logs as r; read = lambda: r(F, inputs='u', outputs='y')",
    "capture": "from rnnlab.captures import CaptureOptions as O, read_capture as r;"
    "read = lambda: r(O(data=F, inputs='a', outputs='b'))",
}
MEASURE = """import re, time; start = time.perf_counter(); read()
peak = re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]
print(f'{time.perf_counter() - start:.2f} s, {int(peak) / 1e6:.2f} GB')"""


def write_table(path, rows):
    rng = np.random.default_rng(0)
    numbers = {name: rng.normal(size=rows).round(5) for name in "uy"}
    bits = {name: rng.integers(2, size=rows) for name in "ab"}
    pl.DataFrame({"time": np.arange(rows), **numbers, **bits}).write_csv(path)


def main():
    print("| Rows | File | As a log | As a capture |\n|---|---|---|---|")
    with TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for rows in (1_000_000, 10_000_000):
            write_table(path, rows)
            scripts = [f"F = {str(path)!r}; {reader}\n{MEASURE}" for reader in READERS.values()]
            cells = [subprocess.check_output([sys.executable, "-c", s], text=True) for s in scripts]
            size = f"{path.stat().st_size / 1e6:.0f} MB"
            print("|", " | ".join([f"{rows:,}", size, *map(str.strip, cells)]), "|")


if __name__ == "__main__":
    main()
