"""Symbols and words in the names of the recorded signals."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, groupby

from rnnfsm.verdict.stimulus import Untried
from rnnlab.signals import Signals

MAX_NAMED = 6  # states in one line


def signal_values(signals: Signals, symbol: str) -> list[str]:
    """The value of each signal in `symbol`."""
    if len(signals.signals) < 2:
        return [symbol]
    if any(signal.labels is not None for signal in signals.signals):
        return next(csv.reader([symbol]))
    ends = [0, *accumulate(signal.width for signal in signals.signals)]
    return [symbol[ends[k] : ends[k + 1]] for k in range(len(signals.signals))]


def spell(signals: Signals, symbol: str) -> str:
    """Such as `write=1 read=0`; the symbol itself, if the signals have no names."""
    names = [signal.name.rpartition(".")[2] for signal in signals.signals]
    if len(set(names)) < len(names):
        names = [signal.name for signal in signals.signals]
    values = signal_values(signals, symbol)
    if not all(names) or len(names) != len(values):
        return symbol
    return " ".join(map("{}={}".format, names, values))


def describe_untried(
    found: Sequence[Untried], states: Sequence[str], inputs: Sequence[str]
) -> list[str]:
    """A line for each word, such as `d=1 for 2 rows, then d=0, from s1, s2`."""
    sources = defaultdict(list)
    for untried in found:
        sources[untried.word].append(untried.state)
    lines = []
    for word, origins in sources.items():
        runs = [(inputs[code], len(list(run))) for code, run in groupby(word)]
        steps = ", then ".join(name + f" for {rows} rows" * (rows > 1) for name, rows in runs)
        named = ", ".join(states[state] for state in sorted(origins)[:MAX_NAMED])
        named += f" and {len(origins) - MAX_NAMED} more" * (len(origins) > MAX_NAMED)
        lines.append(f"{steps}, from {'any state' if len(origins) == len(states) else named}")
    return lines
