"""Matplotlib figures without pyplot's global state or a display."""

from typing import Any

from matplotlib.figure import Figure


def new_figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (8, 4.5), **layout: Any
) -> tuple[Figure, Any]:
    """A figure and its `(rows, columns)` array of axes; `layout` goes to `Figure.subplots`."""
    figure = Figure(figsize=size, dpi=110, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **layout)
    for panel in axes.flat:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def literal(text: str) -> str:
    """A user's text, which Matplotlib must not read as mathematics, nor hide in a legend."""
    return "\N{ZERO WIDTH SPACE}" * text.startswith("_") + text.replace("$", r"\$")
