"""What `lstm_track` says: the keys of `result.json`, and the lines for the terminal."""

from collections.abc import Iterator, Sequence

import numpy as np

from estimator.gains.assessment import Comparison
from estimator.gains.design import readout_of
from estimator.gains.plots import LABELS
from estimator.gains.tracker import Tracking
from estimator.gains.trials import STARTUP, state_error
from estimator.jobs.guarantee import counted, evidence_keys, proved_line
from estimator.nn.network import Floats
from estimator.observers.gains import Schedule, basis
from rnnlab.logs import Log
from rnnlab.run import Report

LOOSE_FIT = 0.4  # a free run that misses by this share of the output's spread is worth a line


def report(tracking: Tracking, logs: Sequence[Log], truth: Floats | None, *, kept: bool) -> Report:
    """`truth` holds a simulated copy's states; `kept` says that a stored gain was used."""
    network, proof, trials = (
        tracking.observer.network,
        tracking.observer.certificate,
        tracking.trials,
    )
    errors = None if truth is None else state_error(network, truth, tracking.states)
    result = {
        "guarantee": tracking.guarantee,
        "reason": tracking.reason,
        **evidence_keys(proof, trials),
        "fits": tracking.fit.problem is None,
        "free_run_error": tracking.fit.error,
        "weakened": tracking.weakened,
        "observer": tracking.observer.gain.name,
        "network": network.describe(),
        "recordings": [str(log.source) for log in logs],
        "inputs": logs[0].input_names,
        "outputs": logs[0].output_names,
        "rows": len(tracking.states),
        "rows_out_of_range": int((~tracking.in_range).sum()),
        "input_range": tracking.input_range,
        "bound_stopped": tracking.bound_stopped,
        "noise": tracking.comparison.noise,
        "state_error": tracking.comparison.state_error,
        "forecast_rmse": tracking.comparison.forecast or None,
        "final_error": None if errors is None else errors[-1],
    }
    origin = ", as stored" if kept else ""
    lines = [
        *([f"warning: {tracking.fit.problem}"] if tracking.fit.problem else []),
        *_guarantee(tracking),
        f"network: {network.describe()}; observer: {result['observer']}{origin}; "
        f"{len(tracking.states):,} rows",
        *_cautions(tracking, logs),
        *_compared(tracking.comparison, proved=proof is not None),
    ]
    if errors is not None:
        lines.append(
            f"simulated copy: state error {errors[0]:.3g} at first, {errors[-1]:.3g} at last"
        )
    return Report(result, lines)


def _guarantee(tracking: Tracking) -> Iterator[str]:
    proof, trials = tracking.observer.certificate, tracking.trials
    if proof is not None:
        yield proved_line(proof)
    elif trials is not None:
        outcome = counted(trials)
        if tracking.fit.problem:
            outcome = "these states are not the plant's"
        elif trials.passed < trials.count:
            outcome += "; the outputs may not reveal the whole state"
        yield f"guarantee: {tracking.guarantee}; {outcome}"
        yield f"no proof: {tracking.reason}"
    if tracking.bound is not None:
        known = tracking.bound[~np.isnan(tracking.bound)]
        end = f"; it stopped at {tracking.bound_stopped}" if tracking.bound_stopped else ""
        yield f"bound: {f'{known[-1]:.3g} on its last row' if len(known) else 'none'}{end}"
        ranges = ", ".join(f"{low:.4g} to {high:.4g}" for low, high in tracking.input_range[:4])
        yield (
            f"it is loose on {tracking.run_in:,} rows, as the inputs before the log are unknown; "
            "input_range= would limit them"
            if tracking.run_in
            else f"it assumes inputs in {ranges} before the log too; if not, widen input_range="
        )


def _cautions(tracking: Tracking, logs: Sequence[Log]) -> Iterator[str]:
    for name, error in zip(logs[0].output_names, tracking.fit.error, strict=True):
        if error > LOOSE_FIT and not tracking.fit.problem:
            yield (
                f"loose fit: without correction the network misses {name} by {error:.0%} of its "
                "spread; check the scaling, lags= and skip="
            )
    if tracking.weakened:
        yield "the steady gain was weakened, as it made forecasts of the held-out rows worse"
    if not tracking.in_range.all():
        rows = np.flatnonzero(~tracking.in_range)
        yield f"out of range: {len(rows):,} rows, from row {rows[0]}; no guarantee covers them"
    if all(np.isnan(log.outputs).all() for log in logs):
        yield "no output was measured, so these states are the open loop's"
    if _rests(tracking, logs[-1].inputs):
        yield "once it has found the state this gain hardly corrects: no more was of use on its log"


def _rests(tracking: Tracking, inputs: Floats) -> bool:
    """Whether, on the last rows, the steady gain takes up less than 1% of a residual."""
    network, gain = tracking.observer.network, tracking.observer.gain
    if not isinstance(gain, Schedule):
        return False
    rows = np.arange(len(inputs))[-100:]
    phi = basis(np, gain.mixing, tracking.states[-len(rows) :], network.features(inputs, rows))
    on_outputs = gain.stages[-1] @ readout_of(network)
    return bool(np.abs(phi @ on_outputs.reshape(network.outputs, phi.shape[1], -1)).mean() < 0.01)


def _compared(comparison: Comparison, *, proved: bool) -> Iterator[str]:
    errors, ratios = comparison.state_error, comparison.forecast_ratio
    listed = ", ".join(f"{LABELS[name]} {error:.3g}" for name, error in errors.items())
    yield f"state error over the first {STARTUP} rows of simulated copies: {listed}"
    if ratios:
        gain, ekf = (
            f"{ratios[name][0]:.2f} and {ratios[name][-1]:.2f}" for name in ("gain", "ekf")
        )
        ahead = f"1 and {len(ratios['gain'])} rows ahead"
        yield f"forecast error {ahead}, as a share of the open loop's: gain {gain}, EKF {ekf}"
    slower = comparison.startup["gain"].mean() > 2 * comparison.startup["ekf"].mean()
    if proved and (slower or (ratios and ratios["gain"][0] > 1.5 * ratios["ekf"][0])):
        yield "the proved gain is well behind the EKF; prove=false trades the proof for accuracy"
