"""How the LSTM experiments state a guarantee."""

from typing import Any

from estimator.gains.trials import Trials
from estimator.proof import Certificate


def evidence_keys(proof: Certificate | None, trials: Trials | None) -> dict[str, Any]:
    """The keys of `result.json` that stand behind `guarantee`."""
    return {
        "rate": proof and proof.rate,
        "open_loop_rate": proof and proof.open_loop_rate,
        "trials": trials and trials.count,
        "trials_passed": trials and trials.passed,
    }


def proved_line(proof: Certificate) -> str:
    opened = proof.open_loop_rate
    without = "no proof was found" if opened is None else f"{opened:.5g}"
    return f"guarantee: proved; the error falls at rate {proof.rate:.5g} (with K = 0: {without})"


def counted(trials: Trials) -> str:
    return f"the error fell in {trials.passed} of {trials.count} held-out trials"
