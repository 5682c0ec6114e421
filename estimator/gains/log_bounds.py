"""The error bound of a proved observer along recorded logs, in the plant's units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from estimator.nn.network import Floats, Network, Record
from estimator.observers.observer import Estimates
from estimator.observers.proving import proof_system
from estimator.proof import Certificate, ErrorBound, written_rounding
from estimator.proof.run_in import MOST_ROWS, run_in


@dataclass(frozen=True, eq=False)
class Bounds:
    """Limits on ‖c − ĉ‖₂."""

    values: Floats  # (rows,); NaN once stopped
    stopped: str | None  # where and why they first stopped
    run_in: int  # rows that passed before the proof took over


def error_bounds(
    network: Network,
    proof: Certificate,
    records: Sequence[Record],
    runs: Sequence[Estimates],
    noise_bound: Floats,
    *,
    in_range_before: bool,
) -> Bounds:
    """The bound on every row. `in_range_before` vouches for the inputs before each log."""
    parts = [
        _along(network, proof, log, run, noise_bound, in_range_before)
        for log, run in zip(records, runs, strict=True)
    ]
    values, offset, stops = np.concatenate([part.values for part in parts]), network.lags, []
    for part in parts:
        if part.stopped:
            row = offset + np.isnan(part.values[network.lags :]).argmax()
            stops.append(f"row {row}: {part.stopped}")
        offset += len(part.values)
    return Bounds(values, stops[0] if stops else None, sum(part.run_in for part in parts))


def _along(
    network: Network,
    proof: Certificate,
    log: Record,
    run: Estimates,
    noise_bound: Floats,
    in_range_before: bool,
) -> Bounds:
    """With lags the bound starts at row `lags`: earlier rows read inputs that the log lacks."""
    (inputs, outputs), first = log, network.lags
    system = proof_system(network, proof.input_low, proof.input_high)
    noise, input_error = _allowances(network, log, noise_bound)
    features, cells = network.features(inputs), run.states[:, : network.cells]
    residuals = (outputs - run.predictions) / np.asarray(network.output_scaling.scale)
    values, early = np.full(len(inputs), np.nan), np.empty(0)
    if not in_range_before:
        early = run_in(system, proof.box, features[first:], input_error, cells[first:])
    rest = slice(first + len(early), None)
    values[first : rest.start] = early
    if len(early) == MOST_ROWS < len(inputs) - first:
        return Bounds(values, "the plant may still be outside the proof's box", len(early))
    bound = ErrorBound(system, proof, noise, input_error=input_error)
    values[rest] = bound.advance(features[rest], cells[rest], residuals[rest])
    return Bounds(values, bound.stopped, len(early))


def _allowances(network: Network, log: Record, noise_bound: Floats) -> tuple[Floats, Floats]:
    """The largest error of each output and each feature, with the digits that the log lost."""
    inputs, outputs = log
    input_error = written_rounding(inputs, least_digits=3) / np.asarray(network.input_scaling.scale)
    noise = (noise_bound + written_rounding(outputs)) / np.asarray(network.output_scaling.scale)
    if network.skip is not None:
        noise = noise + np.abs(network.skip) @ input_error
    return noise, np.tile(input_error, network.lags + 1)
