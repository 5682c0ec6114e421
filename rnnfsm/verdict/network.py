"""A judge that shares nothing with the search: can a recurrent network foresee the misses?

It learns from the first three quarters of the rows. On the rest, the ratio of its likelihood to
that of a constant rate is a martingale if the misses are independent noise at that rate, so by
Ville's inequality it passes 1/α with probability α at most. The best constant is granted.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from rnnfsm.inference.rows import Integers
from rnnfsm.verdict.patterns import FALSE_ALARM

UPDATES = 300
ROWS = 100_000


def foreseen(
    bits: NDArray[np.uint8], states: NDArray[np.int32], misses: Integers, seed: int, device: str
) -> bool:
    """Whether the misses follow from what came before.

    Args:
        bits: (rows, bits): the inputs.
        states: (rows,): the machine's state, or −1.
        misses: (rows,): 1 for a miss, 0 for none, −1 for a row that is not scored.
        seed: Of the training.
        device: Where it runs.
    """
    from rnnfsm.nn.predictor import train_predictor

    bits, states, misses = bits[:ROWS], states[:ROWS], misses[:ROWS]
    late = np.arange(len(misses)) >= 0.75 * len(misses)
    if not (misses[~late] == 1).any():
        return False
    past, random = 2 * (states.astype(np.int64) + 1) + (misses == 1), np.random.default_rng(seed)
    taught = np.where(late, -1, misses)
    judge = train_predictor(bits, past, taught, updates=UPDATES, random=random, device=device)
    rows = np.flatnonzero(late & (misses >= 0))
    missed, rate = misses[rows], misses[rows].mean() if len(rows) else 0.0
    constant = xlogy(missed, rate) + xlogy(1 - missed, 1 - rate)
    given = np.exp(judge.answers(rows, bits[rows])[np.arange(len(rows)), missed].astype(float))
    hedged = np.log((given + np.exp(constant)) / 2)  # so that overconfidence hides no finding
    return bool(np.sum(hedged - constant) > -np.log(FALSE_ALARM))
