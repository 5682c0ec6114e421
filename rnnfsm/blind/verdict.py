"""What a recording without inputs allows us to say about a machine."""

from dataclasses import dataclass

import numpy as np

from rnnfsm.blind.forecast import Forecast
from rnnfsm.blind.misfit import find_misfit
from rnnfsm.blind.recording import Recording
from rnnfsm.machine.mealy import THIN

MIN_HELD_OUT = 100  # rows
MIN_GAIN = 10.0  # nats over independent draws, on the held-out rows
MAX_MISFIT = np.log(100)  # a right machine is rejected once in 100 at most
MAX_FLIP = 0.2
MIN_CONFIDENCE = 0.95
MAX_EXPLAINED = 6  # states; the search must have been able to try two more

RECORD_INPUTS = "record the inputs and use experiment=fsm_learn"


@dataclass(frozen=True)
class Verdict:
    """`explained`, `insufficient` or `unexplained`, with its cause and a remedy."""

    name: str
    reason: str
    gain: float  # nats by which the machine beats independent draws on the held-out rows


def judge(recording: Recording, forecast: Forecast, flip: float, confidence: float) -> Verdict:
    """`confidence` is the posterior probability of the machine's output process."""
    gain = _held_out_gain(recording, forecast)
    return Verdict(*_name_and_reason(recording, forecast, flip, confidence, gain), gain)


def _name_and_reason(
    recording: Recording, forecast: Forecast, flip: float, confidence: float, gain: float
) -> tuple[str, str]:
    rows, held_out = recording.known.sum(), (recording.known & recording.held_out).sum()
    more = "record more rows"
    if np.ptp(recording.probability) == 0:
        more += ", or vary the input probability"
    if held_out < MIN_HELD_OUT:
        return "insufficient", f"{rows:,} rows are too few to check a machine; record thousands"
    if len(np.unique(recording.outputs[recording.known])) == 1:
        return "insufficient", "the output never changes; check the column and the probe"
    misfit = find_misfit(forecast.chances, recording)
    if misfit.evidence > MAX_MISFIT:
        return "unexplained", (
            f"the best machine's misses depend on {misfit.cue}; check input_prob, "
            f"or for a larger machine {RECORD_INPUTS}"
        )
    if gain < MIN_GAIN:
        return "insufficient", (
            f"no machine forecasts the held-out outputs better than independent draws do; {more}"
        )
    if flip > MAX_FLIP:
        return "unexplained", (
            f"the best machine needs {flip:.0%} of the outputs to be wrong; "
            f"check the probe, or {RECORD_INPUTS}"
        )
    if len(forecast.counts) > MAX_EXPLAINED:
        return "insufficient", (
            f"above {MAX_EXPLAINED} states the search may miss a better machine; {RECORD_INPUTS}"
        )
    if forecast.counts.min() < THIN:
        return "insufficient", f"a transition was taken fewer than {THIN} times; {more}"
    if confidence < MIN_CONFIDENCE:
        return "insufficient", f"machines with different output processes fit about as well; {more}"
    return "explained", f"it forecasts {held_out:,} held-out rows, and its misses show no pattern"


def _held_out_gain(recording: Recording, forecast: Forecast) -> float:
    """Against draws with the held-out rows' own frequencies, the best that draws could do."""
    rows = np.flatnonzero(recording.known & recording.held_out)
    outputs = recording.outputs[rows]
    draws = np.bincount(outputs)[outputs] / len(rows)
    return float(np.log(forecast.chances[rows, outputs] / draws).sum())
