"""The calls into Graphviz, which prints its complaints from C and brings no font."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from rnnlab.errors import InputError

FONT = "DejaVu Sans"


def parse(text: str) -> Any:
    """The `pygraphviz.AGraph` of DOT text."""
    import pygraphviz

    with _complaints() as complaints:
        try:
            return pygraphviz.AGraph().from_string(text)
        except pygraphviz.DotError:
            complaints.seek(0)
            cause = complaints.read().decode(errors="replace").rpartition("Error: ")[2]
            raise InputError(f"not DOT: {(cause or 'no graph').splitlines()[0]}") from None


def render(text: str) -> dict[str, bytes]:
    """DOT text laid out once, and drawn as `png` and as `svg`."""
    graph = parse(text)
    with _complaints(), _bundled_fonts():
        graph.layout(prog="dot")
        svg = graph.draw(format="svg")
        graph.graph_attr["dpi"] = 100
        return {"png": graph.draw(format="png"), "svg": svg}


@contextmanager
def _complaints() -> Iterator[IO[bytes]]:
    """A file that takes what is written to standard error meanwhile."""
    with tempfile.TemporaryFile() as file:
        stderr = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield file
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


@contextmanager
def _bundled_fonts() -> Iterator[None]:
    """Point Graphviz at matplotlib's fonts, since a server may have none of its own."""
    spec = find_spec("matplotlib")
    fonts = Path(str(spec and spec.origin)).parent / "mpl-data" / "fonts" / "ttf"
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "fonts.conf")
        places = f"<dir>{escape(str(fonts))}</dir><cachedir>{escape(folder)}</cachedir>"
        config.write_text(f"<fontconfig>{places}</fontconfig>", encoding="utf-8")
        ours = os.environ.setdefault("FONTCONFIG_FILE", str(config)) == str(config)
        try:
            yield
        finally:
            if ours:
                del os.environ["FONTCONFIG_FILE"]
