"""`python estimate.py`: the paper's experiment, and its Figures 1 and 2."""

import numpy as np
from matplotlib.figure import Figure

from estimator.observers.storage import observer_files
from estimator.options import PaperOptions
from estimator.paper import PaperRun, default_solver, run_paper
from rnnlab.figures import new_figure
from rnnlab.options import parse_numbers
from rnnlab.run import Report, Run

LEAST_SHOWN = 1e-8  # the logarithmic axis ends here
CELLS_SHOWN = 6


def run(options: PaperOptions, run: Run) -> Report:
    cells = parse_numbers(options.cells, "cells").ravel().tolist()
    solver = (options.solver or default_solver(options.units)).lower()
    result = run_paper(
        units=options.units,
        cells=cells,
        solver=solver,
        steps=options.steps,
        noise_bound=options.noise_bound,
        seed=options.seed,
        monitor=run,
    )
    for name, data in observer_files(result.observer).items():
        run.write_bytes(name, data)
    outputs = ["y"] if len(cells) == 1 else [f"y{cell:.0f}" for cell in cells]
    _write_tables(result, outputs, run)
    run.figure("trajectories", trajectory_figure(result))
    run.figure("errors", error_figure(result))
    curves = {name: getattr(result, name) for name in ("error", "open_loop_error", "bound")}
    for name, curve in curves.items():
        for step, value in enumerate(curve):
            run.scalar(f"cell_error/{name}", value, step)

    certificate = result.observer.certificate
    content = {
        "guarantee": "proved" if certificate else "none",
        **{name: getattr(certificate, name, None) for name in ("rate", "open_loop_rate", "gain")},
        **{f"final_{name}": curve[-1] for name, curve in curves.items()},
        "solver": solver,
        "inputs": ["u"],
        "outputs": outputs,
    }
    return Report(content, _summary(result, solver))


def _summary(result: PaperRun, solver: str) -> list[str]:
    certificate, error = result.observer.certificate, f"Error of c after {len(result.inputs)} rows"
    if certificate is None:
        return [
            f"guarantee: none. No gain was proved: {result.obstacle}.",
            f"{error}, with K = 0: {result.error[-1]:.2g}.",
        ]
    rows = [" ".join(f"{value:.3f}" for value in row) for row in certificate.gain]
    gain = f"K = ({', '.join(rows)})" if len(rows) <= CELLS_SHOWN else "K (in result.json)"
    source = (
        "cvxpy and SCS, and checked without them" if solver == "scs" else "descent, and checked"
    )
    return [
        f"guarantee: proved. For inputs in ±1 the error falls at rate {certificate.rate:.3f}.",
        f"{gain}, from {source}.",
        f"{error}: {result.error[-1]:.2g} (bound {result.bound[-1]:.2g}); "
        f"with K = 0, {result.open_loop_error[-1]:.2g}.",
    ]


def _write_tables(result: PaperRun, outputs: list[str], run: Run) -> None:
    def columns(prefix: str, values: np.ndarray) -> dict[str, np.ndarray]:
        return {f"{prefix}{k}": column for k, column in enumerate(values.T)}

    measured = dict(zip(outputs, result.outputs.T, strict=True))
    run.write_table(
        "plant.csv", {"u": result.inputs, **measured, **columns("c", result.true_cells)}
    )
    states = columns("c", result.cells) | columns("h", result.hidden)
    states |= {f"pred_{y}": column for y, column in zip(outputs, result.predictions.T, strict=True)}
    run.write_table(
        "states.csv", states | {"in_range": abs(result.inputs) <= 1, "bound": result.bound}
    )


def trajectory_figure(result: PaperRun) -> Figure:
    """The paper's Figure 1: each cell of the plant and of its observer, with the open loop."""
    shown = min(result.cells.shape[1], CELLS_SHOWN)
    measured = result.observer.network.head.argmax(axis=1)
    figure, axes = new_figure(shown, size=(8, 1.5 + 1.5 * shown), sharex=True)
    for k, panel in enumerate(axes[:, 0]):
        panel.plot(result.true_cells[:, k], color="black", label="LSTM")
        panel.plot(result.cells[:, k], "--", color="C0", linewidth=2, label="observer")
        panel.plot(result.open_loop_cells[:, k], ":", color="C3", label="open loop (K = 0)")
        panel.set_ylabel(f"$c_{k}$ ({'measured' if k in measured else 'hidden'})")
    panel.set_xlabel("row")
    figure.legend(
        *panel.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.suptitle(f"Cell states of the LSTM and of its observer{_part_shown(result)}")
    return figure


def error_figure(result: PaperRun) -> Figure:
    """The paper's Figure 2: each cell's error; then its norm, the open loop's, and the bound."""
    figure, axes = new_figure(1, 2, size=(10, 4))
    linear, logarithmic = axes[0]
    for k, error in enumerate((result.true_cells - result.cells).T[:CELLS_SHOWN]):
        linear.plot(error, color=f"C{(4, 1, 2, 5, 6, 8)[k]}", label=rf"$c_{k} - \hat c_{k}$")
    linear.set(xlabel="row", ylabel="error", title=f"Error of each cell{_part_shown(result)}")
    logarithmic.semilogy(result.open_loop_error, ":", color="C3", label="open loop (K = 0)")
    if result.observer.certificate:
        logarithmic.semilogy(result.bound, color="grey", label="proved bound, rounding included")
    logarithmic.semilogy(result.error, color="C0", label="observer")
    logarithmic.set(xlabel="row", ylabel=r"$\|c - \hat c\|_2$", title="Error against its bound")
    highest = np.nanmax([result.bound, result.open_loop_error])
    logarithmic.set_ylim(max(result.error.min() / 2, LEAST_SHOWN), 2 * highest)
    for panel in axes[0]:
        panel.legend(edgecolor="white")
    return figure


def _part_shown(result: PaperRun) -> str:
    units = result.cells.shape[1]
    return f" (the first {CELLS_SHOWN} of {units})" if units > CELLS_SHOWN else ""
