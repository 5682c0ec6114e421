"""Cut a capture into episodes: by a select line, by a column, or where it holds nothing."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rnnlab.reading.sampling import changes, levels
from rnnlab.reading.table import Column


def stretches(
    columns: Mapping[str, Sequence[Column]],
    clock: NDArray[np.int8] | None,
    is_dump: bool,
    *,
    active_low: bool,
) -> NDArray[np.int32]:
    """Each row's episode, or −1 between episodes.

    An unknown clock may hide cycles, and a dump is all unknown while dumping is off: both end one.
    """
    active = np.ones(len(columns["outputs"][0]), bool) if clock is None else clock >= 0
    if is_dump and clock is None:
        every = [column.cells.is_not_null() for group in columns.values() for column in group]
        active = np.logical_or.reduce(every)
    if "select" in columns:
        active &= levels(columns["select"][0]) == (0 if active_low else 1)
    cuts = np.diff(active, prepend=False)
    if "episode" in columns:
        cuts |= changes(_filled(columns["episode"][0]))
    return np.where(active, np.cumsum(cuts, dtype=np.int32), np.int32(-1))


def group_rows(keys: Sequence[Column]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The order that brings rows with equal `keys` together, and the episode of each row then.

    Episodes stand in the order in which they began, and each keeps the order of its rows.
    """
    for key in keys:
        if key.cells.has_nulls():
            raise key.fault(key.cells.is_null().arg_true()[0], "by= needs a value on every row")
    frame = pl.DataFrame({str(i): key.cells for i, key in enumerate(keys)})
    began = frame.with_row_index().select(pl.col("index").min().over(frame.columns))
    first = began.to_series().to_numpy().astype(np.int64)
    order = np.argsort(first, kind="stable")
    return order, first[order]


def refuse_interleaved(episode: Column) -> None:
    """A value that comes back may name a new episode, or one that another interrupted."""
    episode = _filled(episode)
    starts = episode.take(np.append(0, np.flatnonzero(changes(episode))))
    starts.refuse(
        ~starts.cells.is_first_distinct(),
        f"comes back after other rows: write {shlex.quote('by=' + episode.name)} in place of"
        " episode= if episodes are interleaved, or add by=none if each run of rows is one",
    )


def _filled(episode: Column) -> Column:
    """A sheet may name each episode on its first row only."""
    return replace(episode, cells=episode.cells.forward_fill())
