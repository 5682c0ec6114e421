"""The rows that a fit may use, and those that only score it."""

from collections.abc import Sequence

import numpy as np

from estimator.nn.network import Record
from rnnlab.errors import InputError

MOST_INPUTS, MOST_OUTPUTS, MOST_ROWS = 32, 12, 2_000_000
FEWEST_MEASURED, FEWEST_IN_ONE = 40, 20  # of each output: in all, and in one recording
TEST_SHARE, FEWEST_TEST_ROWS = 0.2, 75


def hold_out(records: Sequence[Record]) -> tuple[list[Record], list[Record]]:
    """The recordings up to the last fifth of all their rows, and from there on."""
    rows = sum(len(u) for u, _ in records)
    left = rows - min(max(round(TEST_SHARE * rows), FEWEST_TEST_ROWS), rows // 2)
    fitting, test = [], []
    for u, y in records:
        if left > 0:
            fitting.append((u[:left], y[:left]))
        if left < len(u):
            test.append((u[max(left, 0) :], y[max(left, 0) :]))
        left -= len(u)
    return fitting, test


def check_fitting(records: Sequence[Record]) -> None:
    """Refuse rows that are past a limit, or from which nothing can be learned."""
    inputs, outputs = (np.vstack(side) for side in zip(*records, strict=True))
    for name, count, most, remedy in (
        ("inputs", inputs.shape[1], MOST_INPUTS, "choose fewer with inputs="),
        ("outputs", outputs.shape[1], MOST_OUTPUTS, "choose fewer with outputs="),
        ("rows", len(inputs), MOST_ROWS, "take a part with rows="),
    ):
        if count > most:
            raise InputError(f"a fit takes up to {most:,} {name}, not {count:,}; {remedy}")
    measured = (~np.isnan(outputs)).sum(axis=0)
    if measured.min() < FEWEST_MEASURED:
        raise InputError(
            f"output {measured.argmin()} is measured on {measured.min()} of the fitting rows, "
            f"and a fit needs {FEWEST_MEASURED} or more; record for longer"
        )
    longest = np.max([np.isfinite(y).sum(axis=0) for _, y in records], axis=0)
    if longest.min() < FEWEST_IN_ONE:
        raise InputError(
            f"no recording measures output {longest.argmin()} on {FEWEST_IN_ONE} rows or more"
        )
    for name, values in (("input", inputs), ("output", outputs)):
        if (np.nanmax(values, axis=0) == np.nanmin(values, axis=0)).all():
            raise InputError(f"no {name} changes on the fitting rows, so there is nothing to learn")


def check_test(fitting: Sequence[Record], test: Sequence[Record]) -> None:
    for name, fitted, tested in zip(("input", "output"), fitting[0], test[0], strict=True):
        if fitted.shape[1] != tested.shape[1]:
            raise InputError(
                f"the fit has {fitted.shape[1]} {name}(s), but the test rows have {tested.shape[1]}"
            )
