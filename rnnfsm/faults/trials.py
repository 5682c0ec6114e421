"""Weigh the evidence that one transition has changed, and find the row where it did.

The filter runs on the changed machine, and the log likelihood ratio `g` against the unchanged one
is summed from each visit of the transition to the next. If the fault shows on a share `p` of the
visits, the evidence of a stretch of visits is

    Σ log(1 − p + p·exp(g)),

whose exponential keeps a mean of about 1 under noise alone. The best stretch must therefore beat
the log of the number of stretches and changes that could have been chosen, by a margin.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from rnnfsm.faults.screening import Suspect
from rnnfsm.inference.fit import Fit, Tables, lay_over
from rnnfsm.inference.noise import Noise
from rnnfsm.inference.rows import Integers, Rows
from rnnfsm.machine.mealy import UNDEFINED
from rnnfsm.verdict.misses import best_stretch, excess

MIN_OCCURRENCES = 3
MAX_RETARGETED = 256  # states
EXCERPT = 2000  # rows
MARGIN = np.log(1000)
SLIGHT = 0.3  # nats; a visit that gains or loses less tells nothing
MENDED = 5  # times fewer departures
MIN_SHARE = 0.3  # of visits that go astray; a rarer wrong turn cannot be told from dropped rows


@dataclass(frozen=True, eq=False)
class Change:
    """One transition changed, in the codes of the tables, and what speaks for that."""

    state: int
    letter: int
    target: int = UNDEFINED  # where it leads instead
    outputs: tuple[int, ...] = ()  # what it gives instead
    score: float = 0.0  # ranks the changes whose evidence suffices; 0 for the others
    # The rows that take it, from the first sign of the fault to the last, and `g` for each.
    visits: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    gains: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))


class Trials:
    """Changes tried on one recording, of whose outputs a share `flip` is taken to be noise."""

    def __init__(self, rows: Rows, tables: Tables, flip: float) -> None:
        # A miss costs log ε whatever its symbol, since real noise favours some symbols.
        self.rows, self.tables = rows, replace(tables, noise=Noise(flip, 2, flip / 30))
        self.nominal = lay_over(rows, self.tables)
        self.threshold = np.log(len(rows) * (len(tables) + len(rows.output_names))) + MARGIN

    def best_changes(self, suspects: list[Suspect]) -> list[Change]:
        """The best change and those of other transitions that tie with it; none if none holds."""
        tried = [change for suspect in suspects for change in self._examine(suspect)]
        if any(change.score for change in tried):
            tried += self._retarget(max(tried, key=lambda change: change.score))
        tried.sort(key=lambda change: -change.score)
        ties: dict[tuple[int, int], Change] = {}
        for change in tried:
            if change.score > max(0.99 * tried[0].score - 2 * MARGIN, 0):
                ties.setdefault((change.state, change.letter), change)
        return list(ties.values())

    def build_in(self, change: Change) -> Fit:
        """Make the change on all its visits or, if that pays for naming them, where it fits."""
        fitting = change.gains >= 0
        always = _changed(self.rows, self.tables, change, change.visits)
        if fitting.all():
            return always
        sometimes = _changed(self.rows, self.tables, change, change.visits[fitting])
        naming = sum(k * np.log(len(fitting) / k) for k in np.bincount(fitting) if k)
        return sometimes if sometimes.loss + naming + MARGIN < always.loss else always

    def _examine(self, suspect: Suspect) -> list[Change]:
        """Try a wrong output (one symbol, if one prevails), a wrong target, and both."""
        changes = [Change(suspect.state, suspect.letter)]
        if suspect.wrong_output:
            others = self._other_outputs(changes[0])
            change = self.weigh(replace(changes[0], outputs=others))
            seen = self.rows.outputs[change.visits]
            tally = np.bincount(seen[np.isin(seen, others)], minlength=1)
            if len(others) > 1 and tally.max() > tally.sum() / 2:
                change = self.weigh(replace(change, outputs=(int(tally.argmax()),)))
            changes.append(change)
        if suspect.target != UNDEFINED:
            changes += [self.weigh(replace(change, target=suspect.target)) for change in changes]
        return changes

    def _retarget(self, change: Change) -> list[Change]:
        """Try every target on a short excerpt: a frequent fault blurs the screen's view ahead."""
        size = len(self.tables)
        if size > MAX_RETARGETED:
            return []
        excerpt = self.rows[change.visits[len(change.visits) // 4] :][:EXCERPT]
        answers = (), self._other_outputs(change)
        variants = [replace(change, target=q, outputs=o) for q in range(size) for o in answers]
        best = min([change, *variants], key=lambda v: _changed(excerpt, self.tables, v).loss)
        if best.target == change.target and bool(best.outputs) == bool(change.outputs):
            return []
        return self._examine(Suspect(change.state, change.letter, best.target, bool(best.outputs)))

    def _other_outputs(self, change: Change) -> tuple[int, ...]:
        expected = self.tables.output[change.state, change.letter]
        return tuple(np.flatnonzero(~np.array(self.tables.allows)[:-1, expected]).tolist())

    def weigh(self, change: Change) -> Change:
        """The change with its best stretch of visits, and its score there."""
        fit, flip = _changed(self.rows, self.tables, change), self.tables.noise.flip
        new, old = fit.filtered, self.nominal.filtered
        here = (new.prior == change.state) | (old.prior == change.state)
        visits = np.flatnonzero(here & (self.rows.inputs == change.letter))
        if not len(visits):
            return Change(change.state, change.letter, change.target, change.outputs)
        gains = np.add.reduceat(np.log(new.likelihood / old.likelihood), visits)
        gains[abs(gains) < SLIGHT] = 0
        turns = change.target != UNDEFINED
        shares = (0.999, 0.5) if turns else (0.999, 0.5, 0.2)
        evidence, inside = max(
            (best_stretch(np.logaddexp(np.log1p(-p), np.log(p) + gains)) for p in shares),
            key=lambda stretch: stretch[0],
        )
        change = replace(change, score=0.0, visits=visits[inside], gains=gains[inside])
        hits, telling = np.count_nonzero(change.gains > 0), np.count_nonzero(change.gains)
        if hits < max(MIN_OCCURRENCES, turns * MIN_SHARE * telling):
            return change
        # The stretch must stand out from the visits outside it.
        usual = (np.count_nonzero(gains > 0) - hits) / (np.count_nonzero(gains) - telling + 1)
        if usual and excess(hits, telling, usual)[0] < self.threshold:
            return change
        # Where everything goes wrong at once, as in a burst, each miss says that much less;
        # unless the change mends nearly all of it.
        span = slice(change.visits[0], change.visits[-1] + 1)
        before, after = ((each.misses | each.slips)[span].mean() for each in (self.nominal, fit))
        rate = min(before, MENDED * after)
        evidence *= np.log(np.clip(rate, flip, 0.9)) / np.log(flip)
        if evidence < self.threshold:
            return change
        # A change that helps on every visit beats one that helps on some, and a simple one wins
        # among equals: an output, then a target, then both.
        score = evidence + max(change.gains.sum(), 0) - turns * (1 + bool(change.outputs)) * 4
        real = new.prior[change.visits] == change.state
        real[0] = True
        return replace(change, score=score, visits=change.visits[real], gains=change.gains[real])


def _changed(rows: Rows, tables: Tables, change: Change, at: Integers | None = None) -> Fit:
    """Make the change on the rows `at`, or on all, by giving them an input of their own."""
    columns = [*range(rows.width), change.letter]
    target, output = tables.target[:, columns], tables.output[:, columns]
    allows, inputs = np.array(tables.allows), rows.inputs.copy()
    inputs[inputs == change.letter if at is None else at] = rows.width
    if change.target != UNDEFINED:
        target[change.state, -1] = change.target
    if change.outputs:
        allows = np.insert(allows, -1, np.isin(range(len(allows)), change.outputs), axis=1)
        output[change.state, -1] = allows.shape[1] - 2
    rows = replace(rows, inputs=inputs, input_names=tuple(rows.input_names[k] for k in columns))
    return lay_over(rows, replace(tables, target=target, output=output, allows=allows, data=None))
