"""What `lstm_track` says: the keys of `result.json`, and the lines for the terminal."""

from collections.abc import Iterator, Sequence

import numpy as np

from estimator.assessment import Comparison
from estimator.network import Floats
from estimator.plots import LABELS
from estimator.tracking import Tracking, kind_of
from estimator.trials import STARTUP, state_error
from rnnlab.logs import Log
from rnnlab.run import Report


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
        "rate": proof and proof.rate,
        "open_loop_rate": proof and proof.open_loop_rate,
        "trials": trials and trials.count,
        "trials_passed": trials and trials.passed,
        "fits": tracking.misfit is None,
        "observer": kind_of(tracking.observer),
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
        *([f"warning: {tracking.misfit}"] if tracking.misfit else []),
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
        opened = proof.open_loop_rate
        without = "nothing is provable" if opened is None else f"{opened:.4g}"
        yield f"guarantee: proved; the error falls at rate {proof.rate:.4g} (with K = 0: {without})"
    elif trials is not None:
        counted = f"the error fell in {trials.passed} of {trials.count} held-out trials"
        if tracking.misfit:
            counted = "these states are not the plant's"
        elif trials.passed < trials.count:
            counted += "; the outputs may not reveal the whole state"
        yield f"guarantee: {tracking.guarantee}; {counted}"
        yield f"no proof: {tracking.reason}"
    if tracking.bound is not None:
        known = tracking.bound[~np.isnan(tracking.bound)]
        end = f"; it stopped at {tracking.bound_stopped}" if tracking.bound_stopped else ""
        size = (
            f"{known[-1]:.3g} on its last row, if earlier inputs were in range too"
            if len(known)
            else "none"
        )
        yield f"bound: {size}{end}"


def _cautions(tracking: Tracking, logs: Sequence[Log]) -> Iterator[str]:
    if not tracking.in_range.all():
        rows = np.flatnonzero(~tracking.in_range)
        yield f"out of range: {len(rows):,} rows, from row {rows[0]}; no guarantee covers them"
    if all(np.isnan(log.outputs).all() for log in logs):
        yield "no output was measured, so these states are the open loop's"


def _compared(comparison: Comparison, *, proved: bool) -> Iterator[str]:
    errors, ratios = comparison.state_error, comparison.forecast_ratio
    listed = ", ".join(f"{LABELS[name]} {error:.3g}" for name, error in errors.items())
    yield f"state error over the first {STARTUP} rows of simulated copies: {listed}"
    if ratios:
        listed = ", ".join(f"{LABELS[k]} {v[0]:.2f} and {v[-1]:.2f}" for k, v in ratios.items())
        horizon = len(ratios["gain"])
        yield f"held-out forecast error over the open loop's, 1 and {horizon} rows ahead: {listed}"
    behind = errors["gain"] > 3 * errors["ekf"] or (
        ratios and ratios["gain"][0] > 1.5 * ratios["ekf"][0]
    )
    if proved and behind:
        yield "the proved gain is well behind the EKF here; prove=false designs one from the data"
