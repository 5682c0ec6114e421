"""From fitted tables to a minimal `Machine` that holds only what the rows showed."""

import numpy as np

from rnnfsm.learning.fit import Fit, Tables
from rnnfsm.machine.algebra import minimise, renumber, restrict
from rnnfsm.machine.mealy import THIN, UNDEFINED, Machine, numbered


def export(fit: Fit) -> Machine:
    """The machine, with the number of times that each transition was taken.

    States seen only during start-up are left out. A transition that always ends an episode has
    no known target, and leads to a state without transitions.
    """
    rows, tables = fit.rows, fit.tables
    size, width = tables.target.shape
    counts = np.bincount(fit.cells, minlength=(size + 1) * width).reshape(size + 1, width)
    target, output = (
        np.pad(table, ((0, 1), (0, 0)), constant_values=UNDEFINED)
        for table in (tables.target, tables.output)
    )
    target[(target == UNDEFINED) & (counts >= THIN)] = size
    defined = (counts > 0) & (target != UNDEFINED) & (output != UNDEFINED)
    targets, outputs = (np.where(defined, t, UNDEFINED).astype(np.int32) for t in (target, output))
    names = numbered(size + 1), rows.input_names, rows.output_names
    machine = Machine(*names, targets, outputs, counts * defined, tables.initial)

    kept = np.union1d(fit.states[rows.settled], targets[targets == size])
    return renumber(minimise(restrict(machine, kept)))


def as_tables(machine: Machine, flip: float) -> Tables:
    """The machine as it will be written, so that the verdict is about nothing else."""
    target, output = machine.next_state.astype(np.int64), machine.output.astype(np.int64)
    return Tables(target, output, machine.initial, flip)
