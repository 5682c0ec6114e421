"""The verdict accepts a true machine under independent noise, and no lookalike."""

import re
from dataclasses import replace

import numpy as np
import pytest

import rnnfsm
from rnnfsm.inference.doubt import transition_doubt
from rnnfsm.inference.fit import lay_over
from rnnfsm.inference.rows import prepare
from rnnfsm.learning.export import as_tables, export
from rnnfsm.learning.propose.tally import likeliest_tables
from rnnfsm.verdict.learned import judge
from rnnfsm.verdict.misses import Misses
from rnnfsm.verdict.patterns import find_pattern
from rnnlab.recording import Recording
from rnnlab.signals import Signals

ROWS = 12_000
RANDOM = np.random.default_rng(0)
INPUT = RANDOM.integers(2, size=ROWS)
NOISE = RANDOM.random(ROWS) < 0.03
TIME = np.arange(ROWS)


def fitted(inputs, outputs, states=None):
    rows = prepare(Recording.from_arrays(inputs, outputs), reset=False)
    labels = np.zeros(len(rows), int) if states is None else np.asarray(states, int)
    return lay_over(rows, likeliest_tables(rows, labels), np.random.default_rng(0))


def verdict_on(fit, held_out=None):
    machine = export(fit)
    fit = lay_over(fit.rows, as_tables(machine, fit.tables.noise), np.random.default_rng(0))
    held_out = held_out or (int(fit.misses[-1000:].sum()), 1000)
    found = judge(fit, machine, transition_doubt(fit), held_out, Signals([], 0))
    return found.verdict, found.reason


def after(word):
    """The rows that end `word`."""
    return np.all([np.roll(INPUT, k) == bit for k, bit in enumerate(word[::-1])], axis=0)


@pytest.mark.parametrize(
    ("hidden", "cause"),
    [
        ((np.cumsum(INPUT) % 150 == 0) & (INPUT == 1), "every 150 rows with input 1"),
        (TIME % 333 == 5, "every 333 rows"),
        (after([1, 0, 0, 1, 1, 0, 1, 0]), "path"),
        (np.convolve(RANDOM.random(ROWS) < 0.004, [1, 1, 1], "same") > 0, "last miss|bursts"),
        ((RANDOM.random(ROWS) < 0.04) & (INPUT == 0), "gather"),
        ((RANDOM.random(ROWS) < 0.1) & (TIME > 10_000), "from row (9,9|10,0)"),
        (RANDOM.random(ROWS) < 0.3, "misses over 20%"),
    ],
    ids=["enables", "clocks", "lock", "bursts", "one-sided", "drift", "too many"],
)
def test_structure_under_noise_is_unexplained(hidden, cause):
    verdict, reason = verdict_on(fitted(INPUT, INPUT ^ NOISE ^ hidden))
    assert verdict == "unexplained"
    assert re.search(cause, reason), reason


def test_a_timeout_is_unexplained():
    kick = RANDOM.random(ROWS) < 0.04
    waited = TIME - np.maximum.accumulate(kick * TIME)
    assert "39 rows after" in verdict_on(fitted(kick, kick ^ NOISE ^ (waited == 40)))[1]


def test_a_symbol_that_is_never_predicted_is_not_noise():
    verdict, reason = verdict_on(fitted(INPUT, np.where(NOISE, 2, INPUT)))
    assert verdict == "unexplained" and "output 2" in reason


def test_a_dropped_row_is_named():
    count = np.delete(TIME % 3, 5000)
    verdict, reason = verdict_on(fitted(np.zeros_like(count), count, count))
    assert verdict == "unexplained" and "5,000" in reason


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        (INPUT[:12], "12 rows are too few"),
        (INPUT * 0, "always 0"),
        (INPUT ^ np.isin(TIME, [900, 4321, 7000]), "all but 3"),
        ((INPUT ^ (RANDOM.random(ROWS) < 0.15))[:1000], "could hide"),
    ],
)
def test_too_little_evidence_is_insufficient(outputs, cause):
    verdict, reason = verdict_on(fitted(INPUT[: len(outputs)], outputs))
    assert verdict == "insufficient" and cause in reason


def test_held_out_rows_count():
    fit = fitted(INPUT, INPUT ^ NOISE)
    assert verdict_on(fit)[0] == "explained"
    assert verdict_on(fit, held_out=(80, 1000))[0] == "insufficient"


def test_a_target_that_no_later_row_tests_is_in_doubt():
    # `a` and `b` set a bit and `?` reads it, but `c`, which clears it, is always followed by `a`.
    inputs = np.array([*"".join(RANDOM.choice(["a", "b", "?", "ca"], ROWS))])
    last = np.maximum.accumulate((inputs != "?") * np.arange(len(inputs)))
    bit = np.append(0, inputs[last] == "b")[:-1]
    fit = fitted(inputs, bit * (inputs == "?"), bit)
    assert np.array_equal(transition_doubt(fit) > 0.5, [[False, False, False, True]] * 2)
    assert verdict_on(fit)[0] == "partial" and "avoid c, then" in verdict_on(fit)[1]


@pytest.mark.parametrize("seed", range(12))
def test_independent_noise_passes_and_one_wrong_transition_does_not(seed):
    machine = rnnfsm.random_machine(5, 2 + seed % 3, 2 + seed % 4, seed=seed)
    simulation = rnnfsm.simulate(machine, 6000, flip=[0.01, 0.05, 0.1][seed % 3], seed=seed)
    fit = fitted(simulation.trace.inputs, simulation.trace.outputs, simulation.states)
    assert find_pattern(Misses.of(fit)) is None and verdict_on(fit)[0] == "explained"
    target = fit.tables.target.copy()
    target[-1, 0] = (target[-1, 0] + 1) % 5
    wrong = lay_over(fit.rows, replace(fit.tables, target=target), np.random.default_rng(0))
    assert verdict_on(wrong)[0] != "explained"


def test_flipped_bits_are_noise_too():
    words = RANDOM.integers(8, size=ROWS)
    flips = NOISE * (1 << RANDOM.integers(3, size=ROWS))
    assert verdict_on(fitted(words, words ^ flips))[0] == "explained"


def scrambled(bits):
    register, outputs = 1, []
    for bit in bits.tolist():
        outputs.append(bit ^ register >> 15 ^ register >> 13 & 1 ^ register >> 10 & 1)
        register = (register << 1 | outputs[-1]) & 0xFFFF
    return outputs


@pytest.mark.parametrize("outputs", [RANDOM.integers(2, size=4000), scrambled(INPUT[:4000])])
def test_the_search_finds_nothing_in_coin_flips_or_a_scrambler(outputs):
    result = rnnfsm.learn(INPUT[:4000], outputs)
    assert (result.verdict, len(result.machine.states)) == ("unexplained", 1)
