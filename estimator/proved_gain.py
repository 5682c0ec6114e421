"""A proved gain for a log, and the error bound along that log."""

from collections.abc import Sequence

import numpy as np

from estimator.design import Designer
from estimator.network import Floats, Network, Record
from estimator.observer import Estimates, Observer
from estimator.proof import Certificate, ErrorBound, Obstacle, prove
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
    network, proof = observer.network, observer.certificate
    if proof is None:
        raise ValueError("a bound needs a proof")
    system = proof_system(network, proof.input_low, proof.input_high)
    scale, lags = np.asarray(network.output_scaling.scale), network.lags
    bounds: list[Floats] = []
    stopped = None
    for (inputs, outputs), run in zip(records, runs, strict=True):
        tracker, bound = (
            ErrorBound(system, proof, noise_bound / scale),
            np.full(len(inputs), np.nan),
        )
        if len(inputs) > lags:
            residuals = (outputs - run.predictions) / scale
            rows = network.features(inputs), run.states[:, : network.cells], residuals
            bound[lags:] = tracker.advance(*(part[lags:] for part in rows))
        if tracker.stopped and not stopped:
            row = sum(map(len, bounds)) + lags + int(np.isnan(bound[lags:]).argmax())
            stopped = f"row {row}: {tracker.stopped}"
        bounds.append(bound)
    return np.concatenate(bounds), stopped
