"""`fsm_nand`: the paper's machine or another, learned by an RNN from autocorrelation alone."""

from typing import Any

import numpy as np
import safetensors.torch

from rnnfsm.jobs.files import write_machine
from rnnfsm.machine.formats import read_table
from rnnfsm.nn.elman import ElmanNetwork
from rnnfsm.options import NandOptions
from rnnfsm.paper import figures
from rnnfsm.paper.experiment import NAND, Emulation, emulate
from rnnfsm.paper.scoring import Score
from rnnlab.job import factory
from rnnlab.run import FORMAT, Report, Run


def run(options: NandOptions, run: Run) -> Report:
    result = emulate(
        read_table(options.machine) if options.machine else NAND,
        model=factory(options.model, "model"),
        loss=factory(options.loss, "loss"),
        optimizer=factory(options.optimizer, "optimizer"),
        lags=options.lags,
        literal=options.literal,
        updates=options.updates,
        seed=options.seed,
        device=options.device,
        monitor=run,
    )
    write_machine(run, result.machine)
    _write_weights(run, result)
    run.figure("loss", figures.loss_figure(result))
    run.figure("autocorrelation", figures.autocorrelation_figure(result))
    run.figure("states", figures.states_figure(result))
    run.figure("transitions", figures.transitions_figure(result))

    chosen, *ties = result.candidates
    trained, untrained = _tally(result.score), _tally(result.untrained_score)
    starts, chances = len(result.score.outputs), result.target.distributions
    content = {
        "verdict": result.verdict,
        "states": len(result.machine.states),
        "equivalent": result.equivalent,
        "literal": options.literal,
        "lags": options.lags,
        "telling_lag": result.telling_lag,
        "misfit": chosen.misfit,
        "delay": chosen.delay,
        "ties": [{"states": len(tie.machine.states), "delay": tie.delay} for tie in ties],
        "output_accuracy": result.score.outputs[result.start],
        "starts": starts,
        "trained": trained,
        "untrained": untrained,
        "input_probabilities": chances[:, 1] if chances.shape[1] == 2 else chances,
        "target": result.target.values,
        "autocorrelation": result.autocorrelation,
    }
    lines = [
        *_summary(result, options.machine or "the paper's NAND/AND machine"),
        _tally_line(f"{starts} starts, trained", trained),
        _tally_line("the same, untrained", untrained),
    ]
    return Report(content, lines)


def _write_weights(run: Run, result: Emulation) -> None:
    """The chosen start of an Elman network; of any other, the whole state dict."""
    network, about = result.network, {"format": str(FORMAT)}
    weights = {key: value.cpu().clone().contiguous() for key, value in network.state_dict().items()}
    if type(network) is ElmanNetwork:
        name, about["temperature"] = "elman", str(network.temperature)
        weights["weight"] = weights["weight"][[result.start]]
    else:
        name, about["start"] = "network", str(result.start)
    run.write_bytes(f"{name}.safetensors", safetensors.torch.save(weights, about))


def _tally(score: Score) -> dict[str, Any]:
    tally: dict[str, Any] = {"outputs_right": int(np.sum(score.outputs == 1))}
    if score.separation is not None:
        tally["states_separated"] = int(np.sum(score.separation == 1))
        tally["median_separation"] = float(np.median(score.separation))
    return tally


def _tally_line(name: str, tally: dict[str, Any]) -> str:
    line = f"{name}: {tally['outputs_right']} get every output right"
    if "states_separated" in tally:
        line += (
            f"; a line separates the states in {tally['states_separated']} "
            f"(median: {tally['median_separation']:.1%} of rows)"
        )
    return line


def _summary(result: Emulation, name: str) -> list[str]:
    chosen, *ties = result.candidates
    lag = result.telling_lag
    remedy = "no lag tells them apart" if lag is None else f"lags={lag} tells them apart"
    reason = {
        "explained": "the extracted machine has the target's autocorrelation",
        "ambiguous": f"not found: another machine has the target's autocorrelation; {remedy}",
        "unexplained": "not found: the extracted machine lacks the target's autocorrelation",
    }
    lines = [
        f"verdict: {result.verdict}: {reason[result.verdict]}",
        f"states: {len(result.machine.states)}; "
        f"equivalent to {name}: {'yes' if result.equivalent else 'no'}",
    ]
    if ties:
        delays = ", ".join(str(tie.delay) for tie in ties)
        lines.append(
            f"tie: {len(result.candidates)} machines fit equally well; "
            f"chose by least delay ({chosen.delay} against {delays}), then fewest states"
        )
    return lines
