"""Where the misses fall, and how well each transition is known."""

import numpy as np
from matplotlib.figure import Figure

from rnnfsm.learning.learner import Learning
from rnnfsm.machine.mealy import THIN
from rnnlab.figures import new_figure

BLOCKS = 50


def plot_evidence(result: Learning) -> Figure:
    """Under independent noise the misses stay in the band; the right panel shows the coverage."""
    figure, ((timeline, coverage),) = new_figure(1, 2, size=(10, 3.6))
    figure.suptitle(f"{result.verdict}: {len(result.as_learned.states)} states")
    rows = len(result.mismatch)
    edges = np.linspace(0, rows, min(BLOCKS, rows) + 1).astype(int)
    missed, scored = (
        np.add.reduceat(mask, edges[:-1], dtype=int)
        for mask in (result.mismatch == 1, result.mismatch >= 0)
    )
    scored = np.maximum(scored, 1)
    spread = 3 * np.sqrt(result.flip * (1 - result.flip) / scored)
    low, high = 100 * np.maximum(result.flip - spread, 0), 100 * np.minimum(result.flip + spread, 1)
    timeline.stairs(high, edges, baseline=low, fill=True, color="0.88", label="noise, ±3σ")
    timeline.stairs(100 * missed / scored, edges, baseline=None, label="misses")
    timeline.set(xlabel="row", ylabel="outputs missed (%)", ylim=(0, None))
    timeline.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))

    seen = result.uses > 0
    counts, doubt = (
        result.uses[seen],
        (result.doubt.ravel() if result.doubt.size else 0 * seen)[seen],
    )
    order = np.argsort(-counts, kind="stable")
    for mask, colour, label in (
        (doubt[order] <= 0.01, "C0", "settled"),
        (doubt[order] > 0.01, "C3", "in doubt"),
    ):
        coverage.plot(np.flatnonzero(mask) + 1, counts[order][mask], ".", color=colour, label=label)
    coverage.axhline(THIN, color="0.5", linestyle="--", linewidth=1, label="thin below")
    unseen = np.count_nonzero(~seen)
    coverage.set(xlabel=f"transitions, commonest first ({unseen:,} never seen)")
    coverage.set(ylabel="times taken", yscale="log")
    coverage.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure
