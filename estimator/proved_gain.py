"""A proved gain for a log, and the error bound along that log."""

from collections.abc import Sequence

import numpy as np

from estimator.design import Designer
from estimator.network import Floats, Network, Record
from estimator.observer import Estimates, Observer
from estimator.proof import Certificate, ErrorBound, Obstacle, prove, written_rounding
from estimator.proving import out_of_scope, proof_system

TOLERATED = 1.05  # how much worse than the open loop's a proved gain's forecasts may be
WEAKENINGS = (0.3, 0.1, 0.0)


def proved_gain(
    network: Network, reach: Floats, noise_bound: Floats | None, designer: Designer
) -> Certificate | Obstacle:
    """Prove a gain for features within `reach`.

    A proof speaks of the network, not of the plant. So if the gain spoils forecasts of the
    measured rows, it is weakened, for as long as the weaker gain can be proved too.
    """
    if reason := out_of_scope(network):
        return Obstacle(reason)
    system = proof_system(network, *reach)
    scale = np.asarray(network.output_scaling.scale)
    noise = 2 * designer.noise if noise_bound is None else noise_bound / scale
    first = best = prove(system, noise=noise, monitor=designer.monitor)
    if isinstance(first, Obstacle):
        return first
    for share in WEAKENINGS:
        if isinstance(best, Obstacle) or designer.harm(Observer(network, best)) <= TOLERATED:
            break
        weaker = prove(system, noise=noise, gain=share * first.gain, monitor=designer.monitor)
        if isinstance(weaker, Obstacle):
            break
        best = weaker
    return best


def error_bounds(
    observer: Observer, records: Sequence[Record], runs: Sequence[Estimates], noise_bound: Floats
) -> tuple[Floats, str | None]:
    """The bound on ‖c − ĉ‖₂ for every row, and where and why it first stopped.

    With lags it starts at row `lags`: before that, the network read inputs that the log lacks.
    """
    network, lags = observer.network, observer.network.lags
    bounds: list[Floats] = []
    stopped = None
    for (inputs, outputs), run in zip(records, runs, strict=True):
        tracker = _tracker(observer, inputs, outputs, noise_bound)
        residuals = (outputs - run.predictions) / np.asarray(network.output_scaling.scale)
        rows = network.features(inputs), run.states[:, : network.cells], residuals
        bound = np.full(len(inputs), np.nan)
        bound[lags:] = tracker.advance(*(part[lags:] for part in rows))
        if tracker.stopped and not stopped:
            row = sum(map(len, bounds)) + lags + int(np.isnan(bound[lags:]).argmax())
            stopped = f"row {row}: {tracker.stopped}"
        bounds.append(bound)
    return np.concatenate(bounds), stopped


def _tracker(observer: Observer, inputs: Floats, outputs: Floats, noise: Floats) -> ErrorBound:
    """A bound that also allows for the digits with which the log was written."""
    network, proof = observer.network, observer.certificate
    if proof is None:
        raise ValueError("a bound needs a proof")
    input_error = written_rounding(inputs, least_digits=3) / np.asarray(network.input_scaling.scale)
    noise = (noise + written_rounding(outputs)) / np.asarray(network.output_scaling.scale)
    if network.skip is not None:
        noise = noise + np.abs(network.skip) @ input_error
    system = proof_system(network, proof.input_low, proof.input_high)
    return ErrorBound(system, proof, noise, input_error=np.tile(input_error, network.lags + 1))
