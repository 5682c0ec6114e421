"""Give a machine its data outputs, and a register for each word that they store."""

from collections.abc import Mapping
from dataclasses import replace

from rnnfsm.machine.expressions import TRUE, Expr, binary, choose, join, part, rewrite
from rnnfsm.machine.extended import (
    ExtendedMachine,
    Port,
    Transition,
    Variable,
    fresh_name,
    short_names,
)
from rnnfsm.rtl.datapath import Logic
from rnnfsm.rtl.waves import STORED

SUFFIXES = {"held": "saved", "history": "shift", "countdown": "left"}


def with_datapath(
    machine: ExtendedMachine, logic: Mapping[Port, Logic], first: Mapping[str, int]
) -> ExtendedMachine:
    """The machine with these outputs, and a register for each word that they store.

    `first` holds each output's first value, which a register starts from.
    """
    names, taken = (
        short_names(machine.names),
        set(machine.names),
    )
    variables, assigned = list(machine.variables), {}
    registers: dict[Expr, Expr] = {}  # a word of the learner's, and what stands for it

    def new_register(name: str, width: int, initial: int = 0) -> Expr:
        variables.append(Variable(fresh_name(name, taken), width, initial))
        return variables[-1].word

    def real(node: Expr) -> Expr | None:
        if node.op in STORED and node not in registers:
            word, event = (rewrite(argument, real) for argument in node.args)
            suffix = "last" if node.op == "held" and event == TRUE else SUFFIXES[node.op]
            register = otherwise = new_register(f"{names[node.args[0].value]}_{suffix}", node.width)
            if node.op == "history":
                rest = part(register, int(node.value), node.width - 1)
                word = join(word, rest) if node.value else join(rest, word)
            if node.op == "countdown":
                otherwise = choose(binary("eq", register, 0), register, binary("sub", register, 1))
            registers[node], assigned[register.value] = register, choose(event, word, otherwise)
        return registers.get(node)

    for port, own in logic.items():
        if own.registered:
            registers[port.word] = new_register(
                f"{names[port.name]}_reg", port.width, first[port.name]
            )
    for port, own in logic.items():
        assigned[port.name] = expr = rewrite(own.expr, real)
        if register := registers.get(port.word):
            assigned[register.value] = expr
            assigned[port.name] = choose(*own.override, register) if own.override else register

    def guarded(transition: Transition) -> Transition:
        return transition._replace(guard=tuple(rewrite(test, real) for test in transition.guard))

    transitions = tuple(tuple(map(guarded, own)) for own in machine.transitions)
    return replace(machine, transitions=transitions, variables=tuple(variables), logic=assigned)
