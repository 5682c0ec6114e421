"""Give an LSTM a state observer, with a checked proof where one exists."""

from rnnlab.lazy import lazy_names

_MODULES: dict[str, str] = {
    "Estimates": "observer",
    "Fit": "fitting.fit",
    "Journal": "fitting.journal",
    "LSTMCell": "modules",
    "LSTMObserver": "modules",
    "Network": "network",
    "Observer": "observer",
    "Tracking": "tracking",
    "fit": "fitting.fit",
    "load": "storage",
    "read_network": "weights",
    "to_casadi": "export",
    "track": "tracking",
    "run_paper": "paper",
}

__all__ = list(_MODULES)
__getattr__ = lazy_names(__name__, _MODULES)
