"""Learn a finite state machine from a recording that starts mid-run, and track its state."""

from rnnlab.lazy import lazy_names

_MODULES: dict[str, str] = {
}

__all__ = list(_MODULES)
__getattr__ = lazy_names(__name__, _MODULES)
