"""From the linear start to the final model: validation decides how far to leave it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice

import numpy as np

from estimator.fitting.committee import augmented
from estimator.fitting.linear import spectral_radius
from estimator.fitting.model import Model
from estimator.fitting.responses import STEADY, at_rest
from estimator.fitting.rows import LEAD
from estimator.fitting.start import SLOW, LinearStart, grown, lowest, with_integrator
from estimator.fitting.training import (
    LEAST_RIDGE,
    ROWS,
    VALIDATION_ROWS,
    Candidate,
    Trainer,
    round_work,
)
from estimator.nn.network import Scaling

WORK = 6e11  # multiply-adds of the search, about 30 s of one core. The last rounds get half as many
RACE_WORK = 6e10  # of the random starts of one stage
GROWTH, STAGES = 4, 3  # neurons are added so many at a time, so often at most
STARTS, HEAT = 4, 3  # random starts of a stage, where work allows, and the rounds that each runs
MOST_ROUNDS, PATIENCE = 14, 3
FAR = 1.0  # a fall in the loss that no luck explains: 40% of the error
GAIN = 0.02  # the fall in the loss that counts as progress: 1% of the error
MARGIN = 0.1  # the fall for which ARX, or a smaller network, is given up: 5% of the error
LAST_ROUNDS, MOST_LAST_ROWS = 3, 16_000
SHORT_LOG, MEMBERS = 2048, 12  # rows, and the size of its committee
INTEGRATORS = (0.03, 0.01, 0.003)
INTEGRATOR_COST = 0.04  # in the loss, which an integrator may cost beside a quarter of the lead


@dataclass(frozen=True, eq=False)
class Search:
    """Chooses a model of `units` neurons, or of up to `most`."""

    trainer: Trainer
    start: LinearStart
    most: int
    units: int | None = None
    constrained: bool = True
    candidates: list[Candidate] = field(default_factory=list)  # all that have been trained

    @cached_property
    def arx(self) -> Candidate:
        """The linear start, at the lowest order that forecasts as well as any."""
        trainer, orders = self.trainer, self.start.orders(self.most)
        reduced = {n: trainer.scored(self.start.model(n)) for n in orders}
        best = reduced[lowest({n: each.short_loss / 2 for n, each in reduced.items()})]
        fitted = trainer.batch("linear", ~trainer.series.validating, VALIDATION_ROWS)
        return replace(best, training_loss=trainer.scored(best.model, fitted).short_loss)

    def chosen(self) -> Candidate:
        """ARX, unless another candidate beats it. One steady state is worth much of the loss."""
        trainer, start, best, arx = self.trainer, self.start, self.arx, self.arx
        trainer.on_round(arx)
        order = start.simulation_order(self.most - (self.units or 0) // 3)
        model = replace(start.model(order, training=True), constrained=self.constrained)
        for _ in range(1 if self.units else STAGES):
            size = self.units or min(model.units + GROWTH, self.most)
            candidates = sorted(self._stage(model, size), key=lambda each: each.loss)
            self.candidates.extend(candidates)
            eligible = [each for each in candidates if _beats(each, arx)]
            near = (each for each in eligible if each.loss < eligible[0].loss + FAR)
            settling = (each for each in near if self._settles(each.model))
            found = next(chain(settling, eligible), None)
            if not (found and (best is arx or found.loss < best.loss - MARGIN)):
                break
            best, model = found, found.model
            if size == self.most or trainer.work > WORK:
                break
        return best

    def finished(self, chosen: Candidate) -> Model:
        """Fitted to the validation rows as well, and given its integrator."""
        if chosen is self.arx:
            model = replace(self.start, chosen=True).model(chosen.model.units)
            extra = (self.units or model.units) - model.units
            model = self._grown(model, extra, "padding")
        else:
            model = self._refitted(chosen)
        lead = self.arx.short_loss - chosen.short_loss
        # An autoregression with a slow pole already holds most of an offset.
        cost = INTEGRATOR_COST / (4 if spectral_radius(model.parameters.ar) > 0.98 else 1)
        return self._integrating(model, cost + max(lead, 0) / 4)

    def released(self, chosen: Candidate) -> Candidate:
        """The best of a few more rounds without the constraint: what the proof may have cost."""
        model = self._grown(chosen.model, GROWTH * (chosen is self.arx), "free")
        model = replace(model, constrained=False)
        rounds = self.trainer.rounds(f"free/{model.units} units", model)
        count = int(min(RACE_WORK / self._round_work(model), HEAT - 1) + 1)
        better = (each for each in islice(rounds, count) if _beats(each, self.arx))
        return min([chosen, *better], key=lambda each: each.loss)

    def _refitted(self, chosen: Candidate) -> Model:
        """The last rounds: on every row and, if the log is short, on a committee's answers."""
        trainer, model, objective = self.trainer, chosen.model, chosen.objective
        if objective and len(trainer.series.age) <= SHORT_LOG and self.start.radius <= SLOW:
            ranked = sorted(self.candidates, key=lambda each: each.loss)[:MEMBERS]
            members = [each.model for each in ranked if each.loss < chosen.loss + FAR / 2]
            series = augmented(trainer.series, members, trainer.random("committee"))
            trainer = replace(trainer, series=series)
            objective = replace(objective, ridge=LEAST_RIDGE / len(series.age))
        affordable, logged = WORK / 2 / self._round_work(model), len(trainer.series.age)
        count = min(LAST_ROUNDS, logged // ROWS + 1, int(affordable) + 1)
        rows = int(np.clip(min(ROWS * affordable / count, logged), ROWS, MOST_LAST_ROWS))
        rounds = trainer.rounds("last", model, last=objective, rows=rows)
        for _ in trainer.monitor.progress(range(count), "last rounds"):
            trial = next(rounds).model
            model = trial if self._settles(trial) or not self._settles(model) else model
        return model

    def _settles(self, model: Model) -> bool:
        """Whether it has one steady state, unless the plant is too slow to tell."""
        series, network = self.trainer.series, model.exported(Scaling(), Scaling(), ())[0]
        return (
            self.start.radius > SLOW or at_rest(network, series.inputs, series.settling) == STEADY
        )

    def _integrating(self, model: Model, allowed: float) -> Model:
        """With the fastest integrator that costs short forecasts no more loss than `allowed`."""
        trainer = self.trainer
        batch = trainer.batch("integrator", True, VALIDATION_ROWS)
        limits = trainer.scored(model, batch).short_bands + allowed
        gains = np.maximum(INTEGRATORS, 1 - model.rate**1.2 if self.start.slowest else 0)
        # The autoregression as it stands cancels a cold start best, so that is tried first.
        ways = ((replace(model, integrator=gain), with_integrator(model, gain)) for gain in gains)
        for added in chain.from_iterable(ways):
            options = [trainer.scored(replace(added, hold=hold), batch) for hold in (0, 2 * LEAD)]
            if cheap := [each for each in options if (each.short_bands < limits).all()]:
                return min(cheap, key=lambda each: each.loss).model
        return min(options, key=lambda each: each.short_loss).model

    def _stage(self, model: Model, units: int) -> Iterator[Candidate]:
        """Race a few random starts, and follow the leader until it stalls."""
        trainer, label = self.trainer, f"{'proved' if self.constrained else 'free'}/{units} units"
        heats, limit = [], trainer.work + RACE_WORK
        for attempt in range(STARTS if units > model.units else 1):
            name, before = f"{label}, start {attempt}", trainer.work
            rounds = trainer.rounds(name, self._grown(model, units - model.units, name))
            heat = [next(rounds)]
            heat += islice(rounds, HEAT - 1 if trainer.work < WORK else 0)
            heats.append((min(each.loss for each in heat), attempt, rounds))
            yield from heat
            if 2 * trainer.work - before > limit:
                break
        (least, _, rounds), stale = min(heats), 0
        for _ in trainer.monitor.progress(range(HEAT, MOST_ROUNDS), label):
            if stale == PATIENCE or trainer.work > WORK:
                break
            yield (candidate := next(rounds))
            stale = stale + 1 if candidate.loss > least - GAIN else 0
            least = min(least, candidate.loss)

    def _grown(self, model: Model, extra: int, name: str) -> Model:
        inputs, random = self.trainer.series.inputs, self.trainer.random(name)
        return grown(model, extra, inputs, random) if extra else model

    def _round_work(self, model: Model) -> float:
        return round_work(model, self.trainer.batch("usual", True, ROWS))


def _beats(candidate: Candidate, arx: Candidate) -> bool:
    """Whether to give up ARX, which is the safer model on new rows.

    The best of many candidates wins a little by luck. So it must validate clearly better on short
    forecasts; or be level there, and far better on long ones or on the fitted rows, since a short
    log's validation rows may hold none of its nonlinearity.
    """
    short, long = arx.short_loss - candidate.short_loss, arx.bands[-1] - candidate.bands[-1]
    whole = (3 * short + long) / 4
    far = max(whole, arx.training_loss - candidate.training_loss) > FAR
    return (short > MARGIN and whole > 0) or (short > -MARGIN and far)
