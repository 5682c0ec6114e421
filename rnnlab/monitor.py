"""How numerical code reports progress without printing or writing anything itself."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


class Monitor:
    """Receives progress and curves. This one ignores them; a `Run` shows and stores them."""

    def progress(self, items: Iterable[Item], label: str) -> Iterator[Item]:
        """Yield `items`, as the steps of the work called `label`."""
        return iter(items)

    def scalar(self, tag: str, value: float, step: int) -> None:
        """Record one point of the curve `tag`."""


SILENT = Monitor()
