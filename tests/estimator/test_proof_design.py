"""The solvers find proofs, the checker rejects wrong ones, and obstacles have names."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load, save
from scipy.optimize import approx_fprime

from benchmarks.norm_test import norm_test
from estimator.proof import Box, Certificate, Obstacle, check, prove, reach
from estimator.proof.certificate import seal_of
from estimator.proof.condition import condition_of
from estimator.proof.descent import Search, smooth_norm
from estimator.proof.lmi import SLOWEST, Inequality
from estimator.proof.obstacles import hopeless
from estimator.proof.scalings import BoundCost, Candidate, Scalings, first_guess
from rnnlab.errors import InputError
from tests.estimator.proof_cases import SYSTEMS, bistable_system, proved, random_system


def resealed(system, certificate, **changes):
    """A forgery that only the mathematics can expose."""
    forged = replace(certificate, **changes)
    limits = {"input_low": system.input_low, "input_high": system.input_high}
    return replace(forged, seal=seal_of(system, forged.gain), **limits)


@pytest.mark.parametrize("name", SYSTEMS)
def test_a_certificate_survives_storage(name):
    system, observer = proved(name)
    stored = Certificate.from_arrays(load(save(observer.certificate.to_arrays())))
    assert check(system, stored) is None
    assert (stored.rate, stored.open_loop_rate) == (
        observer.certificate.rate,
        observer.certificate.open_loop_rate,
    )


def test_an_incomplete_certificate_is_refused():
    arrays = proved("cell")[1].certificate.to_arrays()
    del arrays["evidence.multipliers"]
    with pytest.raises(InputError, match="multipliers"):
        Certificate.from_arrays(arrays)


@pytest.mark.parametrize(
    "field", ["input_weight", "recurrent_weight", "bias", "measurement", "input_low", "input_high"]
)
def test_the_least_change_to_the_system_is_rejected(field):
    system, observer = proved("head")
    changed = replace(system, **{field: getattr(system, field) * (1 - 1e-12)})
    assert "other weights" in check(changed, observer.certificate)


def test_a_changed_gain_or_range_is_rejected():
    system, observer = proved("head")
    certificate = observer.certificate
    assert check(system, replace(certificate, gain=certificate.gain * 1.001))
    assert check(system, replace(certificate, input_high=certificate.input_high + 1))
    assert check(replace(system, on_cell=True), certificate)


def test_forgeries_with_a_fresh_seal_are_rejected():
    system, observer = proved("bistable")
    certificate, evidence = observer.certificate, observer.certificate.evidence
    assert check(system, resealed(system, certificate)) is None
    for gain in (0 * certificate.gain, -certificate.gain, np.nan * certificate.gain):
        assert "inequality" in check(system, resealed(system, certificate, gain=gain))
    for wrong in (
        replace(evidence, rate=evidence.rate * 0.9999),
        replace(evidence, rate=-evidence.rate),
        replace(evidence, rate=1.0),
        replace(evidence, rate=np.nan),
        replace(evidence, cell_norm=0 * evidence.cell_norm),
        replace(evidence, cell_norm=np.triu(evidence.cell_norm)),
        replace(evidence, cell_norm=-evidence.cell_norm, gate_norm=-evidence.gate_norm),
        replace(evidence, multipliers=-evidence.multipliers),
        replace(evidence, multipliers=np.inf * evidence.multipliers),
        replace(evidence, gate_norm=evidence.gate_norm[:2]),
    ):
        assert "inequality" in check(system, replace(certificate, evidence=wrong))
    assert "open loop" in check(system, replace(certificate, open_loop=evidence))
    small = Box(*(0.99 * limit for limit in vars(certificate.box).values()))
    assert "box" in check(system, replace(certificate, box=small))
    wider = replace(system, input_high=system.input_high + 0.1)
    assert "box" in check(wider, resealed(wider, certificate))
    stronger = replace(system, recurrent_weight=1.1 * system.recurrent_weight)
    assert "inequality" in check(stronger, resealed(stronger, certificate, box=reach(stronger)))


def test_the_gain_proves_what_the_open_loop_cannot():
    assert proved("bistable")[1].certificate.open_loop_rate is None
    stable = proved("head")[1].certificate
    assert stable.rate < stable.open_loop_rate < 1


def test_the_rate_of_a_lone_leaky_cell_is_its_forget_gate():
    system = random_system(2, 0, 0.0)
    system = replace(system, input_weight=0 * system.input_weight, bias=np.full(8, 2.0))
    assert prove(system).open_loop_rate == pytest.approx(1 / (1 + np.exp(-2)), abs=0.01)


@pytest.mark.parametrize("solver", ["descent", "scs"])
@pytest.mark.parametrize("on_cell", [True, False])
def test_a_hidden_bistable_neuron_is_never_proved(solver, on_cell):
    for seed in range(4):
        system = random_system(3, seed, 0.3, on_cell=on_cell)
        system.recurrent_weight[:, 2] = system.recurrent_weight[2::3] = system.measurement[:, 2] = 0
        system.input_weight[2::3], system.bias[2::3] = 0, (0, 0, 0.01 * seed, 0)
        system.recurrent_weight[8, 2] = 2.05 + seed  # its loop gain at zero is half of this
        outcome = prove(system, solver=solver)
        assert isinstance(outcome, Obstacle)
        assert "cell gate of neuron 2" in outcome.reason


def test_a_long_memory_is_hopeless_and_named():
    system = random_system(16, 0, 0.3)
    system.bias[16 + 11] = 8.0
    reason = prove(system).reason
    assert "forget gate of neuron 11" in reason


def test_the_quick_refusal_turns_down_nothing_that_a_search_proves():
    refused = 0
    for seed in range(40):
        system = random_system(2, seed, 1.5 + seed / 10)
        box = reach(system)
        condition = condition_of(system, box)
        if hopeless(system, box, condition):
            refused += 1
            assert Search(condition, True).find(first_guess(condition, np.zeros((2, 1))))[1] > 1
    assert refused > 5


def test_weights_far_past_the_norm_test_are_proved():
    systems = [random_system(8, seed, 0.75) for seed in range(5)]
    assert all(norm_test(replace(s, recurrent_weight=s.recurrent_weight / 3)) > 1 for s in systems)
    assert all(isinstance(prove(system), Certificate) for system in systems)


def test_both_solvers_draw_the_line_in_the_same_place():
    def condition(scale):
        system = random_system(3, 5, scale, on_cell=False)
        return condition_of(system, reach(system))

    low, high = 0.1, 4.0
    for _ in range(11):
        middle = (low + high) / 2
        trial = condition(middle)
        found = Search(trial, True).find(first_guess(trial, np.zeros((3, 1))))[1] < 1
        low, high = (middle, high) if found else (low, middle)
    assert Inequality(condition(0.98 * low)).solve(SLOWEST) is not None
    assert Inequality(condition(1.02 * low)).solve(SLOWEST) is None


@pytest.mark.parametrize("solver", ["descent", "scs"])
def test_a_given_gain_is_kept_or_refused(solver):
    system, gain = bistable_system([0]), np.array([[0.9], [0.2], [-0.2]])
    assert np.array_equal(prove(system, gain=gain, solver=solver).gain, gain)
    assert isinstance(prove(system, gain=-gain, solver=solver), Obstacle)


def test_noise_makes_the_gain_smaller():
    quiet, noisy = (prove(SYSTEMS["cell"], noise=noise) for noise in (0.0, 1.0))
    assert np.linalg.norm(noisy.gain) < np.linalg.norm(quiet.gain) / 2


def test_the_gradients_match_finite_differences():
    system, random = SYSTEMS["two outputs"], np.random.default_rng(0)
    condition = condition_of(system, reach(system))
    cost = BoundCost(random.random(4), random.random(4), random.random(2))
    point = random.normal(0, 0.3, 4 * 11 + 8)

    def at(vector):
        return Candidate(vector[-8:].reshape(4, 2), Scalings.from_vector(vector[:-8], 4))

    for function in (lambda trial: smooth_norm(condition, trial, 0.9, 3.0), cost.of_norm):
        gradient = function(at(point))[1]
        numeric = approx_fprime(point, lambda vector, f=function: f(at(vector))[0])
        assert np.allclose(
            np.append(gradient.by_vector(at(point).scalings), gradient.gain), numeric, atol=1e-5
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bias": np.full(16, np.nan)}, "bias must be"),
        ({"recurrent_weight": np.zeros((16, 4), np.float32)}, "float64"),
        ({"measurement": np.zeros((1, 3))}, r"shape \(1, 4\)"),
        ({"input_low": np.array([2.0])}, "low, high"),
    ],
)
def test_a_malformed_system_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        prove(replace(SYSTEMS["cell"], **change))


def test_the_checker_imports_no_solver():
    code = "import sys, estimator.proof; print({'cvxpy', 'scipy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
