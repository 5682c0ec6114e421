"""From a plant's log to an LSTM and its observer, with a checked proof."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import ArrayLike

from estimator.fitting.constraint import SWEEPS, Contraction, gain_and_scalings
from estimator.fitting.descent import Point
from estimator.fitting.gain import tuned_evidence
from estimator.fitting.journal import Journal
from estimator.fitting.plant import AMPLITUDE, Units, memory_of, usual_range, usual_rate
from estimator.fitting.rows import check_fitting, check_test, hold_out
from estimator.fitting.scores import Scores, score, simulation_rmse
from estimator.fitting.search import search, with_committee
from estimator.fitting.trainer import Stage, Trainer
from estimator.fitting.windows import PLENTY
from estimator.gains.design import design_gain
from estimator.gains.trials import Trials, held_out_trials
from estimator.nn.network import Floats, Network, Record
from estimator.nn.records import as_records, checked_range
from estimator.observers.observer import Observer
from estimator.observers.proving import proof_system
from estimator.proof import Certificate, Obstacle, prove, reach
from rnnlab.devices import resolve_device
from rnnlab.errors import InputError
from rnnlab.monitor import SILENT, Monitor
from rnnlab.threads import one_thread

MOST_UNITS = 24


@dataclass(frozen=True, eq=False)
class Fit:
    """A network with its observer, and the evidence for both. Errors are in the plant's units."""

    observer: Observer
    guarantee: str  # proved, tested or none
    reason: str | None  # why there is no proof
    trials: Trials | None  # run only without a proof
    input_range: Floats  # (inputs, 2): what the guarantee covers
    validation_rmse: Floats  # (outputs,), before the last rounds took in the validation rows
    free_validation_rmse: Floats  # the same for the fit without a constraint
    test: Scores
    free_test_rmse: Floats  # (outputs,): `test_rmse` of the fit without a constraint
    fitting_rows: int

    @property
    def network(self) -> Network:
        return self.observer.network

    @property
    def test_rmse(self) -> Floats:
        """Free simulation of the test rows from the zero state, the first 50 left out."""
        return self.test.rmse

    @property
    def unexplained(self) -> Floats:
        """Each output's validation error, as a share of that output's deviation."""
        return self.validation_rmse / (AMPLITUDE * np.asarray(self.network.output_scaling.scale))

    @property
    def proof_cost(self) -> float:
        """The validation error over the free fit's, pooled over the scaled outputs."""
        scale = np.asarray(self.network.output_scaling.scale)
        errors = self.validation_rmse, self.free_validation_rmse
        own, free = (np.linalg.norm(error / scale) + 1e-9 for error in errors)
        return float(own / free)


@one_thread()
def fit(
    inputs: ArrayLike,
    outputs: ArrayLike,
    *,
    starts: Sequence[int] = (0,),
    test_inputs: ArrayLike | None = None,
    test_outputs: ArrayLike | None = None,
    test_starts: Sequence[int] = (0,),
    prove: bool = True,
    units: int | None = None,
    input_range: ArrayLike | None = None,
    rate: float | None = None,
    journal: Journal | None = None,
    device: str = "cpu",
    seed: int = 0,
    monitor: Monitor = SILENT,
) -> Fit:
    """Fit an LSTM and its observer to a log that may start mid-run.

    `inputs` and `outputs` are (rows, columns) in the plant's units, NaN where an output was not
    measured. If they join several recordings, `starts` gives the first row of each. Without test
    rows, the last fifth of the log is held out for that. With `prove`, training keeps to networks
    whose observer's error provably falls at `rate` for inputs in `input_range`.
    """
    records, test = _rows(inputs, outputs, starts, test_inputs, test_outputs, test_starts)
    _check_settings(units, rate, seed)
    scaling, memory = Units.of(records), memory_of(records)
    ends = usual_range(records)
    ends = ends if input_range is None else checked_range(len(ends), input_range)
    low, high = scaling.inputs.to_network(ends.T)
    constraint = Contraction(low, high, rate or usual_rate(memory))
    journal = journal or Journal()
    journal.open(_digest(records, ends, constraint.rate, units, seed))
    rows = sum(len(u) for u, _ in records)
    recordings = scaling.recordings(records, resolve_device(device, work=1e6 * rows / PLENTY))

    keeper = _Keeper(journal, scaling)
    trainer = Trainer(recordings, memory, None, None, seed, monitor, journal, keeper.note)
    with torch.enable_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        trainer = with_committee(trainer, units)
        stage, point = search(replace(trainer, constraint=constraint if prove else None), units)
        free_stage, free = search(trainer, units) if prove else (stage, point)
        network = scaling.network(point.weights)
        proof = _certify(constraint, point, network, records) if prove else Obstacle("prove=false")
    if isinstance(proof, Certificate):
        observer, reason, trials = Observer(network, proof), None, None
    else:
        observer = Observer(network, design_gain(network, records, seed=seed, monitor=monitor))
        reason, trials = proof.reason, held_out_trials(observer, test, seed=seed)
    return Fit(
        observer,
        guarantee=trials.guarantee if trials else "proved",
        reason=reason,
        trials=trials,
        input_range=ends,
        validation_rmse=scaling.rmse(stage.validation),
        free_validation_rmse=scaling.rmse(free_stage.validation),
        test=score(observer, test, ends),
        free_test_rmse=simulation_rmse(scaling.network(free.weights), test),
        fitting_rows=rows,
    )


@dataclass
class _Keeper:
    """Hands the journal's `keep` the best network so far. A provable one outranks any other."""

    journal: Journal
    scaling: Units
    best: Stage | None = None

    def note(self, stage: Stage) -> None:
        self.best = min(self.best or stage, stage, key=lambda s: (not s.objective.matrix, s.error))
        if self.journal.keep:
            self.journal.keep(self.journal, self.scaling.network(self.best.point.weights))


def _rows(
    inputs: ArrayLike,
    outputs: ArrayLike,
    starts: Sequence[int],
    test_inputs: ArrayLike | None,
    test_outputs: ArrayLike | None,
    test_starts: Sequence[int],
) -> tuple[list[Record], list[Record]]:
    """The recordings to fit, and those to test on."""
    records = as_records(inputs, outputs, starts)
    if test_inputs is None and test_outputs is None:
        records, test = hold_out(records)
    elif test_inputs is None or test_outputs is None:
        raise InputError("give both test_inputs and test_outputs, or neither")
    else:
        test = as_records(test_inputs, test_outputs, test_starts)
    check_fitting(records)
    check_test(records, test)
    return records, test


def _check_settings(units: int | None, rate: float | None, seed: int) -> None:
    if units is not None and not 1 <= units <= MOST_UNITS:
        raise InputError(f"units={units} is not from 1 to {MOST_UNITS}")
    if rate is not None and not 0.5 <= rate < 1:
        raise InputError(f"rate={rate} is not at least 0.5 and below 1")
    if seed < 0:
        raise InputError(f"seed={seed} is negative")


def _digest(records: Sequence[Record], ends: Floats, *settings: float | None) -> str:
    digest = hashlib.sha256(repr(([len(u) for u, _ in records], settings)).encode())
    for array in (ends, *(side for record in records for side in record)):
        digest.update(array.tobytes())
    return digest.hexdigest()


def _certify(
    constraint: Contraction, point: Point, network: Network, records: Sequence[Record]
) -> Certificate | Obstacle:
    """Tune the gain, and have it proved and checked on the weights as they will be stored."""
    longest = max(records, key=lambda log: len(log[0]))
    evidence = tuned_evidence(constraint, point, network, longest)
    gain, scalings = (part.numpy() for part in gain_and_scalings(point.weights, evidence))
    system = proof_system(network, constraint.low, constraint.high)
    box = reach(system, sweeps=SWEEPS, joint=False)
    return prove(system, gain=gain, scalings=scalings, box=box, rate=constraint.rate)
