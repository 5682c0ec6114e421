"""Give an LSTM a state observer, with a checked proof where one exists."""

from rnnlab.lazy import lazy_names

_MODULES: dict[str, str] = {
    "Estimates": "observers.observer",
    "Fit": "fitting.fit",
    "Journal": "fitting.journal",
    "LSTMCell": "observers.modules",
    "LSTMObserver": "observers.modules",
    "Network": "nn.network",
    "Observer": "observers.observer",
    "Tracking": "gains.tracker",
    "fit": "fitting.fit",
    "fit_twin": "fitting.twin",
    "load": "observers.storage",
    "read_network": "nn.weights",
    "to_casadi": "observers.export",
    "track": "gains.tracker",
    "run_paper": "paper",
}

__all__ = list(_MODULES)
__getattr__ = lazy_names(__name__, _MODULES)
