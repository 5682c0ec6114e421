"""What `lstm_fit` says: the keys of `result.json`, the lines for the terminal, and a figure."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from estimator.fitting.scores import LEFT_OUT, Scores
from estimator.jobs.guarantee import counted, evidence_keys, proved_line
from estimator.nn.network import Floats
from estimator.options import FitOptions
from rnnlab.figures import literal, new_figure
from rnnlab.logs import Log
from rnnlab.run import Report

if TYPE_CHECKING:
    from estimator.fitting.fit import Fit

COSTLY = 1.5  # a proof that multiplies the validation error by more is worth a remark
POOR = 0.5  # so is a validation error above this share of the output's deviation
SHOWN_ROWS, SHOWN_OUTPUTS = 1000, 4


def report(fit: "Fit", logs: Sequence[Log], options: FitOptions) -> Report:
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
    }
    lines = [
        *_guarantee(fit, logs[0].input_names, asked=options.prove),
        f"network: {fit.network.describe()}, fitted to {fit.fitting_rows:,} rows",
        *_errors(fit, names, proving=options.prove),
        *_cautions(fit, names),
    ]
    return Report(result, lines)


def _guarantee(fit: "Fit", names: Sequence[str], *, asked: bool) -> Iterator[str]:
    if proof := fit.observer.certificate:
        yield proved_line(proof)
        pairs = zip(names, fit.input_range, strict=True)
        yield "input range: " + ", ".join(f"{n} from {a:.4g} to {b:.4g}" for n, (a, b) in pairs)
    elif trials := fit.trials:
        yield f"guarantee: {fit.guarantee}; {counted(trials)}"
        if asked:
            yield f"no proof: {fit.reason}"


def _errors(fit: "Fit", names: Sequence[str], *, proving: bool) -> Iterator[str]:
    def listed(errors: Floats) -> str:
        return ", ".join(f"{name} {error:.3g}" for name, error in zip(names, errors, strict=True))

    test = fit.test
    if np.isnan(test.rmse).all():
        yield f"test RMSE: none, as no test recording is measured past its first {LEFT_OUT} rows"
    else:
        yield f"test RMSE in free simulation of {len(test.measured):,} rows: {listed(test.rmse)}"
        yield f"  after the observer has read the first {LEFT_OUT}: {listed(test.primed_rmse)}"
    if forecasts := test.forecast_rmse:
        gain, open_loop = (listed(forecasts[name][0]) for name in ("gain", "open_loop"))
        yield f"  one row ahead with the observer: {gain}; without it: {open_loop}"
    yield f"validation RMSE: {listed(fit.validation_rmse)}"
    if proving:
        advice = "; prove=false fits closer" if fit.proof_cost > COSTLY else ""
        yield (
            f"cost of the proof: {fit.proof_cost:.2f} times the free fit's validation RMSE "
            f"({listed(fit.free_validation_rmse)}){advice}"
        )


def _cautions(fit: "Fit", names: Sequence[str]) -> Iterator[str]:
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


def simulation_figure(test: Scores, names: Sequence[str]) -> Figure:
    """Measured against simulated output on the first test rows, each with its error below."""
    shown, rows = names[:SHOWN_OUTPUTS], slice(SHOWN_ROWS)
    size, heights = (9, 3.2 * len(shown) + 0.5), [2.5, 1] * len(shown)
    figure, grid = new_figure(2 * len(shown), size=size, sharex=True, height_ratios=heights)
    for k, (name, (top, bottom)) in enumerate(zip(shown, grid.reshape(-1, 2), strict=True)):
        measured, simulated = test.measured[rows, k], test.simulated[rows, k]
        top.plot(measured, ".", color="0.45", markersize=3, label="measured")
        top.plot(simulated, linewidth=1.2, label="simulated from the zero state")
        top.set_ylabel(literal(name))
        scored = np.arange(len(measured))[LEFT_OUT:]
        bottom.plot(scored, (measured - simulated)[scored], ".", color="C3", markersize=2)
        bottom.axhline(0, color="0.7", linewidth=0.8)
        bottom.set_ylabel("error")
        top.axvspan(0, LEFT_OUT, color="0.93", zorder=0, label="not scored")
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    grid[-1, 0].set_xlabel("test row")
    return figure
