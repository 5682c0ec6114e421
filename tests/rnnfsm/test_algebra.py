import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from rnnfsm import compare, minimise, random_machine
from rnnfsm.machine.algebra import recurrent_classes, recurrent_part, renumber, restrict
from tests.rnnfsm.machine_makers import as_rows, counter, from_rows, machines


def answers(machine, state, word):
    """The outputs on `word`, up to the first transition that is not defined."""
    table = {(source, letter): (target, out) for source, letter, target, out in as_rows(machine)}
    given = []
    for letter in word:
        if (state, letter) not in table:
            break
        state, out = table[state, letter]
        given.append(out)
    return tuple(given)


def behaviour(machine, state):
    words = itertools.product(sorted(machine.inputs), repeat=4)  # enough for five states
    return tuple(answers(machine, state, word + word[:1]) for word in words)


def names(machine):
    return [[machine.states[s] for s in states] for states in recurrent_classes(machine)]


@given(machines())
def test_minimise_keeps_one_state_for_each_behaviour(machine):
    small = minimise(machine)
    kept = [behaviour(small, state) for state in small.states]
    assert kept == [behaviour(machine, state) for state in small.states]
    assert len(set(kept)) == len(kept)
    assert set(kept) == {behaviour(machine, state) for state in machine.states}
    if machine.counts is not None:
        assert small.counts.sum() == machine.counts.sum()
    if machine.initial is not None:
        assert compare(small, machine, reset=True) and compare(machine, small, reset=True)


def test_minimise_invents_no_transition():
    machine = from_rows("p a q x, p b q y, q a p x")
    assert as_rows(minimise(machine)) == as_rows(machine)


def test_minimise_tells_states_apart_at_any_depth():
    assert len(minimise(counter(60)).states) == 60


def test_recurrent_classes_ignore_transients_and_dead_ends():
    machine = from_rows("t a p x, t b u x, p a q x, q a p y, q b dead x, u a u x, lost a lost y")
    assert names(machine) == [["p", "q"], ["u"], ["lost"]]
    assert names(replace(machine, initial=0)) == [["p", "q"], ["u"]]
    assert ("q", "b", "dead", "x") not in as_rows(recurrent_part(machine))


def test_renumber_gives_one_form_for_any_order_of_states():
    machine = replace(random_machine(12, 3, 2), initial=0)
    shuffled = restrict(machine, np.random.default_rng(0).permutation(12))
    assert as_rows(renumber(shuffled)) == as_rows(renumber(machine))


@given(machines(), machines())
def test_compare_from_reset_agrees_with_trying_every_word(machine, reference):
    ours, theirs = (m.states[m.initial or 0] for m in (machine, reference))
    result = compare(machine, reference, reset=True)
    if result.equivalent:
        for word in itertools.product(reference.inputs, repeat=5):
            wanted = answers(reference, theirs, word)
            assert answers(machine, ours, word)[: len(wanted)] == wanted
    else:
        word = result.counterexample
        assert len(answers(reference, theirs, word)) == len(word)
        assert answers(machine, ours, word) != answers(reference, theirs, word)


@pytest.mark.parametrize("seed", range(5))
def test_compare_accepts_any_order_and_rejects_any_single_change(seed):
    reference = random_machine(6, 2, 2, seed=seed)
    assert compare(restrict(reference, [3, 1, 5, 0, 2, 4]), reference)
    for cell in np.ndindex(6, 2):
        for field, size in (("output", 2), ("next_state", 6)):
            table = getattr(reference, field).copy()
            table[cell] = (table[cell] + 1) % size
            assert not compare(replace(reference, **{field: table}), reference)


@pytest.mark.parametrize(
    ("rows", "equivalent"),
    [
        ("m a n 10, n a m 01", True),
        ("m a n 11, n a m 01, n b n 00", True),  # more than the reference specifies
        ("m a n 00, n a m 01", False),
        ("m a n 1, n a m 01", False),
        ("m a n 10", False),  # a transition is missing
        ("m a n 10, n a m 01, k a k 11", False),  # it could also settle in k
    ],
)
def test_compare_covers_the_recurrent_specified_part(rows, equivalent):
    reference = replace(from_rows("boot a p 11, p a q 1-, q a p 01"), dont_care=True)
    assert compare(from_rows(rows), reference).equivalent is equivalent


def test_a_dash_is_a_wildcard_only_where_the_machine_says_so():
    assert not compare(from_rows("p a p 11"), from_rows("p a p -1"))


def test_a_sink_is_all_that_counts_mid_run_and_the_explanation_says_so():
    reference, sink = from_rows("p a q hello, q a q closed", "p"), from_rows("z a z closed")
    assert "1 of 2" in compare(sink, reference).explanation
    assert compare(sink, reference, reset=True).counterexample == ("a",)


def test_every_recurrent_class_must_be_matched():
    reference = from_rows("p a u x, p b v x, u a u x, v a v y", "p")
    assert not compare(from_rows("u a u x"), reference)
    assert compare(from_rows("u a u x, v a v y"), reference)
