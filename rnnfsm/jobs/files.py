"""The files that every job with a machine to show writes."""

from rnnfsm.machine.diagram import draw_machine
from rnnfsm.machine.formats import export_machine
from rnnfsm.machine.mealy import Machine
from rnnlab.run import Run


def write_machine(run: Run, machine: Machine) -> None:
    """Write machine.json, .dot, .v, .png and, where symbols are bits, .kiss2."""
    for suffix, text in export_machine(machine).items():
        run.write_text(f"machine.{suffix}", text)
    run.image("machine", draw_machine(machine))
