"""Choose the size, the random start and the stopping round of a network by validation error."""

from dataclasses import replace
from itertools import islice

from estimator.fitting.committee import Committee
from estimator.fitting.descent import Point
from estimator.fitting.trainer import Stage, Trainer

SIZES, SHORT_LOG_SIZES = (4, 8, 12), (4, 8)
STARTS, HEAT = 2, 2  # for each size, the random starts that run the first rounds
FEWEST_ROUNDS, MOST_ROUNDS = 6, 15
PATIENCE = 2  # rounds in a row that may fail to gain
GAIN = 0.97  # of the error, for a round or a size to count as better
MEMBERS, MEMBER_ROUNDS, MEMBER_UNITS = 10, 5, 8


def with_committee(trainer: Trainer, units: int | None = None) -> Trainer:
    """The same trainer; if its log is short, taught by a committee of free fits."""
    if not trainer.recordings.short:
        return trainer
    free, early, final = replace(trainer, constraint=None), [], []
    size = min(max(units or MEMBER_UNITS, 4), MEMBER_UNITS)
    for attempt in trainer.monitor.progress(range(MEMBERS), "committee"):
        *_, stage = islice(free.path("committee", size, attempt), MEMBER_ROUNDS)
        early.append(stage.point.weights)
        final.append(free.finish(stage).weights)
    return replace(trainer, committee=Committee(early, final, trainer.recordings))


def search(trainer: Trainer, units: int | None = None) -> tuple[Stage, Point]:
    """The stage that validated best, and its point after the last rounds on all the rows."""
    sizes = (units,) if units else SHORT_LOG_SIZES if trainer.committee else SIZES
    chosen = _best_of_size(trainer, sizes[0])
    for size in sizes[1:]:
        larger = _best_of_size(trainer, size)
        if larger.error > GAIN * chosen.error:
            break
        chosen = larger
    return chosen, trainer.finish(chosen)


def _best_of_size(trainer: Trainer, units: int) -> Stage:
    """Follow the start that leads after the first rounds, until its error stops falling."""
    label = "proved" if trainer.constraint else "free"
    paths = [trainer.path(label, units, attempt) for attempt in range(STARTS)]
    heats = [(list(islice(path, HEAT)), path) for path in paths]
    stages, path = min(heats, key=lambda heat: heat[0][-1].error)
    for _ in trainer.monitor.progress(range(HEAT, MOST_ROUNDS), f"{label}, {units} units"):
        stages.append(next(path))
        errors = [stage.error for stage in stages]
        stalled = min(errors[-PATIENCE:]) > GAIN * min(errors[:-PATIENCE])
        if stalled and len(stages) >= FEWEST_ROUNDS:
            break
    return min(stages, key=lambda stage: stage.error)
