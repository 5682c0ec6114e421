"""`python estimate.py`: the paper's three neurons, and its Figures 1 and 2."""

import numpy as np
from matplotlib.figure import Figure

from estimator.observers.storage import load, observer_files
from estimator.options import PaperOptions
from estimator.paper import PaperRun, design_paper_observer, run_paper
from rnnlab.figures import new_figure
from rnnlab.run import Report, Run

LEAST_SHOWN = 1e-8  # the logarithmic axis ends here


def run(options: PaperOptions, run: Run) -> Report:
    """Design K and store it, then load it, which checks it, and observe the plant."""
    designed = design_paper_observer(noise_bound=options.noise_bound, monitor=run)
    for name, data in observer_files(designed).items():
        run.write_bytes(name, data)
    observer = load(run.folder)
    certificate = observer.certificate
    if certificate is None:
        raise RuntimeError("the stored observer has lost its certificate")
    result = run_paper(
        observer, steps=options.steps, noise_bound=options.noise_bound, seed=options.seed
    )

    _write_tables(result, run)
    run.figure("trajectories", trajectory_figure(result))
    run.figure("errors", error_figure(result))
    curves = {
        "error": result.error,
        "open_loop_error": result.open_loop_error,
        "bound": result.bound,
    }
    for name, curve in curves.items():
        for step, value in enumerate(curve):
            run.scalar(f"cell_error/{name}", value, step)

    last = {name: curve[-1] for name, curve in curves.items()}
    gain = ", ".join(f"{value:.3f}" for value in certificate.gain[:, 0])
    return Report(
        {
            "guarantee": "proved",
            "rate": certificate.rate,
            "open_loop_rate": certificate.open_loop_rate,
            "gain": certificate.gain,
            **{f"final_{name}": value for name, value in last.items()},
            "inputs": ["u"],
            "outputs": ["y"],
        },
        [
            f"guarantee: proved. For inputs in ±1 the error falls at rate {certificate.rate:.3f}.",
            f"K = ({gain}), from cvxpy and SCS, and checked without them.",
            f"Error of c after {options.steps} rows: {last['error']:.2g} "
            f"(bound {last['bound']:.2g}); with K = 0, {last['open_loop_error']:.2g}.",
        ],
    )


def _write_tables(result: PaperRun, run: Run) -> None:
    def columns(prefix: str, values: np.ndarray) -> dict[str, np.ndarray]:
        return {f"{prefix}{k}": column for k, column in enumerate(values.T)}

    plant = {"u": result.inputs, "y": result.outputs, **columns("c", result.true_cells)}
    run.write_table("plant.csv", plant)
    states = columns("c", result.cells) | columns("h", result.hidden)
    in_range = abs(result.inputs) <= 1
    extra = {"pred_y": result.cells[:, 0], "in_range": in_range, "bound": result.bound}
    run.write_table("states.csv", states | extra)


def trajectory_figure(result: PaperRun) -> Figure:
    """The paper's Figure 1: each cell of the plant and of its observer, with the open loop."""
    figure, axes = new_figure(3, size=(8, 6), sharex=True)
    for k, panel in enumerate(axes[:, 0]):
        panel.plot(result.true_cells[:, k], color="black", label="LSTM")
        panel.plot(result.cells[:, k], "--", color="C0", linewidth=2, label="observer")
        panel.plot(result.open_loop_cells[:, k], ":", color="C3", label="open loop (K = 0)")
        panel.set_ylabel(f"$c_{k}$ ({'hidden' if k else 'measured'})")
    panel.set_xlabel("row")
    figure.legend(
        *panel.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.suptitle("Cell states of the LSTM and of its observer")
    return figure


def error_figure(result: PaperRun) -> Figure:
    """The paper's Figure 2: each cell's error; then its norm, the open loop's, and the bound."""
    figure, axes = new_figure(1, 2, size=(10, 4))
    linear, logarithmic = axes[0]
    for k, error in enumerate((result.true_cells - result.cells).T):
        linear.plot(error, color=f"C{(4, 1, 2)[k]}", label=rf"$c_{k} - \hat c_{k}$")
    linear.set(xlabel="row", ylabel="error", title="Error of each cell")
    logarithmic.semilogy(result.open_loop_error, ":", color="C3", label="open loop (K = 0)")
    logarithmic.semilogy(result.bound, color="grey", label="proved bound, rounding included")
    logarithmic.semilogy(result.error, color="C0", label="observer")
    logarithmic.set(xlabel="row", ylabel=r"$\|c - \hat c\|_2$", title="Error against its bound")
    logarithmic.set_ylim(max(result.error.min() / 2, LEAST_SHOWN), 2 * max(result.bound.max(), 3))
    for panel in axes[0]:
        panel.legend(frameon=False)
    return figure
