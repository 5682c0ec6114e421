"""CPU time and peak memory of reading each format: `python benchmarks/reading.py [WORD ...]`."""

import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

MEASURE = """import re, time
from rnnlab.captures import CaptureOptions, read_capture
from rnnlab.logs import read_logs
log = lambda data: read_logs(data, inputs="u", outputs="y")
capture = lambda data, **o: read_capture(CaptureOptions(data=data, inputs="a", outputs="b", **o))
start = time.process_time()
{}
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(f"{{time.process_time() - start:.1f}} s, {{int(peak) / 1e6:.2f}} GB")"""


def table(rows):
    random = np.random.default_rng(0)
    numbers = {name: random.normal(size=rows).round(5) for name in "uy"}
    bits = {name: random.integers(2, size=rows) for name in "ab"}
    connection = np.arange(rows) // 20 + random.integers(4, size=rows)
    return pl.DataFrame({"time": np.arange(rows), **numbers, **bits, "id": connection})


def write_csv(path, rows):
    table(rows).write_csv(path)


def write_dated_csv(path, rows):
    dates = pl.from_epoch("time").dt.strftime("%d/%m/%Y %H:%M:%S")
    table(rows).select(dates, "u", "y").write_csv(path)


def write_parquet(path, rows):
    table(rows).with_columns(pl.from_epoch("time")).write_parquet(path)


def write_vcd(path, rows, width=1):
    word, cycle = pl.col("a"), "#{}0 0c b{} a {}b #{}5 1c"
    if width > 1:  # a different word on every row
        word = pl.col("time").map_elements("{:032b}".format).repeat_by(width // 32).list.join("")
    with path.open("wb") as file:
        wires = f"$var wire 1 c clk $end $var wire {width} a a $end $var wire 1 b b $end"
        file.write(f"$timescale 1 ns $end {wires} $enddefinitions $end\n".encode())
        for part in table(rows).iter_slices(50_000):
            part.select(pl.format(cycle, "time", word, "b", "time")).write_csv(
                file, include_header=False
            )


def write_session(path, rows):
    samples = table(rows).select(2 * pl.col("a") + 4 * pl.col("b")).to_numpy() + np.arange(8) // 4
    channels = "probe1=clk\nprobe2=a\nprobe3=b\nunitsize=1\ncapturefile=logic-1\nsamplerate=8 MHz"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("metadata", f"[device 1]\n{channels}")
        archive.writestr("logic-1-1", samples.astype(np.uint8).tobytes())


SIZES = 1_000_000, 10_000_000
CLOCKED = "capture({!r}, clock='clk')"
CASES = {
    "CSV, plant log": (".csv", write_csv, "log({!r})"),
    "CSV with dates, plant log": (".csv", write_dated_csv, "log({!r})"),
    "Parquet with dates, plant log": (".parquet", write_parquet, "log({!r})"),
    "CSV, capture": (".csv", write_csv, "capture({!r})"),
    "CSV, interleaved connections": (".csv", write_csv, "capture({!r}, by='id')"),
    "VCD, clocked": (".vcd", write_vcd, CLOCKED),
    "VCD, a bus of 1,024 bits": (".vcd", lambda path, rows: write_vcd(path, rows, 1024), CLOCKED),
    "sigrok session, 8 samples a clock": (".sr", write_session, CLOCKED),
}


def main(words):
    print("| File |", " | ".join(f"{rows:,} rows" for rows in SIZES), "|\n|---|---|---|")
    for name, (suffix, write, call) in CASES.items():
        if words and not any(word in name for word in words):
            continue
        cells = []
        for rows in SIZES[: 1 if "1,024" in name else 2]:  # more would pass the limit of 2 GB
            with TemporaryDirectory() as folder:
                write(path := Path(folder, "recording" + suffix), rows)
                script = MEASURE.format(call.format(str(path)))
                cells.append(subprocess.check_output([sys.executable, "-c", script], text=True))
        print("|", name, "|", " | ".join(map(str.strip, cells)), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
