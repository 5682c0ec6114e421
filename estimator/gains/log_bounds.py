"""The error bound of a proved observer along recorded logs, in the plant's units.

An observer with a disturbance is bounded through a proved one without, whose estimate is c̃:

    ‖c − ĉ‖ ≤ ‖c − c̃‖ + ‖c̃ − ĉ‖.

Where the disturbance is on the outputs alone, c̃ is the open loop's, which no offset can touch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from estimator.nn.network import Floats, Record
from estimator.observers.observer import Estimates, Observer
from estimator.observers.proving import proof_system, prove_network
from estimator.observers.watch import OUTLIER
from estimator.proof import Certificate, ErrorBound, Obstacle, written_rounding
from estimator.proof.run_in import MOST_ROWS, run_in


@dataclass(frozen=True, eq=False)
class Bounds:
    """Limits on ‖c − ĉ‖₂."""

    values: Floats  # (rows,); NaN once stopped
    stopped: str | None  # where and why they first stopped
    run_in: int  # rows that passed before the proof took over
    input_error: Floats  # (inputs,): what they allow for, in the plant's units


@dataclass(frozen=True, eq=False)
class Premises:
    """What the user stated, or else what the log cannot rule out. In the plant's units."""

    noise_bound: Floats  # (outputs,)
    input_error: Floats  # (inputs,)
    in_range: bool  # the inputs keep to the range: before the log, and whatever their rounding


def error_bounds(
    observer: Observer, records: Sequence[Record], runs: Sequence[Estimates], premises: Premises
) -> Bounds:
    """The bound on every row of the logs, for an observer that is proved."""
    network, stops, early = observer.network, [], 0
    reference = _reference(observer, premises.noise_bound)
    values: list[Floats] = []
    for log, run in zip(records, runs, strict=True):
        part = np.full(len(log[0]), np.nan)
        if isinstance(reference, Obstacle):
            reason: str | None = reference.reason
        else:
            reason, rows = _along(observer, reference, log, run, premises, part[network.history :])
            early += rows
        if reason:
            row = sum(map(len, values)) + network.history + np.isfinite(part).sum()
            stops.append(f"row {row}: {reason}")
        values.append(part)
    return Bounds(np.concatenate(values), next(iter(stops), None), early, premises.input_error)


def _along(
    observer: Observer,
    proof: Certificate,
    log: Record,
    run: Estimates,
    premises: Premises,
    values: Floats,
) -> tuple[str | None, int]:
    """Fill `values`, and give why they stop and how many rows were run in.

    They leave out the first rows, whose features reach back before the log.
    """
    (inputs, outputs), network = log, replace(observer.network, disturbance=None, start=None)
    system, first = proof_system(network, proof.input_low, proof.input_high), network.history
    input_error = np.tile(premises.input_error / network.input_scaling.scale, network.lags + 1)
    noise = (premises.noise_bound + written_rounding(outputs)) / network.output_scaling.scale
    if network.skip is not None:
        noise = noise + np.abs(network.skip) @ input_error[: network.skip.shape[1]]

    features, margin = network.features(inputs), 0 if premises.in_range else input_error
    ends = {
        "an input is missing": np.isnan(inputs.sum(axis=1)),
        "an input left the proved range": _outside(proof, features, 0),
        "an input may have left the proved range before it was rounded; input_error= or "
        "input_range= would settle it": _outside(proof, features, margin),
    }
    stop = int(np.r_[np.any([*ends.values()], axis=0), True].argmax())
    reason = next((text for text, rows in ends.items() if rows[stop : stop + 1].any()), None)

    offset = observer.network.disturbance is not None and not proof.gain.any()
    outputs, proved = np.where(run.alarms == OUTLIER, np.nan, outputs), run
    if observer.network.disturbance:
        proved = Observer(network, proof).run(inputs, outputs)
    residuals = (outputs - proved.predictions) / network.output_scaling.scale
    features, residuals = features[first:stop], residuals[first:stop]
    cells, estimates = (x.states[first:stop, : network.cells] for x in (proved, run))
    early = np.empty(0)
    if not premises.in_range or observer.network.start is not None:
        early = run_in(system, proof.box, features, input_error, estimates)
    values[: len(early)], rest = early, slice(len(early), len(cells))
    if len(early) == MOST_ROWS < len(cells):
        return (
            "the plant may still be outside the proof's box; input_range= would limit it",
            MOST_ROWS,
        )
    bound = ErrorBound(system, proof, noise, input_error=input_error, offset=offset)
    values[rest] = bound.advance(features[rest], cells[rest], residuals[rest])
    values[rest] += np.linalg.norm(cells[rest] - estimates[rest], axis=1)
    return bound.stopped or reason, len(early)


def _reference(observer: Observer, noise_bound: Floats) -> Certificate | Obstacle:
    """The proof of an observer of the network alone."""
    network, proof = observer.network, observer.certificate
    if not (proof and network.plain_lstm):
        return Obstacle("the bound is derived for one plain LSTM layer")
    if not network.disturbance:
        return proof
    gain = proof.gain[: network.cells] * (network.disturbance.cells is not None)
    reach, noise = (
        np.array([proof.input_low, proof.input_high]),
        noise_bound / network.output_scaling.scale,
    )
    outcome = prove_network(replace(network, disturbance=None), reach, noise=noise, gain=gain)
    if isinstance(outcome, Obstacle):
        return Obstacle(f"without its disturbance, {outcome.reason}")
    return outcome


def _outside(proof: Certificate, features: Floats, margin: Floats | float) -> Any:
    return ((features - margin < proof.input_low) | (features + margin > proof.input_high)).any(1)
