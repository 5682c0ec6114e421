"""`fsm_blind`: learn a small machine from its outputs and the probability of its input."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnnfsm.blind.learner import BlindResult, Tie, learn_blind
from rnnfsm.blind.plots import autocorrelation_figure
from rnnfsm.blind.process import same_process
from rnnfsm.blind.rows import MAX_ROWS
from rnnfsm.blind.simulation import binary_part, simulate_blind
from rnnfsm.jobs.files import write_machine
from rnnfsm.machine.comparison import compare
from rnnfsm.machine.formats import read_table
from rnnfsm.machine.formats.native import write_json
from rnnfsm.machine.mealy import Machine
from rnnfsm.options import BlindOptions
from rnnlab.captures import read_capture
from rnnlab.errors import InputError
from rnnlab.options import parse_numbers
from rnnlab.recording import Recording
from rnnlab.run import Report, Run

SIMULATED_PROBABILITIES = (0.2, 0.5, 0.8)


def run(options: BlindOptions, run: Run) -> Report:
    if options.inputs is not None:
        raise InputError("fsm_blind takes no inputs=; if they were recorded, use fsm_learn")
    reference = None if options.machine is None else binary_part(read_table(options.machine))
    if options.data is not None:
        source = _read(options)
    elif reference is not None:
        source = _simulate(reference, options)
    else:
        raise InputError("give a recording with data=, or a machine to simulate with machine=")
    probability = np.asarray(source.probability)
    result = learn_blind(
        source.outputs, probability, starts=source.starts, seed=options.seed, monitor=run
    )
    write_machine(run, result.machine)
    if len(result.correlations.probability):
        run.figure("autocorrelation", autocorrelation_figure(result))

    content = {
        "verdict": result.verdict,
        "reason": result.reason,
        "states": len(result.machine.states),
        "flip": result.flip,
        "equivalent": None,
        "same_process": None,
        "confidence": result.confidence,
        "held_out_gain": result.held_out_gain,
        "delay": result.delay,
        "rows": len(source),
        "ties": [_tie_entry(tie, reference) for tie in result.ties],
    }
    lines = _summary(result)
    if reference is not None:
        equivalent = bool(compare(result.machine, reference))
        alike = equivalent or same_process(result.machine, reference, probability)
        content |= {"equivalent": equivalent, "same_process": alike}
        lines.append(_comparison_line(result, reference, equivalent, alike))
    return Report(content, [*lines, *source.notes])


def _numbers(text: str | None) -> NDArray[np.float64] | None:
    """The numbers in `input_prob`, or None if it is a column's name or position."""
    text = re.sub(r"^0,(\d+)$", r"0.\1", text or "")  # a decimal comma
    is_numbers = "." in text and re.fullmatch(r"[-+\d.,e \[\]]+", text)
    return parse_numbers(text, "input_prob").ravel() if is_numbers else None


def _read(options: BlindOptions) -> Recording:
    numbers = _numbers(options.input_prob)
    if options.input_prob is None or (numbers is not None and len(numbers) > 1):
        raise InputError("give the probability of input 1: input_prob=<column> or input_prob=0.5")
    capture = read_capture(options, probability=options.input_prob if numbers is None else None)
    probability = capture.probability if numbers is None else numbers[0]
    return replace(capture, probability=np.asarray(probability))


def _simulate(machine: Machine, options: BlindOptions) -> Recording:
    """With each probability in `input_prob` for an equal block, or a fresh one on every row."""
    if not 1 <= options.steps <= MAX_ROWS:
        raise InputError(f"steps={options.steps} must lie between 1 and {MAX_ROWS:,}")
    random, numbers = np.random.default_rng(options.seed), _numbers(options.input_prob)
    if numbers is not None:
        probability = numbers[np.arange(options.steps) * len(numbers) // options.steps]
        schedule = f"at {options.input_prob}"
    elif options.input_prob is None:
        probability = random.choice(SIMULATED_PROBABILITIES, options.steps)
        schedule = f"drawn on each row from {SIMULATED_PROBABILITIES}"
    else:
        raise InputError("without data=, input_prob must be numbers such as 0.3 or 0.25,0.75")
    outputs = simulate_blind(machine, probability, flip=options.flip, seed=random)
    note = f"simulated {options.steps:,} rows, {options.flip:.0%} wrong, input_prob {schedule}"
    return replace(Recording.from_arrays(None, outputs), probability=probability, notes=(note,))


def _tie_entry(tie: Tie, reference: Machine | None) -> dict[str, Any]:
    return {
        "states": len(tie.machine.states),
        "same_process": tie.same_process,
        "delay": tie.delay,
        "extra_cost": tie.extra_cost,
        "equivalent": None if reference is None else bool(compare(tie.machine, reference)),
        "transitions": json.loads(write_json(tie.machine))["transitions"],
    }


def _summary(result: BlindResult) -> list[str]:
    lines = [
        f"verdict: {result.verdict}: {result.reason}",
        f"states: {len(result.machine.states)}; wrong outputs: {result.flip:.1%}",
    ]
    if result.ties:
        alike = sum(tie.same_process for tie in result.ties)
        lines.append(f"tie: {1 + len(result.ties)} machines fit about equally; see result.json")
        if alike:
            lines.append(
                f"{1 + alike} of them give the same outputs, statistically, at a steady input "
                "probability: change it every few rows to tell them apart"
            )
    return lines


def _comparison_line(result: BlindResult, reference: Machine, equivalent: bool, alike: bool) -> str:
    if equivalent:
        return "equivalent to machine=: yes"
    process = "the same output process" if alike else "a different output process"
    tied = any(compare(tie.machine, reference) for tie in result.ties)
    return f"equivalent to machine=: no, with {process}" + "; it is among the ties" * tied
