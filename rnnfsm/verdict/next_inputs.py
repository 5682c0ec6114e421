"""What to record next: the inputs that settle the most doubt for their length.

A *test* is a word to apply from a state. A transition in doubt is tested by its input and a
shortest word that tells its target from the rival; one that was hardly taken, or a word that was
never tried, by itself. The plan walks to the test with the most doubt for the rows that it takes,
again and again. Random inputs follow each test and fill the rest, since a state that is missing
raises no doubt.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from rnnfsm.inference.doubt import ONE_ROW, rival_odds
from rnnfsm.inference.fit import Fit, align, lay_over
from rnnfsm.inference.noise import Noise
from rnnfsm.inference.rows import Integers, Rows
from rnnfsm.machine.mealy import THIN, UNDEFINED, Machine
from rnnfsm.verdict.learned import possible_inputs
from rnnfsm.verdict.stimulus import untried_words

FEWEST_ROWS, MOST_ROWS = 5000, 100_000  # between them, a quarter of the recording's length
MAX_TESTS = 1000  # of each kind
SETTLED = 1e-5  # odds
TAIL = 2  # random inputs after a test
EPISODE = 20  # rows, or as many as the recording's have


@dataclass(eq=False)
class _Test:
    state: int
    word: list[int]
    doubt: float  # odds
    left: float = np.exp(-ONE_ROW)  # the share of the doubt that one run leaves


def next_inputs(machine: Machine, rows: Rows, seed: int = 0) -> tuple[list[str], list[int]]:
    """Inputs to apply after the last of `rows`.

    Args:
        machine: Learned from the rows.
        rows: With the machine's input symbols. If `rows.reset`, the plan is cut into episodes.
        seed: Of the random inputs.

    Returns:
        The input symbols, and the number of the episode of each.
    """
    random, (names, chances) = np.random.default_rng(seed), possible_inputs(rows)
    fit = lay_over(*align(machine, rows, Noise(0.02, len(machine.outputs))))
    target = np.full((len(machine.states), len(names)), UNDEFINED)
    target[:, : rows.width] = machine.next_state
    found = untried_words(fit.states, rows.inputs, np.flatnonzero(rows.begins), chances)
    tests = [_Test(u.state, list(u.word), 1.0, 0.3) for u in found[:MAX_TESTS]]
    tests += _thin_tests(machine) + _rival_tests(machine, fit)

    source, letter = np.nonzero(target != UNDEFINED)
    graph = csr_array((np.ones(len(source)), (source, target[source, letter])), (len(target),) * 2)
    distance = shortest_path(graph, unweighted=True)
    places = np.array([test.state for test in tests], int)
    doubts = np.array([test.doubt for test in tests])
    costs = np.array([len(test.word) + TAIL for test in tests])
    longest = max(EPISODE, len(rows) // int(rows.begins.sum()))
    first = machine.initial or 0
    state = first if rows.reset else _step(target, int(fit.states[-1]), int(rows.inputs[-1]))
    plan: list[int] = []
    episodes: list[int] = []
    begun = 0  # the row on which this episode began
    total = int(np.clip(len(rows) // 4, FEWEST_ROWS, MOST_ROWS))
    while len(plan) < total:
        word, worth = [], doubts * (doubts > SETTLED) / (distance[state, places] + costs)
        if worth.any():
            test = tests[best := int(worth.argmax())]
            word = _route(target, distance, state, test.state, random) + test.word
            doubts[best] *= test.left
        word += random.choice(len(names), TAIL, p=chances).tolist()
        for symbol in word:
            state = _step(target, state, symbol)
        episodes += [episodes[begun - 1] + 1 if begun else 0] * len(word)
        plan += word
        if rows.reset and (len(plan) - begun >= longest or not _moves(target, state)):
            state, begun = first, len(plan)
    return [_spelled(names, rows, symbol, random) for symbol in plan[:total]], episodes[:total]


def _moves(target: Integers, state: int) -> bool:
    """Whether any input leads to another state."""
    return not np.isin(target[state], (state, UNDEFINED)).all()


def _step(target: Integers, state: int, symbol: int) -> int:
    """Where nothing is known, the best guess is that the state holds."""
    return state if target[state, symbol] == UNDEFINED else int(target[state, symbol])


def _route(
    target: Integers, distance: np.ndarray, state: int, goal: int, random: np.random.Generator
) -> list[int]:
    """One of the shortest words from `state` to `goal`."""
    word = []
    while state != goal:
        nearer = (target[state] >= 0) & (distance[target[state], goal] < distance[state, goal])
        word.append(int(random.choice(np.flatnonzero(nearer))))
        state = target[state, word[-1]]
    return word


def _spelled(names: tuple[str, ...], rows: Rows, symbol: int, random: np.random.Generator) -> str:
    """A symbol past the recorded ones stands for any word of bits that never occurred."""
    while symbol >= rows.width:
        word = "".join(random.choice(["0", "1"], rows.bits.shape[1]))
        if word not in rows.input_names:
            return word
    return names[symbol]


def _thin_tests(machine: Machine) -> list[_Test]:
    counts = np.asarray(machine.counts)
    cells = np.argsort(counts, axis=None, kind="stable")[: min(np.sum(counts < THIN), MAX_TESTS)]
    return [
        _Test(state, [symbol], 0.4 ** counts[state, symbol], 0.4)
        for state, symbol in zip(*np.divmod(cells, counts.shape[1]), strict=True)
    ]


def _rival_tests(machine: Machine, fit: Fit) -> list[_Test]:
    cells, odds = rival_odds(fit)
    states, symbols = np.divmod(cells, fit.rows.width)
    odds[symbols >= len(machine.inputs)] = 0
    order = np.argsort(-odds, axis=None, kind="stable")[: min(np.sum(odds > SETTLED), MAX_TESTS)]
    tests = []
    for line, rival in zip(*np.divmod(order, odds.shape[1]), strict=True):
        state, symbol = states[line], symbols[line]
        if word := _separating_word(machine, machine.next_state[state, symbol], rival):
            tests.append(_Test(state, [symbol, *word], min(odds[line, rival], 1.0)))
    return tests


def _separating_word(machine: Machine, one: int, other: int) -> list[int]:
    """A shortest word on whose last input two states give different outputs; empty if none."""
    words: dict[tuple[int, int], list[int]] = {(one, other): []}
    for pair in (queue := [(one, other)]):
        symbols = np.flatnonzero((machine.next_state[list(pair)] != UNDEFINED).all(axis=0))
        differ = symbols[np.not_equal(*machine.output[list(pair)][:, symbols])]
        if len(differ):
            return [*words[pair], int(differ[0])]
        for symbol in symbols.tolist():
            after = machine.next_state[pair[0], symbol], machine.next_state[pair[1], symbol]
            if after not in words and after[0] != after[1]:
                words[after] = [*words[pair], symbol]
                queue.append(after)
    return []
