"""Choose the size, the random start and the ridge of a network by its validation error.

Each candidate goes down a path of rounds. A round is a few steps at one ridge, and each ridge is
smaller than the last. The path ends when the validation error stops falling.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from estimator.fitting.barrier import Matrix
from estimator.fitting.constraint import Constraint
from estimator.fitting.descent import Objective, Point, descend
from estimator.fitting.journal import Arrays, Journal
from estimator.fitting.weights import Weights, neutral_weights, random_weights
from estimator.fitting.windows import LEADS, PLENTY, Recordings
from rnnlab.monitor import SILENT, Monitor

SIZES = (4, 8, 12)
ROUNDS, STEPS = 10, 8
FIRST_RIDGE, RIDGE_RATIO = 25.0, 2.5  # the first is divided by the number of rows
FIRST_WEIGHT, WEIGHT_RATIO = 0.02, 1.7  # of the barrier
PATIENCE = 2  # rounds in a row that may fail to gain
GAIN = 0.97  # of the RMSE, for a round or a size to count as better


@dataclass(frozen=True, eq=False)
class Stage:
    """A candidate after a round."""

    point: Point
    objective: Objective
    damping: float
    lead: int  # rows in which this network forgets where a window began
    training: Tensor  # (p,) mean squares, in scaled units
    validation: Tensor

    @property
    def error(self) -> float:
        """The validation RMSE over all outputs."""
        return math.sqrt(self.validation.nanmean())

    def to_arrays(self) -> Arrays:
        numbers = {name: getattr(self, name) for name in _STORED}
        numbers |= {"vector": self.point.vector, "starts": self.point.starts}
        return {name: np.asarray(value).copy() for name, value in numbers.items()}

    def restored(self, arrays: Arrays) -> "Stage":
        """This candidate, moved to where `to_arrays` was called."""
        stored = {name: torch.tensor(value) for name, value in arrays.items()}
        point = replace(self.point.at(stored["vector"]), starts=stored["starts"])
        damping, lead, training, validation = (stored[name] for name in _STORED)
        return Stage(point, self.objective, float(damping), int(lead), training, validation)


_STORED = ("damping", "lead", "training", "validation")


@dataclass
class Search:
    """Fits networks to `recordings`, under `constraint` if there is one."""

    recordings: Recordings
    constraint: Constraint | None
    memory: float  # about how many rows the plant remembers
    seed: int = 0
    monitor: Monitor = SILENT
    journal: Journal = field(default_factory=Journal)
    on_round: Callable[[], None] = lambda: None
    best: Stage | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.label = "free" if self.constraint is None else "proved"
        self._training, self._validation = self.recordings.split()

    def run(self, units: int | None = None) -> tuple[Stage, Point]:
        """The stage that validated best, and its point after a last round on all the rows."""
        chosen = self.choose(units)
        return chosen, self.finish(chosen).point

    def choose(self, units: int | None = None) -> Stage:
        """The best stage of all. Sizes grow while that helps; a short log gets more starts."""
        tried: list[Stage] = []
        for size in (units,) if units else SIZES:
            tried.append(self._follow(size, attempt=0))
            if len(tried) > 1 and tried[-1].error > GAIN * tried[-2].error:
                break
        size = min(tried, key=lambda stage: stage.error).point.weights.units
        if self.recordings.rows <= PLENTY:
            tried += [self._follow(size, attempt) for attempt in (1, 2)]
        return min(tried, key=lambda stage: stage.error)

    def finish(self, stage: Stage) -> Stage:
        """One more round at the ridge that was chosen, on the validation rows as well."""
        after = self._round(stage, self.recordings, 2 * PLENTY, np.random.default_rng(self.seed))
        before, now = (float((4 * s.training + s.validation).nansum()) for s in (stage, after))
        return after if now < before else stage

    def _follow(self, units: int, attempt: int) -> Stage:
        """The best stage on one candidate's path."""
        name, seed = f"{self.label}/{units} units, start {attempt}", [self.seed, units, attempt]
        stage = best = self._first_stage(units, np.random.default_rng(seed))
        errors = [math.inf] * PATIENCE
        for number in self.monitor.progress(range(ROUNDS), name):
            ridge = FIRST_RIDGE / max(self.recordings.rows, 500) / RIDGE_RATIO**number
            weight = FIRST_WEIGHT / WEIGHT_RATIO**number
            stage = replace(stage, objective=replace(stage.objective, ridge=ridge, weight=weight))
            if stored := self.journal.read(f"{name}/{number}"):
                stage = stage.restored(stored)
            else:
                random = np.random.default_rng([*seed, number + 1])
                stage = self._round(stage, self._training, PLENTY, random)
                self.journal.write(f"{name}/{number}", stage.to_arrays())
            best = min(best, stage, key=lambda stage: stage.error)
            self._report(name, number, stage)
            errors.append(stage.error)
            if number >= 4 and min(errors[-PATIENCE:]) > GAIN * min(errors[:-PATIENCE]):
                break
        return best

    def _first_stage(self, units: int, random: np.random.Generator) -> Stage:
        inputs, outputs = self.recordings.inputs[0].shape[1], self.recordings.outputs[0].shape[1]
        neutral = neutral_weights(inputs, units, outputs, self.memory)
        weights, evidence = random_weights(neutral, random), neutral.vector[:0]
        movable = Weights(torch.ones_like(neutral.vector), inputs, units)
        if self.constraint:
            weights, evidence = self.constraint.start(weights)
            # The state costs the proof far more in the gates i, f and o than it gains the fit.
            movable.recurrent_weight.view(4, units, units)[[0, 1, 3]] = 0
        starts = neutral.vector.new_zeros(len(self.recordings.inputs), 2 * units)
        point = Point(weights, movable.vector.nonzero()[:, 0], evidence, starts)
        prior = replace(point, weights=neutral).vector
        matrix = self.constraint and _matrix_of(self.constraint, point)
        unknown = torch.full((outputs,), math.inf)
        return Stage(point, Objective(prior, matrix), 1.0, LEADS[0], unknown, unknown)

    def _round(
        self, stage: Stage, recordings: Recordings, rows: int, random: np.random.Generator
    ) -> Stage:
        point, damping, windows = stage.point, stage.damping, recordings.windows(stage.lead)
        for _ in range(STEPS):
            point, damping = descend(stage.objective, point, windows.sample(rows, random), damping)
        simulated = recordings.simulate(point.weights, point.starts)
        training = self._training.mean_squares(simulated)
        validation = self._validation.mean_squares(simulated)
        tolerance = 0.02 * float(torch.fmin(training, validation).nanmean())
        lead = simulated.lead_for(point.weights, point.starts, tolerance)
        return Stage(point, stage.objective, damping, lead, training, validation)

    def _report(self, name: str, number: int, stage: Stage) -> None:
        step = (number + 1) * STEPS
        self.monitor.scalar(f"{name}/training_rmse", math.sqrt(stage.training.nanmean()), step)
        self.monitor.scalar(f"{name}/validation_rmse", stage.error, step)
        if matrix := stage.objective.matrix:
            margin = 1 - float(torch.linalg.matrix_norm(matrix(stage.point.vector), 2))
            self.monitor.scalar(f"{name}/lmi_margin", margin, step)
        self.best = min(self.best or stage, stage, key=lambda stage: stage.error)
        self.on_round()


def _matrix_of(constraint: Constraint, point: Point) -> Matrix:
    """The constraint's matrix, as a function of the vector of points like this one."""

    def matrix(vector: Tensor) -> Tensor:
        moved = point.at(vector)
        return constraint.matrix(moved.weights, moved.evidence)

    return matrix
