"""Check the arrays that a caller hands in: a log, a range of inputs, a bound on the noise."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from estimator.nn.network import Floats, Network, Record
from rnnlab.errors import InputError


def as_log(inputs: ArrayLike, outputs: ArrayLike | None, network: Network | None = None) -> Record:
    """Two (rows, columns) arrays, as wide as `network` needs if one is given.

    NaN is a missing value. With a network, `outputs` may be None: nothing was measured.
    """
    u = _as_columns(inputs, "input", network.inputs if network else None)
    if outputs is None:
        outputs = np.full((len(u), network.outputs if network else 0), np.nan)
    y = _as_columns(outputs, "output", network.outputs if network else None)
    if len(y) != len(u):
        raise InputError(f"there are {len(u)} rows of inputs but {len(y)} of outputs")
    for name, wrong in (("an input", np.isinf(u)), ("an output", np.isinf(y))):
        if wrong.any():
            raise InputError(f"{name} on row {wrong.any(axis=1).argmax()} is not a finite number")
    return u, y


def as_records(
    inputs: ArrayLike,
    outputs: ArrayLike | None,
    starts: Sequence[int],
    network: Network | None = None,
) -> list[Record]:
    """`as_log`, cut into the recordings that begin on the rows `starts`."""
    u, y = as_log(inputs, outputs, network)
    if not len(u):
        raise InputError("the log has no rows")
    if list(starts[:1]) != [0] or (np.diff([*starts, len(u)]) <= 0).any():
        raise InputError(f"starts must rise from 0 and stay below the {len(u)} rows of the log")
    return list(zip(np.split(u, starts[1:]), np.split(y, starts[1:]), strict=True))


def checked_range(inputs: int, input_range: ArrayLike) -> Floats:
    """One pair, or a pair for each input, as (inputs, 2)."""
    ends = np.asarray(input_range, float)
    if ends.size not in (2, 2 * inputs) or (ends.ndim > 1 and ends.shape[-1] != 2):
        raise InputError(
            f"input_range needs a pair such as -1,1, or one for each of {inputs} inputs"
        )
    pairs = np.broadcast_to(ends.reshape(-1, 2), (inputs, 2))
    if not (np.isfinite(pairs).all() and (pairs[:, 0] <= pairs[:, 1]).all()):
        raise InputError("input_range needs finite pairs, the lower end first")
    return pairs


def as_floats(values: ArrayLike, name: str) -> Floats:
    """Real numbers in float64. What a masked array hides is NaN, as a missing value is."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        return np.ma.asarray(values, float).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be real numbers: {error}") from None


def _as_columns(values: ArrayLike, name: str, columns: int | None) -> Floats:
    """A writable float64 array in C order, which is what the kernel is compiled for."""
    array = np.require(as_floats(values, f"the {name}s"), requirements=["C", "W", "E"])
    if array.ndim == 1 and columns in (1, None):
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] != (columns or max(array.shape[1], 1)):
        wanted = f"(rows, {columns or 'columns'})"
        raise InputError(f"the {name}s must have shape {wanted}, not {array.shape}")
    return array
