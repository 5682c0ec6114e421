"""Decision trees: their code lengths, and what they find."""

import math

import numpy as np
import pytest

from rnnfsm.rtl import trees

ROWS = 2000


def table(random, bits=10):
    numbers = random.integers(50, size=(ROWS, 1), dtype=np.int32)
    ones = random.integers(2, size=(ROWS, bits), dtype=np.uint8)
    return trees.Table(ones, numbers, np.array([True]), np.full(bits + 1, math.log(bits)))


def test_a_leaf_costs_what_its_rows_cost_one_by_one():
    actions = np.random.default_rng(0).integers(3, size=ROWS)
    seen, cost = [0, 0, 0], 0.0
    for row, action in enumerate(actions):
        cost += math.log(row / seen[action]) if seen[action] else 4 + (row and 1 + math.log(row))
        seen[action] += 1
    grower = trees.Grower(table(np.random.default_rng(0)), actions, price=4)
    assert grower.leaf(np.arange(ROWS)).cost == pytest.approx(cost)


@pytest.mark.parametrize("seed", range(5))
def test_the_best_split_is_priced_as_its_two_leaves_are(seed):
    random = np.random.default_rng(seed)
    own = table(random)
    fits = random.random((ROWS, 3)) < np.where(own.numbers < 20, [0.9, 0.5, 0.1], 0.5)
    for actions in (fits, fits.argmax(axis=1)):
        grower, rows = trees.Grower(own, actions, 3, 2), np.arange(ROWS)
        for test, cost in grower.splits(rows):
            assert grower.split(grower.leaf(rows), test, grower.leaf).cost == pytest.approx(cost)


@pytest.mark.parametrize("seed", range(5))
def test_a_parity_and_a_threshold_are_found_and_noise_is_left_alone(seed):
    random = np.random.default_rng(seed)
    own = table(random)
    clean = np.where(own.numbers[:, 0] >= 37, 2, own.bits[:, 2] ^ own.bits[:, 7])
    noisy = np.where(random.random(ROWS) < 0.03, random.integers(3, size=ROWS), clean)
    tree = trees.Grower(own, noisy, price=3).grow()
    assert np.array_equal(tree.predict(own, np.arange(ROWS)), clean) and len([*tree.leaves()]) == 5
    assert trees.Grower(own, random.permutation(clean), price=3).grow().test is None
