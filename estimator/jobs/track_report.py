"""What `lstm_track` says: the keys of `result.json`, and the lines for the terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from estimator.gains.assessment import Comparison
from estimator.gains.design import readout_of
from estimator.gains.plots import LABELS
from estimator.gains.tracker import Tracking
from estimator.gains.trials import STARTUP, state_error
from estimator.jobs.guarantee import counted, evidence_keys, proved_line
from estimator.nn.network import Floats
from estimator.observers.gains import Schedule, basis
from estimator.observers.watch import NEVER
from rnnlab.logs import Log
from rnnlab.run import Report

SHOWN_ALARMS = 5
OTHER_SYSTEM = 0.05  # a stream that is so far from its windows
LOOSE_FIT = 0.4  # a free run that misses by this share of the output's spread is worth a line


def report(tracking: Tracking, logs: Sequence[Log], truth: Floats | None) -> Report:
    """`truth` holds a simulated copy's states."""
    network, proof, trials = (
        tracking.observer.network,
        tracking.observer.certificate,
        tracking.trials,
    )
    errors = None if truth is None else state_error(network, truth, tracking.states)
    rows = sum(int((log.rows >= 0).sum()) for log in logs)
    alarms = _alarms(tracking, logs)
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
        "rows": rows,
        "rows_out_of_range": int((~tracking.in_range).sum()),
        "input_range": tracking.input_range,
        "disturbance": network.disturbance is not None,
        "alarms": alarms,
        "missing": {k: sum(x.missing.get(k, 0) for x in logs) for log in logs for k in log.missing},
        "window_error": {str(k): v for k, v in tracking.window_errors.items()} or None,
        "bound_stopped": tracking.bound_stopped,
        "noise": tracking.comparison.noise,
        "state_error": tracking.comparison.state_error,
        "forecast_rmse": tracking.comparison.forecast or None,
        "final_error": None if errors is None else errors[-1],
    }
    origin = ", as stored" if tracking.kept else ""
    offsets = " with a disturbance state" * bool(network.disturbance)
    lines = [
        *([f"warning: {tracking.fit.problem}"] if tracking.fit.problem else []),
        *_guarantee(tracking),
        f"network: {network.describe()}; observer: {result['observer']}{offsets}{origin}; "
        f"{rows:,} rows",
        *(note for log in logs for note in log.notes),
        *_alarm_lines(tracking, alarms),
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
    if bounds := tracking.bounds:
        known = bounds.values[~np.isnan(bounds.values)]
        end = f"; it stopped at {bounds.stopped}" if bounds.stopped else ""
        yield f"bound: {f'{known[-1]:.3g} on its last row' if len(known) else 'none'}{end}"
        if bounds.run_in:
            yield (
                f"it is loose on {bounds.run_in:,} rows, as the inputs before the log are unknown; "
                "input_range= would limit them"
            )
        notable = bounds.input_error > 1e-3 * np.ptp(tracking.input_range, axis=1)
        if notable.any():
            yield (
                f"it allows for inputs that are off by up to {bounds.input_error.max():.2g}; "
                "if they are exact, give input_error=0"
            )


def times_of(logs: Sequence[Log]) -> Any:
    """The time of each row, if all logs have one of one kind."""
    times = [log.times for log in logs if log.times is not None]
    alike = len(times) == len(logs) and len({part.dtype.kind for part in times}) == 1
    return np.concatenate(times) if alike else None


def _alarms(tracking: Tracking, logs: Sequence[Log]) -> list[dict[str, Any]]:
    """Rows are counted as in states.csv."""
    times, rows = times_of(logs), np.cumsum(np.concatenate([log.rows >= 0 for log in logs])) - 1
    if times is not None and times.dtype.kind == "M":
        times = times.astype(object)
    return [
        {
            "row": rows[alarm.row],
            "time": None if times is None else _plain_time(times[alarm.row]),
            "last_row": rows[alarm.last_row],
            "output": logs[0].output_names[alarm.output],
            "kind": alarm.kind,
        }
        for alarm in tracking.alarms
    ]


def _plain_time(time: Any) -> Any:
    return time.isoformat() if hasattr(time, "isoformat") else time


def _alarm_lines(tracking: Tracking, alarms: list[dict[str, Any]]) -> Iterator[str]:
    for alarm in alarms[:SHOWN_ALARMS]:
        when = "" if alarm["time"] is None else f" (time {alarm['time']})"
        yield f"alarm: {alarm['kind']} on {alarm['output']}, from row {alarm['row']:,}{when}"
    if len(alarms) > SHOWN_ALARMS:
        yield f"and {len(alarms) - SHOWN_ALARMS:,} more alarms, in result.json"
    if not alarms and (watch := tracking.observer.watch) and (watch.bias < NEVER).any():
        yield f"alarms: none; they are armed from row {len(watch.startup):,}"


def _cautions(tracking: Tracking, logs: Sequence[Log]) -> Iterator[str]:
    for name, error in zip(logs[0].output_names, tracking.fit.error, strict=True):
        if error > LOOSE_FIT and not tracking.fit.problem:
            yield (
                f"loose fit: without correction the network misses {name} by {error:.0%} of its "
                "spread; check the scaling, lags= and skip="
            )
    if errors := tracking.window_errors:
        listed = ", ".join(f"{share:.1%} ({length} rows)" for length, share in errors.items())
        other = "another system" if min(errors.values()) > OTHER_SYSTEM else "much the same system"
        other = other if len(errors) == 1 else "window= gives the length that it was trained on"
        yield f"made for windows: a stream is off by {listed} of the output's spread; {other}"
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
    if network.disturbance or not isinstance(gain, Schedule):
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
        shares = (
            f"{LABELS[k]} {x[0]:.2f} and {x[-1]:.2f}" for k, x in ratios.items() if k != "open_loop"
        )
        ahead = f"1 and {len(ratios['gain'])} rows ahead"
        yield f"forecast error {ahead}, as a share of the open loop's: {', '.join(shares)}"
    if "ekf" not in errors:
        return
    slower = comparison.startup["gain"].mean() > 2 * comparison.startup["ekf"].mean()
    if proved and (slower or (ratios and ratios["gain"][0] > 1.5 * ratios["ekf"][0])):
        yield "the proved gain is well behind the EKF; prove=false trades the proof for accuracy"
