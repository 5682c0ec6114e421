"""Learn a finite state machine from a recording that starts mid-run, and track its state."""

from rnnlab.lazy import lazy_names

_MODULES: dict[str, str] = {
    "Machine": "machine.mealy",
    "ExtendedMachine": "machine.extended",
    "read_machine": "machine.formats",
    "export_machine": "machine.formats",
    "draw_machine": "machine.diagram",
    "minimise": "machine.algebra",
    "compare": "machine.comparison",
    "simulate": "machine.simulation",
    "random_machine": "machine.simulation",
    "learn": "learning.choice",
    "track": "faults.tracker",
    "check_outputs": "faults.output_check",
    "exact_autocorrelation": "machine.autocorrelation",
    "ElmanNetwork": "nn.elman",
    "CellNetwork": "nn.cell",
    "AutocorrelationLoss": "nn.loss",
    "learn_blind": "blind.learner",
    "simulate_blind": "blind.simulation",
    "same_process": "blind.process",
    "emulate": "paper.experiment",
    "emulate_nand": "paper.experiment",
}

__all__ = list(_MODULES)
__getattr__ = lazy_names(__name__, _MODULES)
