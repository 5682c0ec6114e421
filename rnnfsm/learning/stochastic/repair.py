"""From labels to a machine with counts, without the arcs that damage to the log accounts for.

A lost row leaves an arc that the device does not have, and that arc explains it perfectly. So an
arc is kept only if it was taken clearly more often than damage to the others would make it seem.
The rates of damage start high, and are estimated in turn with the arcs.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import pdtrc

from rnnfsm.inference.damage import Account, Event, account_for, imitations
from rnnfsm.inference.noise import Noise
from rnnfsm.inference.rows import START, Integers, Rows, renumber, sums
from rnnfsm.learning.stochastic.merging import PURE
from rnnfsm.machine.mealy import Machine, numbered

MUCH = 0.04  # the rate of each kind, at first
SLIP = 1e-5
MARGIN = 1.2  # for the error in an estimated rate
AHEAD, SAMPLE = 4, 50  # rows after an arc, and uses of it, on which its target is chosen
RARE = 1e-3  # the chance that is given to a pair without an arc
CLEAR = 3.0  # nats
FALSE_ARC = 0.05  # the chance of keeping any arc that damage made
PASSES = 5
TRIALS = 5  # of the rarest arcs, which are left out in turn


@dataclass(frozen=True, eq=False)
class Counted:
    """A machine, the noise under which it made the rows, and how."""

    machine: Machine
    noise: Noise
    account: Account

    @property
    def length(self) -> float:
        """Nats to write each arc's pair, target and frequency, and then the rows."""
        machine, counts = self.machine, self.machine.arcs[:, 4]
        choices = len(machine.states) * len(machine.inputs) * len(machine.outputs)
        return self.account.loss + float(np.sum(np.log(choices) + np.log(counts) / 2))


def count_arcs(rows: Rows, labels: Integers) -> Machine:
    """The machine in which each state and pair leads where it most often did.

    Rows labelled −1 are left out. A pair that always ended an episode leads to a last state.
    """
    labels = renumber(np.append(labels, -1) + 1) - 1
    size, (pair_input, pair_output, pairs) = int(labels.max()) + 1, rows.pairs
    at = rows.known[labels[rows.known] >= 0]
    after = np.where(
        np.append(rows.begins, True)[at + 1] | (labels[at + 1] < 0), size, labels[at + 1]
    )
    keys, counts = np.unique(
        (labels[at] * len(pair_input) + pairs[at]) * (size + 1) + after, return_counts=True
    )
    arc, target = np.divmod(keys, size + 1)
    order = np.lexsort((-counts * (target < size), arc))
    first = np.flatnonzero(np.diff(arc, prepend=-1))
    state, pair = np.divmod(arc[first], len(pair_input))
    total = np.add.reduceat(counts, first)
    arcs = np.column_stack(
        [state, pair_input[pair], target[order[first]], pair_output[pair], total]
    )
    starts = labels[:-1][rows.links == START]
    initial = int(np.bincount(starts[starts >= 0], minlength=1).argmax()) if rows.reset else None
    blank = np.empty((0, 0), np.int32)
    names = numbered(size + 1), rows.input_names, rows.output_names
    arcs[:, 2] = _better_targets(rows, labels[:-1], arcs, pair)
    return Machine(*names, blank, blank, initial=initial).with_arcs(arcs)


def _better_targets(rows: Rows, labels: Integers, arcs: Integers, pair: Integers) -> Integers:
    """Each arc's target, or another from which the rows that followed it are clearly likelier."""
    (state, _, target, _, count), pairs = arcs.T, rows.pairs[2]
    shape = int(labels.max()) + 2, int(pairs.max()) + 1
    number, loss = np.full(shape, -1), np.full(shape, -np.log(RARE))
    number[state, pair] = np.arange(len(arcs))
    loss[state, pair] = -np.log(np.maximum(count / sums(state, count)[state], RARE))
    taken = np.where(labels < 0, -1, number[labels, pairs])
    at = np.flatnonzero((taken >= 0) & (np.arange(len(rows)) % (count // SAMPLE + 1)[taken] == 0))
    taken, ends = taken[at], np.append(rows.begins[1:], True)
    states, losses = np.tile(np.arange(shape[0]), (len(at), 1)), np.zeros((len(arcs), shape[0]))
    for _ in range(AHEAD):
        taken, states, at = taken[~ends[at]], states[~ends[at]], at[~ends[at]] + 1
        np.add.at(losses, taken, loss[states, pairs[at, None]])
        following = number[states, pairs[at, None]]
        states = np.where(following < 0, labels[(at[:, None] + 1) % len(rows)], target[following])
    losses[np.arange(len(arcs)), target] -= CLEAR
    return np.where(count < 2 * SAMPLE, losses.argmin(axis=1), target)


def _pairs(rows: Rows, machine: Machine) -> Integers:
    """(arcs,): the position of each arc's input and output among the pairs of `rows`."""
    (_, letter, _, output, _), kinds = machine.arcs.T, len(rows.output_names) + 1
    return np.searchsorted(rows.pairs[0] * kinds + rows.pairs[1], letter * kinds + output)


def undamaged(rows: Rows, labels: Integers) -> Counted:
    """Every pair that left a state has its arc.

    With inputs, a rare output that leads where the usual one does is a miss, and makes no data.
    """
    noise = Noise(RARE if rows.width > 1 else 0.0, len(rows.output_names), SLIP)
    machine = count_arcs(rows, labels)
    state, letter, target, _, count = (arcs := machine.arcs).T
    stray = count < (1 - PURE) * np.asarray(machine.counts)[state, letter]
    if noise.flip:
        machine = machine.with_arcs(arcs[~stray | (target != machine.next_state[state, letter])])
    return Counted(machine, noise, account_for(rows, machine, noise))


def repaired(rows: Rows, labels: Integers, random: np.random.Generator) -> Counted:
    """The arcs of `labels` that damage does not account for, and the rate of each kind of it."""
    whole, kinds = count_arcs(rows, labels), len(rows.output_names)
    state, *_, count = (arcs := whole.arcs).T
    pair = _pairs(rows, whole)
    flip = np.clip(2 * whole.branches[:, 4].sum() / len(rows), MUCH, 0.4)
    noise = Noise(flip, kinds, SLIP, MUCH, MUCH, MUCH)
    for _ in range(PASSES):
        chance = pdtrc(count - 1, MARGIN * imitations(rows, whole, noise)[state, pair])
        machine = whole.with_arcs(arcs[chance <= max(FALSE_ARC / len(arcs), chance.min())])
        noise = estimate_noise(noise, account_for(rows, machine, noise, random))
    best = Counted(machine, noise, account_for(rows, machine, noise))
    # Damage can also pass for an arc that exists, and show only on the next row.
    arcs = machine.arcs
    for arc in arcs[np.argsort(arcs[:, 4], kind="stable")[: min(TRIALS, len(arcs) - 1)]]:
        machine = whole.with_arcs(best.machine.arcs[(best.machine.arcs != arc).any(axis=1)])
        trial = Counted(machine, noise, account_for(rows, machine, noise))
        best = min(best, trial, key=lambda counted: counted.length)
    return best


def estimate_noise(noise: Noise, account: Account) -> Noise:
    """The rates of damage in `account`. None is taken to be impossible."""
    rates = (np.bincount(account.events, minlength=len(Event)) + 0.5) / (len(account.events) + 10)
    _, flip, misread, drop, repeat, _ = np.minimum(rates, 0.2)
    return replace(noise, flip=flip, misread=misread, drop=drop, repeat=repeat)
