"""Learn a finite state machine from a recording that starts mid-run, and track its state."""

from rnnlab.lazy import lazy_names

_MODULES: dict[str, str] = {
    "Machine": "machine",
    "read_machine": "formats",
    "export_machine": "formats",
    "draw_machine": "diagram",
    "minimise": "algebra",
    "compare": "comparison",
    "simulate": "simulation",
    "random_machine": "simulation",
    "learn": "learning.learner",
    "track": "tracking.tracker",
    "check_outputs": "tracking.blind",
    "exact_autocorrelation": "autocorrelation",
    "ElmanNetwork": "elman",
    "AutocorrelationLoss": "loss",
    "learn_blind": "blind.learner",
    "simulate_blind": "blind.simulation",
    "same_process": "blind.process",
    "emulate_nand": "paper.experiment",
}

__all__ = list(_MODULES)
__getattr__ = lazy_names(__name__, _MODULES)
