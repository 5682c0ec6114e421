"""Give an LSTM a state observer, with a checked proof where one exists."""

from rnnlab.lazy import lazy_names

_MODULES: dict[str, str] = {
    "Estimates": "runtime.observer",
    "Fit": "fitting.fit",
    "Journal": "fitting.journal",
    "LSTMCell": "runtime.modules",
    "LSTMObserver": "runtime.modules",
    "Network": "model.network",
    "Observer": "runtime.observer",
    "Tracking": "tracking.tracker",
    "fit": "fitting.fit",
    "load": "runtime.storage",
    "read_network": "model.weights",
    "to_casadi": "runtime.export",
    "track": "tracking.tracker",
    "run_paper": "paper",
}

__all__ = list(_MODULES)
__getattr__ = lazy_names(__name__, _MODULES)
