"""What `lstm_fit` says: the keys of `result.json`, and the lines for the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from estimator.fitting.fit import Fit
from estimator.fitting.responses import STEADY
from estimator.fitting.scores import LEFT_OUT, TIE
from estimator.jobs.guarantee import counted, evidence_keys, proved_line
from estimator.nn.network import Floats
from estimator.options import FitOptions
from rnnlab.logs import Log
from rnnlab.run import Report

COSTLY = 1.5  # a proof that multiplies the validation error by more is worth a remark
POOR = 0.5  # so is a validation error above this share of the output's deviation


def report(fit: Fit, logs: Sequence[Log], tests: Sequence[Log], options: FitOptions) -> Report:
    files = {log.source: log for log in (*tests, *logs)}.values()
    proof, test, names = fit.observer.certificate, fit.test, logs[0].output_names
    result = {
        "guarantee": fit.guarantee,
        "reason": fit.reason,
        **evidence_keys(proof, fit.trials),
        "units": fit.network.cells,
        "recordings": [log.source for log in logs],
        "inputs": logs[0].input_names,
        "outputs": names,
        "input_range": fit.input_range,
        "fitting_rows": fit.fitting_rows,
        "test_rows": len(test.measured),
        "test_rows_out_of_range": test.rows_out_of_range,
        "test_rmse": test.rmse,
        "primed_test_rmse": test.primed_rmse,
        "free_test_rmse": fit.free_test_rmse,
        "validation_rmse": fit.validation_rmse,
        "free_validation_rmse": fit.free_validation_rmse,
        "proof_cost": fit.proof_cost if options.prove else None,
        "forecast_rmse": test.forecast_rmse or None,
        "baselines": test.baselines or None,
        "beats_baselines": test.beats_baselines,
        "arx_order": fit.arx_order,
        "dead_time": fit.network.delays or (0,) * fit.network.inputs,
        "steady_state_gain": fit.responses.gains,
        "at_rest": fit.responses.at_rest,
        "missing": dict(sum((Counter(log.missing) for log in files), Counter())),
    }
    lines = [
        *_guarantee(fit, logs[0].input_names, asked=options.prove),
        f"network: {fit.network.describe()}, fitted to {fit.fitting_rows:,} rows",
        *dict.fromkeys(note for log in (*logs, *tests) for note in log.notes),
        *_errors(fit, names, proving=options.prove),
        *_forecasts(fit, names),
        *_responses(fit, logs[0].input_names, names),
        *_cautions(fit, names),
    ]
    return Report(result, lines)


def _guarantee(fit: Fit, names: Sequence[str], *, asked: bool) -> Iterator[str]:
    if proof := fit.observer.certificate:
        yield proved_line(proof)
        pairs = zip(names, fit.input_range, strict=True)
        yield "input range: " + ", ".join(f"{n} from {a:.4g} to {b:.4g}" for n, (a, b) in pairs)
    elif trials := fit.trials:
        yield f"guarantee: {fit.guarantee}; {counted(trials)}"
        if asked:
            yield f"no proof: {fit.reason}"


def _errors(fit: Fit, names: Sequence[str], *, proving: bool) -> Iterator[str]:
    def listed(errors: Floats) -> str:
        return ", ".join(f"{name} {error:.3g}" for name, error in zip(names, errors, strict=True))

    test = fit.test
    if np.isnan(test.rmse).all():
        yield f"test RMSE: none, as no test recording is measured past its first {LEFT_OUT} rows"
    else:
        yield f"test RMSE in free simulation of {len(test.measured):,} rows: {listed(test.rmse)}"
        yield f"  after the observer has read the first {LEFT_OUT}: {listed(test.primed_rmse)}"
    yield f"validation RMSE: {listed(fit.validation_rmse)}"
    if proving:
        advice = "; prove=false fits closer" if fit.proof_cost > COSTLY else ""
        yield (
            f"cost of the proof: {fit.proof_cost:.2f} times the free fit's validation RMSE "
            f"({listed(fit.free_validation_rmse)}){advice}"
        )


def _forecasts(fit: Fit, names: Sequence[str]) -> Iterator[str]:
    test = fit.test
    if not test.baselines:
        return
    rivals = {
        "observer": test.forecast_rmse["gain"],
        f"ARX of order {fit.arx_order}": test.baselines["arx"],
        "persistence": test.baselines["persistence"],
    }
    yield f"test RMSE 1 and {len(rivals['observer'])} rows ahead:"
    for k, name in enumerate(names):
        pairs = (f"{label} {each[0, k]:.3g}, {each[-1, k]:.3g}" for label, each in rivals.items())
        yield f"  {name}: {'; '.join(pairs)}"
    shares = dict(zip(names, test.over_baselines, strict=True))
    for words, chosen in (
        ("beats both baselines", lambda share: share < 1 - TIE),
        (
            "does not beat the better baseline, but is level with it",
            lambda share: abs(share - 1) <= TIE,
        ),
        ("is BEHIND a baseline", lambda share: share > 1 + TIE),
    ):
        if found := [f"{name} ({share:.2f})" for name, share in shares.items() if chosen(share)]:
            yield f"  the observer {words} on {', '.join(found)}"
    if fit.linear:
        yield "  validation found nothing better than ARX, so the network is that linear model"


def _responses(fit: Fit, inputs: Sequence[str], outputs: Sequence[str]) -> Iterator[str]:
    if delays := [f"{name} {rows}" for name, rows in zip(inputs, fit.network.delays, strict=False)]:
        yield f"dead time in rows: {', '.join(delays)}"
    for output, gains in zip(outputs, fit.responses.gains, strict=True):
        pairs = zip(inputs, gains, strict=True)
        listed = (f"{name} {'none' if np.isnan(gain) else f'{gain:.3g}'}" for name, gain in pairs)
        yield f"steady-state gain of {output}, from {', '.join(listed)}"
    found = fit.responses.at_rest
    yield f"{'' if found == STEADY else 'warning: '}the network under constant inputs: {found}"


def _cautions(fit: Fit, names: Sequence[str]) -> Iterator[str]:
    if (fit.test.rmse > 2 * fit.test.primed_rmse).any():
        yield f"the test RMSE is mostly the unknown start, which outlasts the first {LEFT_OUT} rows"
    if count := fit.test.rows_out_of_range:
        yield (
            f"out of range: the inputs of {count:,} test rows; no guarantee covers them "
            "(input_range= widens the range)"
        )
    for name, share in zip(names, fit.unexplained, strict=True):
        if share > POOR:
            yield (
                f"warning: the network explains little of {name}: its validation error is "
                f"{share:.0%} of that output's deviation. An input may be missing, or the log short"
            )
