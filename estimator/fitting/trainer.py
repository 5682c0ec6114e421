"""Train one candidate, round by round. A round is a few steps at one ridge and barrier weight."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from estimator.fitting.barrier import Matrix
from estimator.fitting.committee import Committee
from estimator.fitting.constraint import Constraint
from estimator.fitting.descent import Objective, Point, descend
from estimator.fitting.journal import Arrays, Journal
from estimator.fitting.plant import AMPLITUDE
from estimator.fitting.weights import Weights, neutral_weights, random_weights
from estimator.fitting.windows import LEADS, PLENTY, Recordings
from rnnlab.monitor import SILENT, Monitor

STEPS = 6
FIRST_RIDGE, RIDGE_RATIO = 25.0, 2.5  # the first is divided by the number of rows
FIRST_WEIGHT, WEIGHT_RATIO, LEAST_WEIGHT = 0.03, 1.7, 3e-4  # of the barrier
ANCHOR = 0.3  # a firm ridge on the starts, shared among the recordings
_STORED = ("damping", "lead", "training", "validation", "straying")


@dataclass(frozen=True, eq=False)
class Stage:
    """A candidate after a round. Errors are mean squares in scaled units."""

    name: str
    point: Point
    objective: Objective
    damping: float
    lead: int  # rows in which this network forgets where a window began
    training: Tensor  # (p,)
    validation: Tensor  # (p,)
    straying: float  # from the committee, on inputs that were not trained on; 0 without one

    @property
    def error(self) -> float:
        """The RMSE by which candidates are compared."""
        return math.sqrt(self.validation.mean() + self.straying)

    @property
    def trust(self) -> float:
        """Lessons that this network cannot follow must not spoil its fit to the measured rows."""
        return min(math.sqrt(self.training.mean() / (self.straying + 1e-12)), 1.0)

    def to_arrays(self) -> Arrays:
        numbers = {name: getattr(self, name) for name in _STORED}
        numbers |= {"vector": self.point.vector, "starts": self.point.starts}
        return {name: np.asarray(value).copy() for name, value in numbers.items()}

    def restored(self, arrays: Arrays) -> "Stage":
        """This candidate, moved to where `to_arrays` was called."""
        stored: dict[str, Any] = {
            k: torch.tensor(v) if v.ndim else v.item() for k, v in arrays.items()
        }
        point = replace(self.point.at(stored.pop("vector")), starts=stored.pop("starts"))
        return replace(self, point=point, **stored)


@dataclass(frozen=True, eq=False)
class Trainer:
    """Fits networks to `recordings`; under `constraint`, and taught by `committee`, if given."""

    recordings: Recordings
    memory: float  # about how many rows the plant remembers
    constraint: Constraint | None = None
    committee: Committee | None = None
    seed: int = 0
    monitor: Monitor = SILENT
    journal: Journal = field(default_factory=Journal)
    on_round: Callable[["Stage"], None] = lambda stage: None

    def path(self, label: str, units: int, attempt: int) -> Iterator[Stage]:
        """Rounds without end from one random start, with ever less ridge and barrier."""
        random = np.random.default_rng([self.seed, units, attempt])
        stage = self._first_stage(f"{label}/{units} units, start {attempt}", units, random)
        rows = max(self.recordings.rows, PLENTY if self.committee else 500)
        for number in count():
            ridge = FIRST_RIDGE / rows / RIDGE_RATIO**number
            weight = max(FIRST_WEIGHT / WEIGHT_RATIO**number, LEAST_WEIGHT)
            stage = replace(stage, objective=replace(stage.objective, ridge=ridge, weight=weight))
            stage = self._round(stage, number, final=False)
            self._report(stage, (number + 1) * STEPS)
            yield stage

    def finish(self, stage: Stage) -> Point:
        """Two more rounds at the ridge of `stage`, on the validation rows as well."""
        for number in range(2):
            stage = self._round(stage, number, final=True)
        return stage.point

    @cached_property
    def _parts(self) -> tuple[Recordings, Recordings]:
        return self.recordings.split()

    def _first_stage(self, name: str, units: int, random: np.random.Generator) -> Stage:
        inputs, outputs = self.recordings.inputs[0].shape[1], self.recordings.outputs[0].shape[1]
        neutral = neutral_weights(inputs, units, outputs, self.memory)
        weights, evidence = random_weights(neutral, random), neutral.vector[:0]
        movable = Weights(torch.ones_like(neutral.vector), inputs, units)
        if self.constraint:
            weights, evidence = self.constraint.start(weights)
            # In the gates i, f and o, the state costs the proof more than it gains the fit.
            movable.recurrent_weight.view(4, units, units)[[0, 1, 3]] = 0
        starts = neutral.vector.new_zeros(len(self.recordings.inputs), 2 * units)
        point = Point(weights, movable.vector.nonzero()[:, 0], evidence, starts)
        matrix = _matrix_of(self.constraint, point) if self.constraint else None
        objective = Objective(replace(point, weights=neutral).vector, matrix, anchor=self._anchor())
        unknown = torch.full((outputs,), math.inf)
        return Stage(name, point, objective, 1.0, LEADS[0], unknown, unknown, 0.0)

    def _anchor(self) -> float:
        """Simulations and observers begin at the zero state, so it should be usual for the plant.

        It is tied to the recordings' starts, unless a short log opens far from its mean, as on a
        cold start.
        """
        outputs = self.recordings.outputs
        opening = torch.cat([y[:10] for y in outputs]).nanmean(dim=0)
        unusual = self.recordings.short and bool((opening.abs() > AMPLITUDE).any())
        return 0.0 if unusual else ANCHOR / len(outputs)

    def _round(self, stage: Stage, number: int, *, final: bool) -> Stage:
        key = f"{stage.name}/{'final' if final else 'round'} {number}"
        if stored := self.journal.read(key):
            return stage.restored(stored)
        random = np.random.default_rng([self.seed, *key.encode()])
        windows = (self.recordings if final else self._parts[0]).windows(stage.lead)
        if self.committee:
            windows += self.committee.lessons(random, trust=stage.trust, final=final)
        point, damping = stage.point, stage.damping
        for _ in range(STEPS):
            sample = windows.sample(3 * PLENTY if final else PLENTY, random)
            point, damping = descend(stage.objective, point, sample, damping)
        stage = self._scored(replace(stage, point=point, damping=damping))
        self.journal.write(key, stage.to_arrays())
        return stage

    def _scored(self, stage: Stage) -> Stage:
        weights, starts = stage.point.weights, stage.point.starts
        simulated = self.recordings.simulate(weights, starts)
        training, validation = (part.mean_squares(simulated) for part in self._parts)
        lead = simulated.lead_for(weights, starts, 0.02 * float(training.fmin(validation).mean()))
        straying = self.committee.straying(weights) if self.committee else 0.0
        return replace(
            stage, lead=lead, training=training, validation=validation, straying=straying
        )

    def _report(self, stage: Stage, step: int) -> None:
        curves = {"training_rmse": stage.training, "validation_rmse": stage.validation}
        for curve, squares in curves.items():
            self.monitor.scalar(f"{stage.name}/{curve}", math.sqrt(squares.mean()), step)
        if matrix := stage.objective.matrix:
            margin = 1 - float(torch.linalg.matrix_norm(matrix(stage.point.vector), 2))
            self.monitor.scalar(f"{stage.name}/lmi_margin", margin, step)
        self.on_round(stage)


def _matrix_of(constraint: Constraint, point: Point) -> Matrix:
    """The constraint's matrix, as a function of the vector of points like this one."""

    def matrix(vector: Tensor) -> Tensor:
        moved = point.at(vector)
        return constraint.matrix(moved.weights, moved.evidence)

    return matrix
