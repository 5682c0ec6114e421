"""The options of the LSTM experiments."""

from dataclasses import dataclass

from rnnlab.options import DataOptions, Options, option


@dataclass
class PaperOptions(Options):
    """Options of `lstm_paper`."""


@dataclass
class TrackOptions(DataOptions):
    """Options of `lstm_track`."""

    model: str | None = option(None, "a state dict (.pt, .safetensors, .npz, .json), or a run")


@dataclass
class FitOptions(DataOptions):
    """Options of `lstm_fit`."""

    prove: bool = option(True, "train under the LMI, so that the observer can be proved")
