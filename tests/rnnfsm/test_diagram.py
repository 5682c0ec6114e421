import itertools
import re
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread

from rnnfsm import draw_machine, random_machine
from rnnfsm.machine.diagram import cubes, diagram_source
from tests.rnnfsm.machine_makers import bits, from_rows


@given(st.sets(bits(4), min_size=1))
def test_cubes_cover_exactly_their_words(words):
    covered = [
        "".join(word)
        for cube in cubes(sorted(words))
        for word in itertools.product(*("01" if bit == "-" else bit for bit in cube))
    ]
    assert sorted(covered) == sorted(words)


def test_parallel_transitions_share_an_arrow_unless_one_is_thin():
    machine = from_rows("p 00 q x, p 01 q x, p 10 q y, p 11 q y")
    source = diagram_source(replace(machine, counts=np.array([[10, 99, 50, 9], [0, 0, 0, 0]])))
    arrows = re.findall(r'0 -> 1 \[label="(.*?)", style=(\w+)', source)
    labels = {style: [line.strip() for line in text.split("\\l")] for text, style in arrows}
    assert labels == {"solid": ["0- / x", "10 / y", ""], "dashed": ["11 / y", ""]}


@pytest.mark.parametrize("shape", [(1, 1), (30, 2), (3, 300), (200, 4)])
def test_machines_of_any_size_and_spelling_are_drawn_quietly(shape, capfd):
    machine = random_machine(*shape)
    machine = replace(machine, states=('"\\N$_{<\n', *machine.states[1:]), outputs=("<b>", "\\"))
    picture = imread(BytesIO(draw_machine(machine)))
    assert picture[..., :3].min() < 0.2 and max(picture.shape) <= 7000
    assert capfd.readouterr().err == ""
