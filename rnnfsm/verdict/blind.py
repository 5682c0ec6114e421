"""What a recording without inputs allows us to say about a machine."""

import numpy as np

from rnnfsm.inference.rows import Rows
from rnnfsm.machine.mealy import THIN
from rnnfsm.verdict.betting import find_misfit
from rnnfsm.verdict.forecast import Forecast, held_out

MIN_HELD_OUT = 100  # rows
MIN_GAIN = 10.0  # nats over independent draws, on the held-out rows
MAX_MISFIT = np.log(100)  # a right machine is rejected once in 100 at most
MAX_FLIP = 0.2
MIN_CONFIDENCE = 0.95
MAX_EXPLAINED = 6  # states; the search must have been able to try two more

RECORD_INPUTS = "record the inputs and use experiment=fsm_learn"


def judge(
    recording: Rows, forecast: Forecast, flip: float, confidence: float, gain: float
) -> tuple[str, str]:
    """The verdict and its reason. `confidence` is the probability of the output process."""
    rows, unseen = len(recording.known), held_out(recording)[recording.known].sum()
    more = "record more rows"
    if np.ptp(recording.probability) == 0:
        more += ", or vary the input probability"
    if unseen < MIN_HELD_OUT:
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
    return "explained", f"it forecasts {unseen:,} held-out rows, and its misses show no pattern"


def held_out_gain(recording: Rows, forecast: Forecast) -> float:
    """Nats by which the machine beats draws with the held-out rows' own frequencies."""
    rows = recording.known[held_out(recording)[recording.known]]
    outputs = recording.outputs[rows]
    draws = np.bincount(outputs)[outputs] / len(rows)
    return float(np.log(forecast.chances[rows, outputs] / draws).sum())
