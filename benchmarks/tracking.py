"""How well and how fast `fsm_track` follows a state, names a fault, and tests outputs alone.

    python benchmarks/tracking.py DATA [--part states|faults|blind|speed|files]

DATA is the folder of public data. Times are CPU seconds, so set OMP_NUM_THREADS=1.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from aalpy.utils import load_automaton_from_file

import rnnfsm
from rnnfsm.machine.algebra import recurrent_part
from rnnfsm.machine.simulation import simulate_fault
from rnnlab.errors import InputError
from rnnlab.symbols import Symbols

FIRST_SEED = 7000
ROWS = 20_000


def table(*columns):
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def line(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def suite(data):
    files = sorted((data / "machines" / "suite").iterdir())
    return [rnnfsm.minimise(recurrent_part(rnnfsm.read_machine(file))) for file in files]


def break_at_random(machine, kind, rows, flip, seed):
    """A recording in which one transition, taken at least 30 times, breaks half way."""
    random = np.random.default_rng(seed)
    sound = rnnfsm.simulate(machine, max(rows, ROWS), seed=random)
    visits = np.bincount(sound.states * len(machine.inputs) + sound.trace.inputs.codes)
    cell = divmod(random.choice(np.flatnonzero(visits >= 30)), len(machine.inputs))
    target, output = machine.next_state[cell], machine.output[cell]
    if kind != "output":
        target = random.choice(np.delete(np.arange(len(machine.states)), target))
    if kind != "next state":
        output = random.choice(np.delete(np.arange(len(machine.outputs)), output))
    change = {"transition": cell, "target": target, "output": output}
    return simulate_fault(machine, rows, onset=rows // 2, flip=flip, seed=random, **change), cell


def states(data):
    """No fault: noise and dropped rows alone, on each machine of the suite."""
    columns = "State known", "Known but wrong", "Wrong outputs flagged", "False flags"
    table("Outputs wrong", "Rows dropped", *columns, "Called a fault or unexplained")
    for flip, drop in [(0, 0), (0.01, 0), (0.05, 0), (0.15, 0), (0, 0.001), (0.05, 0.001)]:
        parts, alarms = [], []
        for seed, machine in enumerate(3 * suite(data), FIRST_SEED):
            run = rnnfsm.simulate(machine, ROWS, flip=flip, seed=seed)
            kept = np.random.default_rng([seed, 1]).random(ROWS) >= drop
            sides = run.trace.inputs, run.trace.outputs
            found = rnnfsm.track(machine, *(Symbols(s.codes[kept], s.alphabet) for s in sides))
            parts.append([found.states, found.mismatch, run.states[kept], run.flipped[kept]])
            alarms.append(found.verdict in ("fault", "unexplained"))
        state, mismatch, truth, flipped = np.concatenate(parts, axis=1)
        known, flagged, flipped = state >= 0, mismatch == 1, flipped == 1
        line(
            f"{flip:.0%}",
            f"{drop:.1%}",
            f"{known.mean():.2%}",
            f"{np.mean(state[known] != truth[known]):.3%}",
            f"{flagged[flipped].mean():.2%}" if flip else "",
            f"{flagged[~flipped].mean():.3%}",
            f"{sum(alarms)} of {len(alarms)}",
        )


def faults(data):
    """One random transition of each machine of the suite breaks half way."""
    outcomes = "Named alone", "Named among ties", "Another named", "Not named"
    table("Fault", "Outputs wrong", *outcomes, "Onset exact", "Onset within 3 visits")
    for kind in ("output", "next state", "both"):
        for flip in (0, 0.05):
            tally, lags = Counter(), []
            for seed, machine in enumerate(3 * suite(data), FIRST_SEED):
                run, cell = break_at_random(machine, kind, ROWS, flip, seed)
                found = rnnfsm.track(machine, run.trace.inputs, run.trace.outputs)
                named = [f for fault in found.faults for f in (fault, *fault.alternatives)]
                truth = machine.states[cell[0]], machine.inputs[cell[1]]
                right = [fault for fault in named if (fault.state, fault.input) == truth]
                if not right or len(found.faults) > 1:
                    tally[outcomes[2 if named else 3]] += 1
                    continue
                tally[outcomes[len(named) > 1]] += 1
                taken = np.flatnonzero(
                    (run.states == cell[0]) & (run.trace.inputs.codes == cell[1])
                )
                lags.append(abs(np.diff(np.searchsorted(taken, [ROWS // 2, right[0].first_row]))))
            onsets = (np.count_nonzero(np.array(lags) <= most) for most in (0, 3))
            line(kind, f"{flip:.0%}", *(tally[outcome] for outcome in outcomes), *onsets)


def blind(data):
    """Alarms of the test without inputs, on sound devices and on ones with a fault half way."""
    table("Rows", "Outputs wrong", "False alarms", "Wrong output found", "Wrong next state found")
    for rows, flip, repeats in [(2000, 0, 4), (2000, 0.05, 4), (50_000, 0.01, 2)]:
        cells = []
        for kind in (None, "output", "next state"):
            verdicts = []
            for seed, machine in enumerate((1 if kind else repeats) * suite(data), FIRST_SEED):
                run = rnnfsm.simulate(machine, rows, flip=flip, seed=seed)
                if kind:
                    run = break_at_random(machine, kind, rows, flip, seed)[0]
                verdicts.append(
                    rnnfsm.check_outputs(machine, run.trace.outputs, seed=seed + ROWS).verdict
                )
            cells.append(f"{verdicts.count('departs')} of {len(verdicts)}")
        line(f"{rows:,}", f"{flip:.0%}", *cells)


def replay_in_aalpy(file, words, start):
    """The peer is told the first state, and can only compare outputs."""
    machine = load_automaton_from_file(file, "mealy")
    machine.current_state = machine.states[start]
    return [machine.step(letter) != seen for letter, seen in words]


def command_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    script = Path(__file__).parents[1] / "estimate.py"
    command = [sys.executable, script, "experiment=fsm_track", *arguments]
    subprocess.run(command, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def speed(data):
    """A million rows, 5% of the outputs wrong."""
    table("Machine", "Device", "`track`", "Command", "Its start-up", "AALpy replay, start given")
    dk14 = rnnfsm.read_machine(data / "machines" / "suite" / "dk14.kiss2")
    large = {
        f"random, {n} states": rnnfsm.random_machine(n, 4, 4, seed=FIRST_SEED) for n in (200, 1000)
    }
    for name, machine in {"dk14": dk14, **large}.items():
        sound = rnnfsm.simulate(machine, 1_000_000, flip=0.05, seed=FIRST_SEED)
        faulty = break_at_random(machine, "next state", 1_000_000, 0.05, FIRST_SEED)[0]
        for device, run in (("sound", sound), ("faulty", faulty)):
            sides = run.trace.inputs, run.trace.outputs
            texts = [np.array(side.alphabet)[side.codes].tolist() for side in sides]
            rnnfsm.track(machine, *(text[:2000] for text in texts))  # loads the compiled loops
            found, seconds = timed(rnnfsm.track, machine, *sides)
            with tempfile.TemporaryDirectory() as folder:
                dot, frame = Path(folder, "m.dot"), pl.DataFrame(texts, schema=["u", "y"])
                dot.write_text(rnnfsm.export_machine(machine)["dot"])
                commands = []
                for rows in (len(frame), 2000):
                    frame.head(rows).write_csv(file := Path(folder, f"{rows}.csv"))
                    paths = f"machine={dot}", f"data={file}", f"out={folder}/{rows}"
                    commands.append(command_seconds(*paths, "inputs=u", "outputs=y"))
                words = list(zip(*(map(int, text) for text in texts), strict=True))
                peer = timed(replay_in_aalpy, dot, words, run.states[0])[1]
            times = (f"{value:.2f} s" for value in (seconds, *commands, peer))
            line(name, f"{device}: `{found.verdict}`", *times)


def files(data):
    """Every public machine is read, written in each format, read back, and drawn."""
    table(
        "Folder", "Files", "Read", "Same after each round trip", "Slowest read", "Slowest picture"
    )
    refusals = []
    for group in sorted((data / "machines").iterdir()):
        reads, pictures, same = [], [], 0
        for file in sorted(group.iterdir()):
            try:
                machine, seconds = timed(rnnfsm.read_machine, file)
            except InputError as error:
                refusals.append(f"{file.name}:{str(error).partition(':')[2]}")
                continue
            reads.append(seconds)
            pictures.append(timed(rnnfsm.draw_machine, machine)[1])
            same += all(survives(machine, *item) for item in rnnfsm.export_machine(machine).items())
        slowest = (f"{max(times):.2f} s" for times in (reads, pictures))
        line(group.name, len(list(group.iterdir())), len(reads), same, *slowest)
    print("", *refusals, sep="\n")


def survives(machine, suffix, text):
    if suffix == "v":
        return True
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"m.{suffix}").write_text(text)
        back = rnnfsm.read_machine(Path(folder, f"m.{suffix}"))
    return rnnfsm.compare(back, machine, reset=True) and rnnfsm.compare(machine, back, reset=True)


PARTS = {part.__name__: part for part in (states, faults, blind, speed, files)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=PARTS)
    options = parser.parse_args()
    for name in [options.part] if options.part else PARTS:
        PARTS[name](options.data)
