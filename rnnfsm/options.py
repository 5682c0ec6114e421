"""The options of the state-machine experiments."""

from dataclasses import dataclass
from typing import Any

from rnnlab.options import CaptureOptions, Options, option


@dataclass
class NandOptions(Options):
    """Options of `fsm_nand`."""

    literal: bool = option(False, "follow the paper's Steps 0 to 5 to the letter")
    machine: str | None = option(None, "a small machine to emulate; by default the paper's")
    lags: int = option(7, "the autocorrelation is matched up to this lag")
    updates: int | None = option(None, "steps of the optimiser: 300, or 5,000 with literal=true")
    model: Any = option(None, "elman, paper, cell or your own; set its keys as in model.units=3")
    loss: Any = option(None, "autocorrelation, paper or your own")
    optimizer: Any = option(None, "adam, sgd or your own; set its keys as in optimizer.lr=0.1")


@dataclass
class RecordingOptions(CaptureOptions):
    """A recording, or a machine from which to simulate one."""

    machine: str | None = option(None, "a machine to compare with; without data=, simulate it")
    steps: int = option(20_000, "rows to simulate")
    flip: float = option(0.05, "share of simulated outputs that are wrong")


@dataclass
class LearnOptions(RecordingOptions):
    """Options of `fsm_learn`."""

    reset: bool = option(False, "all episodes start in the same state")


@dataclass
class BlindOptions(RecordingOptions):
    """Options of `fsm_blind`."""

    input_prob: str | None = option(
        None, "the probability of input 1: a column, or a number such as 0.3"
    )


@dataclass
class TrackOptions(CaptureOptions):
    """Options of `fsm_track`."""

    machine: str | None = option(None, "a .kiss2, .dot or machine.json file, or an earlier run")
    reset: bool = option(False, "every episode starts in the machine's initial state")
    input_prob: str | None = option(None, "without inputs=: the chance of input 1, or of each")
