"""The groups of rows in which misses might gather, and the strongest finding among them."""

from collections.abc import Iterator

import numpy as np

from rnnfsm.verdict.counters import counter_patterns
from rnnfsm.verdict.misses import Misses, Pattern, best_stretch, excess, since
from rnnfsm.verdict.paths import path_patterns

FALSE_ALARM = 3e-4  # for each of about ten families of tests
GAPS = 12  # powers of two
RATES = 4  # at which a stretch is sought


def find_pattern(misses: Misses) -> Pattern | None:
    """The most surprising pattern in the misses, if any is significant."""
    if len(misses.missed) < 2:
        return None
    families = _plain_patterns, stretch_patterns, path_patterns, counter_patterns
    best = max((p for family in families for p in family(misses)), key=lambda p: p.surprise)
    return best if best.surprise > -np.log(FALSE_ALARM) else None


def stretch_patterns(misses: Misses) -> Iterator[Pattern]:
    """A burst, or a lasting change of rate: the stretch whose misses most exceed each rate."""
    missed, total = misses.wrong[misses.at], len(misses.missed)
    for level in np.geomspace(min(misses.flip, 0.4), 0.4, RATES):
        inside = best_stretch(missed - level)[1]
        count, rows = int(missed[inside].sum()), max(inside.stop - inside.start, 1)
        rate, elsewhere = misses.rate(rows), (total - count) / max(len(missed) - rows, 1)
        share = np.minimum(rate * rows / total, 1 - 1e-9)  # of all the misses
        surprise = max(excess(count, rows, rate)[0], excess(count, total, share)[0])
        kind = "come in a burst of" if 20 * rows < len(missed) else "gather in"
        text = f"{kind} {rows:,} rows ({count / rows:.1%} of them, and {elsewhere:.1%} elsewhere)"
        row = int(misses.rows.source[misses.at[inside.start]])
        yield Pattern(text, surprise - np.log(5 * RATES * total), row)


def _plain_patterns(misses: Misses) -> Iterator[Pattern]:
    """By output, by input, and by distance from the miss before."""
    rows = misses.rows
    worst, surprise = misses.worst(np.maximum(misses.predicted, 0))
    yield Pattern(f"gather where the output should be {rows.output_names[worst]}", surprise)
    worst, surprise = misses.worst(rows.inputs)
    yield Pattern(f"gather on input {rows.input_names[worst]}", surprise)
    gap = since(np.ones(len(rows), bool), misses.wrong, rows.links)
    for power in range(min(GAPS, int(gap.max()).bit_length())):
        far, surprise = misses.worst(np.minimum(gap >> power, 1), GAPS)
        yield Pattern("are evenly spaced" if far else "come in bursts", surprise)
