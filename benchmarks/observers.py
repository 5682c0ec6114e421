"""Gains designed from data, beside a well-tuned Kalman filter, the open loop, torch and filterpy.

    python benchmarks/observers.py DATA [--part states|imported|forecasts|loop|limits|proofs]

DATA holds networks/*.npz, each with a .csv of inputs and outputs. The part `proofs` runs
benchmarks/proofs.py. Times are CPU seconds, so set OMP_NUM_THREADS=1.
"""

import argparse
import itertools
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from filterpy.kalman import ExtendedKalmanFilter
from proofs import table, timed
from torch import nn

from estimator import Observer, read_network, track
from estimator.gains.assessment import design_rows
from estimator.gains.design import Designer, readout_of
from estimator.gains.forecasts import forecast_errors
from estimator.gains.trials import geometric_mean, state_error
from estimator.observers.gains import Kalman

NOISE, ROWS, STARTS, SETTLED = 0.01, 60, 60, 100
TUNINGS = list(itertools.product((0.1, 0.3, 1.0), (1e-12, 1e-8, 1e-6, 1e-4)))  # P₀ and Q over Σ


def networks(data):
    for path in sorted(data.glob("networks/*.npz")):
        network = read_network(path)
        log = np.loadtxt(path.with_suffix(".csv"), delimiter=",", skiprows=1)
        yield path.stem, network, *(part.copy() for part in np.hsplit(log, [network.inputs]))


def seconds(function, *arguments, repeats=1):
    """The least CPU time of a call."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def state_rows(data, seed):
    for name, network, inputs, _ in networks(data):
        yield name, *compare_states(network, inputs, seed)


class Wrapped(nn.Module):
    """Layers around recurrent cores, whose forget or update gates hold on as trained ones do."""

    def __init__(self, before, cores, after):
        super().__init__()
        self.before, self.after = nn.Sequential(*before), nn.Sequential(*after)
        self.cores = nn.ModuleList(cores)
        for core in cores:
            core.weight_ih_l0.data *= 3
            core.weight_hh_l0.data *= 1.5
            core.bias_ih_l0.data[core.hidden_size : 2 * core.hidden_size] += 2

    def forward(self, x):
        x = self.before(x)
        for core in self.cores:
            x = core(x)[0]
        return self.after(x)


def imported_rows(seed):
    torch.manual_seed(seed)
    shapes = {
        "MLP head": ([], [nn.LSTM(2, 16)], [nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1)]),
        "Input layer": ([nn.Linear(2, 8), nn.Tanh()], [nn.LSTM(8, 16)], [nn.Linear(16, 1)]),
        "Layer norm": ([], [nn.LSTM(2, 8)], [nn.LayerNorm(8), nn.Linear(8, 1)]),
        "LSTM, then GRU": ([], [nn.LSTM(2, 12), nn.GRU(12, 8)], [nn.Linear(8, 1)]),
    }
    inputs = np.random.default_rng(seed).uniform(-1, 1, (600, 2)).repeat(5, axis=0)
    for name, parts in shapes.items():
        yield name, *compare_states(read_network(Wrapped(*parts)), inputs, seed)


def limit_rows(seed):
    """`track` on 2,000 rows. The peak memory is the process's so far."""
    cases = (1, 128, 1, 1), (1, 256, 1, 0.1), (1, 512, 1, 1), (2048, 8, 1, 1), (4, 128, 128, 1)
    for inputs, units, outputs, scale in cases:
        torch.manual_seed(seed)
        parts = {"core": nn.LSTM(inputs, units), "head": nn.Linear(units, outputs)}
        parts["core"].weight_hh_l0.data *= scale
        network, rng = read_network(nn.ModuleDict(parts)), np.random.default_rng(seed)
        u = rng.uniform(-1, 1, (2000, inputs))
        y = Observer(network).run(u).predictions + rng.normal(0, 1e-3, (2000, outputs))
        tracking, spent = timed(track, network, u, y)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        yield inputs, units, outputs, tracking.guarantee, f"{spent:.0f}", f"{peak:.1f}"


def compare_states(network, inputs, seed):
    """Design on a noisy log of the first 60% of the inputs, and start on the other 40%.

    The filter is given the true noise, and the mean and covariance Σ of the true states. It is
    tuned on the very starts that it is scored on, and the open loop takes its better start.
    """
    rng, cut = np.random.default_rng(seed), int(0.6 * len(inputs))
    truth = Observer(network).run(inputs)
    noise = NOISE * truth.predictions[SETTLED:].std(axis=0)
    noisy = truth.predictions + noise * rng.normal(size=truth.predictions.shape)
    windows = rng.integers(cut, len(inputs) - ROWS, (STARTS, 1)) + np.arange(ROWS)

    def scores(run):
        """The geometric mean over rows and starts; and over starts, of the RMS over rows."""
        estimates = np.array([run(inputs[rows], noisy[rows]).states for rows in windows])
        errors = state_error(network, truth.states[windows], estimates)
        return geometric_mean(errors.ravel()), geometric_mean(np.sqrt((errors**2).mean(axis=1)))

    began = time.process_time()
    gain = track(network, inputs[SETTLED:cut], noisy[SETTLED:cut], seed=seed).observer
    design = time.process_time() - began
    mean, spread = truth.states[SETTLED:cut].mean(axis=0), np.cov(truth.states[SETTLED:cut].T)
    filters = [
        Observer(network, Kalman(mean, p * spread, q * spread, noise**2)) for p, q in TUNINGS
    ]
    ours, best = np.array(scores(gain.run)), np.min([scores(ekf.run) for ekf in filters], axis=0)
    opened = [scores(lambda u, _, x=x: Observer(network).run(u, start=x)) for x in (0 * mean, mean)]
    fast, slow = (seconds(each.run, inputs, noisy, repeats=3) for each in (gain, filters[-1]))
    return (
        f"{ours[0]:.2g}",
        "{:.2f} ({:.2f})".format(*ours / best),
        "{:.3f} ({:.3f})".format(*ours / np.min(opened, axis=0)),
        f"{1e6 * fast / len(inputs):.2f}",
        f"{fast / slow:.3f}",
        f"{design:.1f}",
    )


def forecast_rows(data, seed):
    """Only logs whose outputs were measured, not made by the network."""
    for name, network, inputs, outputs in networks(data):
        cut = design_rows(len(inputs))
        opened = forecast_errors(Observer(network), inputs, outputs, first=cut)
        if opened.max() < 1e-4 * outputs.std():
            continue
        designer = Designer(network, [(inputs[:cut], outputs[:cut])], seed)
        cells = []
        for gain in (designer.gain(), designer.kalman()):
            ratio = forecast_errors(Observer(network, gain), inputs, outputs, first=cut) / opened
            cells += [f"{ratio[0].max():.2f}", f"{ratio[4].max():.2f}", f"{ratio.max():.3f}"]
        yield name, f"{opened[0].max():.2g}", *cells


class FilterpyLSTM(ExtendedKalmanFilter):
    """filterpy's filter on a one-layer LSTM, with the Jacobian written out in NumPy."""

    def __init__(self, network, tuning):
        super().__init__(network.size, network.outputs)
        self.x, self.P = tuning.start.copy(), tuning.covariance.copy()
        self.Q, self.R = tuning.process, np.diag(tuning.noise)
        layer, self.readout = network.layers[0], readout_of(network).T
        self.gates, self.bias = np.hstack([layer.weight_ih, layer.weight_hh]), layer.bias
        self.cells, self.offset = network.cells, network.head_bias
        self.recurrent = network.layers[0].weight_hh.reshape(4, network.cells, -1)

    def predict_x(self, u=0):
        n = self.cells
        c, h = self.x[:n], self.x[n:]
        a = (self.gates @ np.concatenate([u, h]) + self.bias).reshape(4, n)
        (i, f, _, o), g = 1 / (1 + np.exp(-a)), np.tanh(a[2])
        new = f * c + i * g
        t = np.tanh(new)
        slopes = np.array([g * i * (1 - i), c * f * (1 - f), i * (1 - g * g), t * o * (1 - o)])
        through = slopes[:, :, None] * self.recurrent
        self.F[:n, :n], self.F[:n, n:] = np.diag(f), through[:3].sum(axis=0)
        self.F[n:] = (o * (1 - t * t))[:, None] * self.F[:n]
        self.F[n:, n:] += through[3]
        self.x = np.concatenate([new, o * t])

    def run(self, inputs, outputs):
        for u, y in zip(inputs, outputs - self.offset, strict=True):
            self.predict(u)
            self.update(y, lambda _: self.readout, lambda x: self.readout @ x)
        return self.x


def loop_rows(data, seed):
    """filterpy is timed on the first 20,000 of the million rows: its cost a row is constant."""
    for name, network, inputs, outputs in networks(data):
        if network.cells == 16:
            yield name, *compare_speed(network, inputs, outputs, seed)


def compare_speed(network, inputs, outputs, seed):
    outputs = outputs + NOISE * outputs.std(axis=0) * np.random.default_rng(seed).normal(
        size=outputs.shape
    )
    designer = Designer(network, [(inputs, outputs)], seed)
    observer, tuning = Observer(network, designer.gain()), designer.kalman()
    theirs = FilterpyLSTM(network, tuning).run(inputs[:50], outputs[:50])
    ours = Observer(network, tuning).run(inputs[:50], outputs[:50]).states[-1]
    np.testing.assert_allclose(theirs, ours, atol=1e-4, err_msg="the two filters differ")

    cell, pairs = torch.nn.LSTMCell(network.inputs, 16), list(zip(inputs, outputs, strict=True))
    tensors = list(torch.tensor(inputs[:, None], dtype=torch.float32))

    def step_ours():
        for u, y in pairs:
            observer.step(u, y)

    @torch.inference_mode()
    def step_torch():
        state = None
        for u in tensors:
            state = cell(u, state)

    step, call = (1e6 * seconds(f, repeats=5) / len(pairs) for f in (step_ours, step_torch))
    long = [np.resize(part, (1_000_000, part.shape[1])) for part in (inputs, outputs)]
    fast = seconds(observer.run, *long, repeats=3)
    slow = 50 * seconds(FilterpyLSTM(network, tuning).run, *(x[:20_000] for x in long), repeats=3)
    return (
        f"{step:.1f}",
        f"{call:.1f}",
        f"{step / call:.2f}",
        f"{fast:.2f}",
        f"{slow:.0f}",
        f"{slow / fast:.0f}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="public data, holding networks/*.npz")
    parser.add_argument(
        "--part", choices=["states", "imported", "forecasts", "loop", "limits", "proofs"]
    )
    parser.add_argument("--seed", type=int, default=7)
    arguments = parser.parse_args()
    given = arguments.data, arguments.seed
    Observer(read_network(torch.nn.LSTM(1, 1))).step(0.0)  # compile before anything is timed
    ratios = "Over the EKF's", "Over the open loop's", "A row, µs", "Over the EKF's"
    if arguments.part in (None, "states"):
        table(("Network", "State error", *ratios, "Design, s"), state_rows(*given))
    if arguments.part in (None, "imported"):
        table(("Network", "State error", *ratios, "Design, s"), imported_rows(arguments.seed))
    if arguments.part in (None, "limits"):
        table(
            ("Inputs", "Units", "Outputs", "Guarantee", "Seconds", "GB"), limit_rows(arguments.seed)
        )
    if arguments.part in (None, "forecasts"):
        ahead = [f"{who}, {rows}" for who in ("Gain", "EKF") for rows in ("1", "5", "worst")]
        table(("Network", "Open loop's RMSE", *ahead), forecast_rows(*given))
    if arguments.part in (None, "loop"):
        steps = "`step`, µs", "`LSTMCell`, µs", "Ratio"
        table(("Network", *steps, "Million rows, s", "filterpy, s", "Ratio"), loop_rows(*given))
    if arguments.part in (None, "proofs"):
        script = Path(__file__).with_name("proofs.py")
        subprocess.run([sys.executable, script, arguments.data], check=True)
