"""The error bound of a proved observer along recorded logs, in the plant's units.

An observer with a disturbance is bounded through the open loop's proof, which no offset on the
outputs can touch: ‖c − ĉ‖ ≤ ‖c − c̃‖ + ‖c̃ − ĉ‖, where c̃ is the network's own run from zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from estimator.nn.network import Floats, Network, Record
from estimator.observers.observer import Estimates, Observer
from estimator.observers.proving import proof_system
from estimator.observers.watch import OUTLIER
from estimator.proof import Certificate, ErrorBound, reach, written_rounding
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
    network, proof = observer.network, observer.certificate
    without = "an offset may hide the state, as the network has no proof with K = 0"
    if not network.plain_lstm:
        proof, without = None, "the bound is derived for one plain LSTM layer"
    elif proof and network.disturbance:
        proof = _open_loop(network, proof)
    values: list[Floats] = []
    stops, early = [], 0
    for log, run in zip(records, runs, strict=True):
        part = np.full(len(log[0]), np.nan)
        reason: str | None = without
        if proof:
            reason, rows = _along(observer, proof, log, run, premises, part[network.history :])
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

    offset = observer.network.disturbance is not None
    proved = Observer(network).run(inputs) if offset else run
    residuals = (outputs - proved.predictions) / network.output_scaling.scale
    residuals[run.alarms == OUTLIER] = np.nan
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


def _open_loop(network: Network, proof: Certificate) -> Certificate | None:
    """The certificate's part for the network alone, with K = 0."""
    if not proof.open_loop:
        return None
    system = proof_system(replace(network, disturbance=None), proof.input_low, proof.input_high)
    box = proof.box
    if network.disturbance and network.disturbance.cells is not None:
        box = reach(system)  # its own clips nothing, and c acts on no slope that the proof uses
    return replace(proof, gain=0 * proof.gain[: network.cells], evidence=proof.open_loop, box=box)


def _outside(proof: Certificate, features: Floats, margin: Floats | float) -> Any:
    return ((features - margin < proof.input_low) | (features + margin > proof.input_high)).any(1)
