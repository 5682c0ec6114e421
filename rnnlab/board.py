"""A TensorBoard event file, written without importing torch."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter


class Board:
    """Appends events as they happen, so that TensorBoard follows a run live."""

    def __init__(self, path: Path) -> None:
        self._name = str(path.parent)
        self._records = RecordWriter(path.open("wb"))
        self._write(file_version="brain.Event:2")

    def scalar(self, tag: str, value: float, step: int) -> None:
        entry = Summary.Value(tag=tag, simple_value=float(value))
        self._write(step=int(step), summary=Summary(value=[entry]))

    def image(self, tag: str, png: bytes) -> None:
        entry = Summary.Value(tag=tag, image=Summary.Image(encoded_image_string=png))
        self._write(summary=Summary(value=[entry]))

    def compare(self, settings: Mapping[str, Any], result: Mapping[str, Any]) -> None:
        """Make this run a row of the HParams page: settings and labels, then the numbers."""
        labels = {key: result[key] for key in ("verdict", "guarantee") if key in result}
        self._write(summary=hparams_pb(dict(_leaves({**settings, **labels})), trial_id=self._name))
        for key, value in result.items():
            values = dict(enumerate(value)) if isinstance(value, list) else {"": value}
            for index, number in values.items():
                if isinstance(number, int | float) and len(values) <= 8:
                    self.scalar(f"result/{key}/{index}".rstrip("/"), number, 0)

    def close(self) -> None:
        self._records.close()

    def _write(self, **fields: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._records.flush()


def _leaves(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting that has a value, under a name such as `model.units`."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value if isinstance(value, int | float) else str(value)
