"""Search for a step that breaks a proved rate, and for a row that breaks the bound.

The observers under attack are the ones that ship: the torch module where gradients are needed,
and the compiled one for whole logs.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch

from estimator.observers.modules import LSTMObserver
from estimator.proof import ErrorBound, written_rounding
from rnnlab.errors import InputError
from tests.estimator.proof_cases import NOISE, SYSTEMS, extreme_inputs, proved, record

BATCH = 48


class Duel:
    """A plant in the box and an observer anywhere, with all that an adversary may choose."""

    def __init__(self, name, rows, seed=0):
        self.system, observer = proved(name)
        self.certificate = observer.certificate
        self.module = LSTMObserver.from_observer(observer).requires_grad_(False)
        generator = torch.Generator().manual_seed(seed)
        n, m, p = self.system.units, len(self.system.input_low), self.system.outputs
        shapes = [(BATCH, n)] * 4 + [(BATCH, rows, m), (BATCH, rows, p)]
        self.choices = [
            torch.randn(shape, generator=generator, dtype=torch.float64).requires_grad_()
            for shape in shapes
        ]
        self.wildness = torch.logspace(-2, 2, BATCH, dtype=torch.float64)[:, None]

    def play(self, noise=0.0, missing=False):
        """The inputs, the residuals, ĉ, and the errors of c and of the h before it."""
        box, system, (c, h, c_off, h_off, u, error) = (
            self.certificate.box,
            self.system,
            self.choices,
        )

        def between(low, high, angle):
            return torch.tensor(low) + torch.tensor(high - low) * (1 + angle.sin()) / 2

        c, h = between(box.cell_low, box.cell_high, c), between(box.hidden_low, box.hidden_high, h)
        u = between(system.input_low, system.input_high, u).clamp(
            torch.tensor(system.input_low), torch.tensor(system.input_high)
        )
        guess = h + self.wildness * h_off, c + self.wildness * c_off
        states = [(h, c)]
        for row in u.unbind(1):
            states.append(self.module.cell(row, states[-1]))
        hidden, cells = (torch.stack(part, 1) for part in zip(*states, strict=True))
        y = (cells if system.on_cell else hidden)[:, 1:] @ self.module.measurement.T
        y = (y + noise * error.sin()).masked_fill(torch.as_tensor(missing), torch.nan)
        h_hat, c_hat, y_hat = self.module(u, y, guess)
        ends = map(torch.tensor, (box.hidden_low, box.hidden_high))
        h_hat = torch.cat([guess[0].clamp(*ends)[:, None], h_hat], 1)
        return u, y - y_hat, c_hat, cells[:, 1:] - c_hat, (hidden - h_hat)[:, :-1]

    def ascend(self, objective, steps):
        """The largest value that gradient ascent finds."""
        optimiser, best = torch.optim.Adam(self.choices, lr=0.15, maximize=True), -np.inf
        for _ in range(steps):
            optimiser.zero_grad()
            values = objective()
            best = max(best, values.max().item())
            values.log().sum().backward()
            optimiser.step()
        return best

    def worst_ratio(self, evidence, missing=False):
        """Of the error's norm after a step to its norm before."""

        def ratios():
            *_, e_c, e_h = self.play(missing=missing)
            e_z = e_h @ self.module.cell.weight_hh[3 * self.system.units :].T
            squares = (e_c @ torch.tensor(evidence.cell_norm) * e_c).sum(2)
            squares = squares + e_z**2 @ torch.tensor(evidence.gate_norm)
            return (squares[:, 1] / squares[:, 0]).sqrt()

        return self.ascend(ratios, steps=80)


@pytest.mark.parametrize("name", SYSTEMS)
def test_no_step_breaks_the_rate_though_the_search_comes_near(name):
    duel = Duel(name, rows=2)
    rate = duel.certificate.rate
    assert 0.75 * rate < duel.worst_ratio(duel.certificate.evidence) <= rate


def test_no_step_breaks_the_open_loop_rate():
    duel = Duel("head", rows=2)
    assert (
        duel.worst_ratio(duel.certificate.open_loop, missing=True)
        <= duel.certificate.open_loop_rate
    )


def test_the_search_exposes_a_wrong_gain():
    duel = Duel("bistable", rows=2)
    duel.module.gain.mul_(0.4)
    assert duel.worst_ratio(duel.certificate.evidence) > duel.certificate.rate


@pytest.mark.parametrize(
    ("name", "missing"),
    [
        ("two cells", (True, False)),
        ("two cells", (False, True)),
        ("two cells", (True, True)),
        ("many outputs", (True, *[False] * 6)),
    ],
)
def test_no_step_breaks_the_rate_used_when_outputs_are_missing(name, missing):
    duel = Duel(name, rows=2)
    rate, _ = ErrorBound(duel.system, duel.certificate, 0.0)._step(bytes(missing))
    assert rate / 2 < duel.worst_ratio(duel.certificate.evidence, missing) <= rate


def worst_share_of_the_bound(name, noise, claimed, gaps):
    """The largest error over its bound, after an ascent on the last row's error."""
    duel = Duel(name, rows=30)
    shape = duel.choices[-1].shape
    missing = np.random.default_rng(0).random(shape) < gaps
    duel.ascend(lambda: duel.play(noise, missing)[3][:, -1].norm(dim=1), steps=12)
    inputs, residuals, cells, errors, _ = (x.detach().numpy() for x in duel.play(noise, missing))
    limit, shares = ErrorBound(duel.system, duel.certificate, claimed), []
    for run in range(BATCH):
        limit.reset()
        bounds = limit.advance(inputs[run], cells[run], residuals[run])
        shares.append(np.linalg.norm(errors[run], axis=1) / bounds)
    return np.max(shares)  # NaN if any bound stopped


@pytest.mark.parametrize(
    ("name", "gaps"),
    [("bistable", 0), ("head", 0), ("cell", 0.9), ("two outputs", 0.3), ("two cells", 0.3)],
)
def test_no_row_breaks_the_bound(name, gaps):
    assert worst_share_of_the_bound(name, 5 * NOISE, 5 * NOISE, gaps) <= 1


def test_the_search_exposes_an_understated_noise():
    assert not worst_share_of_the_bound("bistable", 25 * NOISE, NOISE, 0.0) <= 1


def bounded_run(system, observer, inputs, outputs, noise, **options):
    estimates = observer.run(inputs, outputs)
    cells = estimates.states[:, : system.units]
    limit = ErrorBound(system, observer.certificate, noise, **options)
    return cells, limit.advance(inputs, cells, outputs - estimates.predictions), limit


@pytest.mark.parametrize("name", SYSTEMS)
@pytest.mark.parametrize("first_row", [0, 200])
@pytest.mark.parametrize("decimals", [2, 4, 9])
def test_the_bound_holds_for_a_float32_plant_and_a_rounded_log(name, first_row, decimals):
    (system, observer), random = proved(name), np.random.default_rng(decimals)
    inputs = random.uniform(system.input_low, system.input_high, (500, len(system.input_low)))
    start = random.normal(0, 3, system.units) if first_row else None
    truth, outputs = (x[first_row:] for x in record(system, inputs, start, np.float32))
    inputs, outputs = inputs[first_row:].round(decimals + 1), outputs.round(decimals)
    input_error = written_rounding(inputs)
    cells, bounds, _ = bounded_run(
        system, observer, inputs, outputs, written_rounding(outputs), input_error=input_error
    )
    assert (np.linalg.norm(truth - cells, axis=1) <= bounds).all()
    assert bounds[-1] < 0.01 + 50 * 10.0**-decimals


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_bound_holds_through_gaps_and_row_by_row(name):
    (system, observer), random = proved(name), np.random.default_rng(0)
    inputs = extreme_inputs(system, random, 900)
    truth, outputs = record(system, inputs)
    outputs += NOISE * random.choice([-1, 1], outputs.shape)
    outputs[random.random(outputs.shape) < 0.1] = outputs[200:700] = np.nan
    cells, bounds, limit = bounded_run(system, observer, inputs, outputs, NOISE)
    assert (np.linalg.norm(truth - cells, axis=1) <= bounds).all()
    assert observer.certificate.open_loop_rate is None or bounds[699] < 0.02

    limit.reset()
    rows = inputs, cells, outputs - observer.run(inputs, outputs).predictions
    single = [limit.advance(*(part[[t]] for part in rows))[0] for t in range(250)]
    assert np.allclose(single, bounds[:250])


@pytest.mark.parametrize("name", ["bistable", "head"])
def test_the_bound_stops_for_good_at_a_foreign_row(name):
    system, observer = proved(name)
    inputs = extreme_inputs(system, np.random.default_rng(0), 9000)
    outputs = record(system, inputs)[1]
    for cause, row in (("range", 100), ("residual", 8500)):
        u, y = inputs.copy(), outputs.copy()
        (u if cause == "range" else y)[row] = 1.01
        _, bounds, limit = bounded_run(system, observer, u, y, 0.001)
        assert np.isfinite(bounds[:row]).all() and np.isnan(bounds[row:]).all()
        assert cause in limit.stopped


def test_another_plant_stops_the_bound():
    system, observer = proved("head")
    inputs = extreme_inputs(system, np.random.default_rng(0), 200)
    outputs = record(replace(system, input_weight=1.5 * system.input_weight), inputs)[1]
    assert np.isnan(bounded_run(system, observer, inputs, outputs, 0.0)[1][60:]).all()


@pytest.mark.parametrize("noise", [-0.1, np.nan, np.inf])
def test_a_senseless_noise_bound_is_refused(noise):
    system, observer = proved("cell")
    with pytest.raises(InputError, match="noise"):
        ErrorBound(system, observer.certificate, noise)


@pytest.mark.parametrize("form", ["%.0f", "%.2f", "%.5f", "%.3g", "%.6g", "%.4e", "%.12g"])
@pytest.mark.parametrize("size", [0.03, 1.0, 400.0])
def test_written_rounding_covers_what_a_format_loses(form, size):
    exact = np.random.default_rng(0).normal(0, size, (300, 2)) + (5 if form == "%.0f" else 0)
    written = np.char.mod(form, exact).astype(float)
    written[::7] = np.nan
    lost, allowed = np.nanmax(abs(written - exact), axis=0), written_rounding(written)
    assert (lost <= allowed).all()
    assert (allowed <= 100 * lost + 1e-5 * size).all()


@pytest.mark.parametrize("step", [1.0, 0.1, 0.05, 0.25, 10 / 4096, 3.3 / 255])
def test_written_rounding_covers_a_converters_step_however_few_its_digits(step):
    exact = np.random.default_rng(0).uniform(-0.9, 0.9, (3000, 1))
    for written in (((exact / step).round() * step).round(6), exact.astype(np.float16)):
        assert abs(written - exact).max() <= written_rounding(written.astype(float)) <= step
