"""Find the faulty transitions one by one: screen, try the suspects, build in the best, repeat."""

from dataclasses import replace

import numpy as np

from rnnfsm.faults.screening import find_suspects
from rnnfsm.faults.trials import Change, Trials
from rnnfsm.inference.fit import Fit, lay_over

MAX_FAULTS = 5
MAX_DEPARTURES = 0.3  # share of the rows; past it the recording is of another machine
TRIAL_WORK = 10_000_000  # rows × states on which to compare suspects
TRIAL_VISITS = 100  # of the chief suspect, if they take more rows than that


def find_faults(fit: Fit) -> tuple[list[list[Change]], Fit]:
    """For each fault the changes that explain it equally well; and the fit with all built in."""
    faults: list[list[Change]] = []
    letters, noise = fit.rows.inputs, fit.tables.noise
    while len(faults) < MAX_FAULTS:
        departures = np.count_nonzero(fit.misses | fit.slips)
        if not 1 < departures <= MAX_DEPARTURES * len(letters):
            break
        trials = Trials(fit.rows, fit.tables, departures / len(letters))
        if not (ties := _best_changes(trials)):
            break
        faults.append([replace(tie, letter=letters[tie.visits[0]]) for tie in ties])
        repaired = trials.build_in(ties[0])
        fit = lay_over(repaired.rows, replace(repaired.tables, noise=noise))
    return faults, fit


def _best_changes(trials: Trials) -> list[Change]:
    """In a long recording the suspects compete on an excerpt, and only the winners on the whole."""
    fit, total = trials.nominal, len(trials.nominal.rows)
    suspects, onset = find_suspects(fit, least=trials.threshold / 2)
    if not suspects:
        return []
    taken = (fit.filtered.prior == suspects[0].state) & (fit.rows.inputs == suspects[0].letter)
    enough = np.flatnonzero(taken[onset:])[:TRIAL_VISITS][-1] + 1
    length = max(TRIAL_WORK // len(fit.tables), enough)
    if 2 * length > total:
        return trials.best_changes(suspects)
    first = min(onset, total - length)
    excerpt = Trials(fit.rows[first : first + length], fit.tables, fit.tables.noise.flip)
    return [change for change in map(trials.weigh, excerpt.best_changes(suspects)) if change.score]
