"""From fitted tables to a minimal `Machine` that holds only what the rows showed."""

from dataclasses import replace

import numpy as np

from rnnfsm.inference.fit import Fit, Tables
from rnnfsm.inference.noise import Noise
from rnnfsm.inference.rows import Integers, Rows, sums
from rnnfsm.machine.algebra import minimise, renumber, restrict
from rnnfsm.machine.mealy import THIN, UNDEFINED, Machine, numbered

AGREEMENT = 0.95  # share of the transitions in reset that must lead to one state


def export(fit: Fit) -> Machine:
    """The machine, with the number of times that each transition was taken.

    States seen only during start-up are left out. A transition that always ends an episode has
    no known target, and leads to a state without transitions. The first state is the
    one to which the Verilog resets.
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
    if tables.initial is None:
        machine = replace(machine, initial=_reset_state(fit, kept))
    machine = renumber(minimise(restrict(machine, kept)))
    return machine if tables.initial is not None else replace(machine, initial=None)


def export_counted(machine: Machine, rows: Rows, states: Integers) -> Machine:
    """A machine with counts, on the `states` that recur, and any in which episodes often end."""
    arcs = machine.arcs
    usual = sums(arcs[:, 2], arcs[:, 4]) > max(1, np.count_nonzero(rows.begins) / 2)
    kept = np.union1d(states[rows.settled], arcs[(arcs[:, 4] >= THIN) | usual[arcs[:, 2]], 2])
    first = int(states[rows.settled][0]) if machine.initial is None else machine.initial
    found = renumber(minimise(restrict(replace(machine, initial=first), np.union1d(kept, first))))
    return found if machine.initial is not None else replace(found, initial=None)


def _reset_state(fit: Fit, kept: Integers) -> int:
    """Where a reset line leads, or else the first of the `kept` states in the recording.

    A reset is a level of one input bit, or one input symbol, that leads to one state from
    everywhere. Of several, one that the recording begins with is preferred, and then the rarest.
    """
    rows, target = fit.rows, fit.tables.target
    counts = np.bincount(fit.cells[rows.linked], minlength=target.size).reshape(target.shape)
    found = []
    for active in [*rows.bits.T, *~rows.bits.T] or np.eye(rows.width, dtype=bool):
        taken = np.minimum(counts[:, active], THIN) * np.isin(target[:, active], kept)
        arrivals = sums(np.maximum(target[:, active], 0).ravel(), taken.ravel())
        widely = np.count_nonzero(taken.any(axis=1)) > max(1, len(kept) // 4)
        opens = active[rows.inputs[0]]
        if arrivals.max(initial=0) > AGREEMENT * taken.sum() and (widely or opens):
            found.append((not opens, taken.sum(), int(arrivals.argmax())))
    return min(found)[2] if found else int(fit.states[np.isin(fit.states, kept).argmax()])


def as_tables(machine: Machine, noise: Noise) -> Tables:
    """The machine as it will be written, so that the verdict is about nothing else."""
    target, output = machine.next_state.astype(np.int64), machine.output.astype(np.int64)
    return Tables(target, output, machine.initial, noise)
