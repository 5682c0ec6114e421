"""The machine files that jobs read and write."""

from rnnfsm.machine.diagram import pictures
from rnnfsm.machine.extended import ExtendedMachine
from rnnfsm.machine.formats import export_machine, read_machine
from rnnfsm.machine.mealy import Machine
from rnnlab.recording import Recording
from rnnlab.run import Run

MAX_STATES = 4096  # of a table that stands beside guards, past which those are used instead


def read_beside(path: str, recording: Recording) -> Machine | ExtendedMachine:
    """The machine at `path`, in the form that suits the recording."""
    machine = read_machine(
        path, inputs=recording.inputs.alphabet if recording.tabular and recording.inputs else None
    )
    if isinstance(machine, Machine) and not (
        recording.tabular and len(machine.states) <= MAX_STATES
    ):
        return machine.extended or machine
    return machine


def write_machine(run: Run, machine: Machine | ExtendedMachine) -> None:
    """Write the machine in each format that can hold it, and its picture."""
    for suffix, text in export_machine(machine).items():
        run.write_text(f"machine.{suffix}", text)
    drawn = pictures(machine)
    run.image("machine", drawn["png"])
    run.write_bytes("machine.svg", drawn["svg"])
