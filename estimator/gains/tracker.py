"""Design an observer for a given network, run it over a log, and say how far to trust it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from estimator.gains.assessment import Comparison, Fit, compare, judge_fit, split, vetted
from estimator.gains.design import Designer
from estimator.gains.log_bounds import error_bounds
from estimator.gains.proved_gain import proved_gain
from estimator.gains.trials import Trials, held_out_trials
from estimator.nn.network import Floats, Network, Record
from estimator.nn.records import as_records, checked_noise_bound, checked_range
from estimator.nn.weights import read_network
from estimator.observers.observer import Estimates, Observer
from estimator.proof import Obstacle
from rnnlab.errors import InputError
from rnnlab.monitor import SILENT, Monitor
from rnnlab.threads import one_thread

OBSERVERS = ("gain", "ekf", "open_loop")


@dataclass(frozen=True, eq=False)
class Tracking:
    """The observer, its estimates on every row, and the evidence for them."""

    observer: Observer
    states: Floats  # (rows, state): c of every layer, then h of every layer
    predictions: Floats  # (rows, outputs): made before that row's measurement is used
    in_range: NDArray[np.bool_]  # (rows,)
    input_range: Floats  # (inputs, 2), in the plant's units
    guarantee: str  # proved, tested or none
    reason: str | None  # why there is no proof
    trials: Trials | None  # run only without a proof
    bound: Floats | None  # (rows,) on ‖c − ĉ‖₂, NaN once stopped; needs a proof and a noise bound
    bound_stopped: str | None  # where and why
    run_in: int  # first rows whose bound is loose, as it allows for any inputs before the log
    fit: Fit
    comparison: Comparison
    weakened: bool  # the held-out rows made the steady gain weaker, so they no longer test it


@one_thread()
def track(
    model: Any,
    inputs: ArrayLike,
    outputs: ArrayLike | None = None,
    *,
    starts: Sequence[int] = (0,),
    observer: str | None = None,
    prove: bool = True,
    input_range: ArrayLike | None = None,
    noise_bound: ArrayLike | None = None,
    seed: int = 0,
    monitor: Monitor = SILENT,
) -> Tracking:
    """Track the state of `model` through a log that may start mid-run.

    `model` is a `Network`, a torch module, a state dict, or an `Observer` whose gain is then
    kept. `inputs` and `outputs` are (rows, columns) in the plant's units, NaN where an output was
    not measured. If they join several recordings, `starts` gives the first row of each.
    """
    given = model if isinstance(model, Observer) else None
    network = given.network if given else model
    network = network if isinstance(network, Network) else read_network(network)
    records = as_records(inputs, outputs, starts, network)
    noise = None if noise_bound is None else checked_noise_bound(network.outputs, noise_bound)
    kind = observer or (given.gain.name if given else "gain")
    if kind not in OBSERVERS:
        raise InputError(f"observer={kind} is not one of {', '.join(OBSERVERS)}")
    early, late = split(records)
    designer = Designer(network, early, seed, monitor)
    reach = _reach(network, given, records, input_range)

    kept = {given.gain.name: given} if given and _serves(given, reach, prove) else {}
    if kind != "gain":
        reason = f"proofs cover a constant gain, not observer={kind}"
    elif "gain" in kept or not prove:
        reason = "the stored gain has none" if prove else "prove=false"
    elif isinstance(proof := proved_gain(network, reach, noise, designer), Obstacle):
        reason = proof.reason
    else:
        kept["gain"], reason = Observer(network, proof), ""
    weakened = False
    if "gain" not in kept:
        schedule = replace(designer.gain(), input_low=reach[0], input_high=reach[1])
        kept["gain"], weakened = vetted(schedule, records, designer)
    ekf = kept.get("ekf") or Observer(network, designer.kalman())
    observers = {"gain": kept["gain"], "ekf": ekf, "open_loop": Observer(network)}

    chosen, fit = observers[kind], judge_fit(records, designer, noise)
    runs = [chosen.run(*log) for log in records]
    bounds, trials, guarantee = None, None, "proved"
    if chosen.certificate is None:
        trials = held_out_trials(chosen, late, seed=seed)
        guarantee = "none" if fit.problem else trials.guarantee
    elif noise is not None:
        # A range that was read off this log says nothing about the inputs before it.
        stated = input_range is not None or chosen is given
        bounds = error_bounds(
            network, chosen.certificate, records, runs, noise, in_range_before=stated
        )
    return Tracking(
        chosen,
        *_joined(runs),
        in_range=np.concatenate([_inside(network, reach, u) for u, _ in records]),
        input_range=network.input_scaling.to_plant(reach[:, : network.inputs]).T,
        guarantee=guarantee,
        reason=None if chosen.certificate else reason,
        trials=trials,
        bound=bounds.values if bounds else None,
        bound_stopped=bounds.stopped if bounds else None,
        run_in=bounds.run_in if bounds else 0,
        fit=fit,
        weakened=weakened,
        comparison=compare(observers, records, designer),
    )


def _reach(
    network: Network, given: Observer | None, records: list[Record], input_range: ArrayLike | None
) -> Floats:
    """The features' range: as asked for, else as the stored gain has it, else as in the logs."""
    if input_range is not None:
        return network.feature_range(*checked_range(network.inputs, input_range).T)
    if given and given.gain.reach is not None:
        return given.gain.reach
    low = np.min([u.min(axis=0) for u, _ in records], axis=0)
    return network.feature_range(low, np.max([u.max(axis=0) for u, _ in records], axis=0))


def _serves(observer: Observer, reach: Floats, prove: bool) -> bool:
    """False for a proved observer if no proof is wanted, or one for a wider range."""
    proof = observer.certificate
    if proof is None:
        return True
    return prove and bool(((proof.input_low <= reach[0]) & (reach[1] <= proof.input_high)).all())


def _inside(network: Network, reach: Floats, inputs: Floats) -> NDArray[np.bool_]:
    scaled, (low, high) = network.input_scaling.to_network(inputs), reach[:, : network.inputs]
    return ((scaled >= low) & (scaled <= high)).all(axis=1)


def _joined(runs: list[Estimates]) -> tuple[Floats, Floats]:
    if len(runs) == 1:  # a long log's states are too large to copy for nothing
        return runs[0].states, runs[0].predictions
    return np.vstack([run.states for run in runs]), np.vstack([run.predictions for run in runs])
