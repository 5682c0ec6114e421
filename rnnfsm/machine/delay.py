"""How late a machine answers: what separates machines whose outputs alone look the same."""

from rnnfsm.machine.mealy import Machine


def delay(machine: Machine) -> int:
    """The fewest rows between an input and an output that it can change, in a complete machine.

    It is 0 if the output of some state depends on the input, and also if no output ever does.
    """
    if (machine.output != machine.output[:, :1]).any():
        return 0
    next_state = machine.next_state.tolist()
    pairs = {(row[0], other) for row in next_state for other in row}
    for rows in range(1, len(next_state) + 1):
        if any(machine.output[a, 0] != machine.output[b, 0] for a, b in pairs):
            return rows
        pairs = {pair for a, b in pairs for pair in zip(next_state[a], next_state[b], strict=True)}
    return 0
