"""Find the faulty transitions one by one: screen, try the suspects, build in the best, repeat."""

from dataclasses import replace

import numpy as np

from rnnfsm.faults.filtering import Filtered, Problem, missed_rows, run_filter
from rnnfsm.faults.screening import find_suspects
from rnnfsm.faults.trials import MIN_OCCURRENCES, Change, Trials

MAX_FAULTS = 5
MAX_MISSES = 0.4  # share of the rows; past it the recording is of another machine
TRIAL_WORK = 10_000_000  # rows × states on which to compare suspects
TRIAL_VISITS = 100  # of the chief suspect, if they take more rows than that


def find_faults(
    problem: Problem, filtered: Filtered
) -> tuple[list[list[Change]], Problem, Filtered]:
    """For each fault the changes that explain it equally well; then both arguments, repaired."""
    faults: list[list[Change]] = []
    letters = problem.inputs
    while len(faults) < MAX_FAULTS:
        missed = missed_rows(problem, filtered)
        if not MIN_OCCURRENCES <= missed.sum() <= MAX_MISSES * len(missed):
            break
        trials = Trials(problem, float(np.clip(missed.mean(), 1e-3, 0.3)))
        if not (ties := _best_changes(trials)):
            break
        faults.append([replace(tie, letter=letters[tie.visits[0]]) for tie in ties])
        problem = trials.build_in(ties[0])
        filtered = run_filter(problem)
    return faults, problem, filtered


def _best_changes(trials: Trials) -> list[Change]:
    """In a long recording the suspects compete on an excerpt, and only the winners on the whole."""
    problem, guess = trials.problem, trials.nominal.guess
    rates = {"miss": trials.miss, "slip": trials.slip, "least": trials.threshold / 2}
    suspects, onset = find_suspects(problem, guess, **rates)
    if not suspects:
        return []
    taken = (guess == suspects[0].state) & (problem.inputs == suspects[0].letter)
    enough = np.flatnonzero(taken[onset:])[:TRIAL_VISITS][-1] + 1
    length = max(TRIAL_WORK // problem.next_state.shape[1], enough)
    if 2 * length > len(guess):
        return trials.best_changes(suspects)
    excerpt = Trials(problem.excerpt(min(onset, len(guess) - length), length), trials.miss)
    winners = map(trials.weigh, excerpt.best_changes(suspects))
    return [change for change in winners if change.score]
