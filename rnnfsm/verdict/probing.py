"""What to record next for an extended machine.

The recording's own inputs reach its deep states, so the plan plays them again on the machine. On
each row it draws random inputs too, and takes those, and a few more, if the situation has seldom
met them. A share of the plan is wholly random, since a state that is missing raises no doubt.
"""

from bisect import bisect_right
from collections import Counter

import numpy as np

from rnnfsm.machine.cosimulation import random_inputs
from rnnfsm.machine.extended import ExtendedMachine, Values
from rnnfsm.machine.replay import replay
from rnnfsm.verdict.extended import MANY
from rnnfsm.verdict.next_inputs import FEWEST_ROWS, MOST_ROWS, TAIL
from rnnfsm.verdict.situations import JOINT, Evidence
from rnnlab.recording import Recording

BLOCK = 500  # rows; one block in four is random


def probing_inputs(
    machine: ExtendedMachine, recording: Recording, reset: bool, seed: int
) -> dict[str, list[str]]:
    """Inputs to apply after the recording's last row, or with `reset` from power-up, by name."""
    total = int(np.clip(len(recording) // 4, FEWEST_ROWS, MOST_ROWS))
    recent = recording.part(max(len(recording) - MOST_ROWS, 0), len(recording))
    run = replay(machine, recent, resync=True)
    evidence = Evidence(machine, recent, False, run)
    cuts = [evidence.cuts(v) if v in machine.counters else [] for v in machine.variables]
    lines = [index for index, port in enumerate(machine.inputs) if port.width == 1][:JOINT]

    def meeting(state: int, variables: Values, inputs: Values) -> tuple[int | None, ...]:
        regions = (
            bisect_right(own, value or 0) for own, value in zip(cuts, variables, strict=True)
        )
        return state, *regions, *(inputs[index] for index in lines)

    columns = (evidence.values[port.name].tolist() for port in machine.inputs)
    recorded: list[Values] = list(zip(*columns, strict=True))
    met = Counter(map(meeting, run.states.tolist(), run.variables, recorded))
    state, variables = machine.start
    if not reset and run.states[-1] >= 0:
        known = tuple(value or 0 for value in run.variables[-1])
        _, state, _, variables = machine.step(int(run.states[-1]), known, recorded[-1])[0]
    plan, wild = [], 0
    drawn = zip(*random_inputs(machine, total, np.random.default_rng(seed)), strict=True)
    for row, inputs in enumerate(drawn):
        wild = TAIL + 1 if met[meeting(state, variables, inputs)] < MANY else wild - 1
        plan.append(inputs if wild > 0 or row // BLOCK % 4 == 3 else recorded[row % len(recorded)])
        met[meeting(state, variables, plan[-1])] += 1
        _, state, _, variables = machine.step(state, variables, plan[-1])[0]
    return {
        port.name: [port.spell(values[index] or 0) for values in plan]
        for index, port in enumerate(machine.inputs)
    }
