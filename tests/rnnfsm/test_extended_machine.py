"""Guards, expressions and their files, each against a plain enumeration."""

import json
import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnnfsm import export_machine, random_machine, simulate
from rnnfsm.machine.conversion import flatten, with_guards
from rnnfsm.machine.expressions import (
    binary,
    choose,
    constant,
    evaluator,
    invert,
    join,
    part,
    signal,
)
from rnnfsm.machine.extended import ExtendedMachine, Port, Transition, Variable
from rnnfsm.machine.formats.native import read_json
from rnnfsm.machine.guards import cases, satisfiable
from rnnfsm.machine.statechart import statechart_source
from rnnlab.errors import InputError
from tests.rnnfsm.test_verilog import drive

A, B, N = signal("a", 1), signal("b", 1), signal("n", 3)
EVERYTHING = [dict(zip("abn", values, strict=True)) for values in product((0, 1), (0, 1), range(8))]
ATOMS = st.sampled_from([A, B]) | st.builds(
    binary, st.sampled_from(["eq", "ge"]), st.just(N), st.integers(0, 7)
)
TESTS = ATOMS | ATOMS.map(invert)
CHOICES = st.recursive(
    st.builds(constant, st.integers(0, 2), st.just(3)) | st.just(N),
    lambda inner: st.builds(choose, TESTS, inner, inner),
    max_leaves=10,
)


def holds(guard, values):
    return all(evaluator(test)(values) for test in guard)


@given(st.lists(TESTS, max_size=6))
def test_a_guard_is_satisfiable_exactly_if_some_values_meet_it(guard):
    assert satisfiable(guard) == any(holds(guard, values) for values in EVERYTHING)


@given(CHOICES)
def test_cases_give_what_the_tree_of_choices_gives(expr):
    listed = cases(expr, N)
    for values in EVERYTHING:
        first = next(value for guard, value in listed if holds(guard, values))
        assert evaluator(first)(values) == evaluator(expr)(values)


@pytest.mark.parametrize("seed", range(12))
def test_guards_do_what_the_table_does_and_no_more(seed):
    random, words = np.random.default_rng(seed), tuple(f"{k:03b}" for k in range(8))
    machine = replace(random_machine(3, 8, 2, seed=seed), inputs=words, initial=0)
    machine.next_state[:, 2:4], machine.output[:, 2:4] = (
        machine.next_state[:, :2],
        machine.output[:, :2],
    )
    if seed % 2:  # a reset
        machine.next_state[:, 4:], machine.output[:, 4:] = 1, machine.output[:, :4] * (seed % 3 > 0)
    else:
        gaps = random.random((3, 8)) < 0.2
        machine.next_state[gaps] = machine.output[gaps] = -1
    guarded = with_guards(machine)
    assert (guarded.reset is not None) == bool(seed % 2)
    for state, word in product(range(3), range(8)):
        (outcome,) = guarded.step(state, (), (word,))
        wanted = machine.next_state[state, word], (machine.output[state, word],)
        assert outcome[1:3] == wanted if machine.defined[state, word] else outcome.transition == -1


def every_operation(names=("go", "data", "out", "busy")):
    """A timer, and a register that takes each kind of operation in turn."""
    go, data, out, busy = (Port(*port) for port in zip(names, (1, 5, 5, 1), strict=True))
    count, word = Variable("count", 3), Variable("word", 5, 9)
    x, w = data.word, word.word
    operations = [binary(op, w, x) for op in ("add", "sub", "xor", "or")]
    operations += [binary("and", invert(w), x), join(part(w, 0, 4), part(x, 4))]
    update = choose(binary("ge", x, 30), constant(17, 5), w)
    for index, operation in enumerate(operations, 1):
        update = choose(binary("eq", count.word, index), operation, update)
    idle, active = (((busy.name, constant(level, 1)),) for level in (0, 1))
    transitions = (
        (
            Transition((go.word,), 1, (*idle, ("count", constant(0, 3))), 50),
            Transition((), 0, idle, 50),
        ),
        (
            Transition((binary("ge", count.word, 6),), 0, (*active, ("count", constant(0, 3))), 3),
            Transition((), 1, (*active, ("count", binary("add", count.word, 1))), 50),
        ),
    )
    reset = Transition((binary("eq", x, 0),), 0, (("count", constant(0, 3)),), 20)
    logic = {out.name: w, "word": update}
    return ExtendedMachine(
        ("idle", "busy"), (go, data), (out, busy), transitions, (count, word), logic, reset, 0
    )


@pytest.mark.skipif(not shutil.which("iverilog"), reason="Icarus Verilog is missing")
@pytest.mark.parametrize(
    "names", [("go", "data", "out", "busy"), ("reset", "top.logic[4:0]", "*/\nendmodule", "clk")]
)
def test_the_verilog_runs_as_the_machine_does_whatever_its_names(names, tmp_path):
    machine = every_operation(names)
    trace = simulate(machine, 600, episode_length=600).trace
    inputs, outputs = (
        [int(side.alphabet[code], 2) for code in side.codes]
        for side in (trace.inputs, trace.outputs)
    )
    printed = drive(tmp_path, machine, inputs, widths=(6, 6))
    assert printed[:, 0].all() and printed[:, 1].tolist() == outputs and len(set(outputs)) > 30


def test_the_picture_speaks_of_signals_clocks_and_doubt():
    source = statechart_source(every_operation())
    assert "after 7 clocks" in source and "data == 0<" in source and "from any state" in source
    assert source.count("style=dashed") == 1


def test_a_table_and_its_guards_are_stored_together_until_the_table_is_edited():
    flat = flatten(every_operation())
    texts = export_machine(flat)
    assert export_machine(read_json(texts["json"])) == texts
    stored = json.loads(texts["json"])
    stored["transitions"][0]["to"] = flat.states[1]
    assert read_json(json.dumps(stored)).extended is None


@settings(max_examples=60)
@given(st.data())
def test_a_damaged_file_is_refused_in_one_line_or_still_runs(data):
    stored = json.loads(export_machine(every_operation())["json"])
    holder, key = stored, "extended"
    while isinstance(holder[key], dict | list) and holder[key] and data.draw(st.integers(0, 9)):
        holder = holder[key]
        key = data.draw(
            st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder)))
        )
    holder[key] = data.draw(st.sampled_from([None, -1, 0, 9, 10**9, "x", "word", [], {}, ["not"]]))
    try:
        machine = read_json(json.dumps(stored))
    except InputError as refusal:
        assert "\n" not in str(refusal)
    else:
        assert len(simulate(machine, 20).trace) == 20 and export_machine(machine)["v"]
