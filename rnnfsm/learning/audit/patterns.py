"""Run every test on the misses, and keep the strongest finding."""

from collections.abc import Iterator

import numpy as np

from rnnfsm.learning.audit.counters import counter_patterns
from rnnfsm.learning.audit.misses import Misses, Pattern
from rnnfsm.learning.audit.paths import path_patterns
from rnnfsm.learning.fit import Fit

FALSE_ALARM = 3e-4  # for each of about ten families of tests
BLOCKS = (4, 32, 256)
GAPS = 12  # powers of two


def find_pattern(fit: Fit, *, counters: bool = True) -> Pattern | None:
    """The most surprising pattern, if any is significant. Counters take longest to look for."""
    misses = Misses(fit)
    if len(misses.missed) < 2:
        return None
    found = [*_plain_patterns(misses), *path_patterns(misses)]
    if counters:
        found += counter_patterns(misses)
    best = max(found, key=lambda pattern: pattern.surprise)
    return best if best.surprise > -np.log(FALSE_ALARM) else None


def _plain_patterns(misses: Misses) -> Iterator[Pattern]:
    """By output, by input, by time, and by distance from the miss before."""
    fit, rows = misses.fit, misses.rows
    worst, surprise = misses.worst(np.maximum(fit.predicted, 0))
    yield Pattern(f"gather where the output should be {rows.output_names[worst]}", surprise)
    worst, surprise = misses.worst(rows.inputs)
    yield Pattern(f"gather on input {rows.input_names[worst]}", surprise)
    for blocks in BLOCKS:
        size = len(rows) // blocks + 1
        worst, surprise = misses.worst(np.arange(len(rows)) // size, len(BLOCKS))
        yield Pattern(f"gather in the {size:,} rows from {rows.source[worst * size]:,}", surprise)
    gap = misses.since(np.ones(len(rows), bool), fit.misses)
    for power in range(min(GAPS, int(gap.max()).bit_length())):
        far, surprise = misses.worst(np.minimum(gap >> power, 1), GAPS)
        yield Pattern("are evenly spaced" if far else "come in bursts", surprise)
