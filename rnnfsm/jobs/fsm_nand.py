"""`fsm_nand`: the paper's machine, learned by its Elman network from autocorrelation alone."""

import numpy as np
import safetensors.torch

from rnnfsm.jobs.files import write_machine
from rnnfsm.options import NandOptions
from rnnfsm.paper import figures
from rnnfsm.paper.experiment import Emulation, emulate_nand
from rnnfsm.paper.scoring import Score
from rnnlab.run import FORMAT, Report, Run


def run(options: NandOptions, run: Run) -> Report:
    result = emulate_nand(
        literal=options.literal, seed=options.seed, device=options.device, monitor=run
    )
    write_machine(run, result.machine)
    weights = {"weight": result.network.weight.detach()[[result.start]].cpu()}
    metadata = {"format": str(FORMAT), "temperature": str(result.network.temperature)}
    run.write_bytes("elman.safetensors", safetensors.torch.save(weights, metadata))
    run.figure("loss", figures.loss_figure(result))
    run.figure("autocorrelation", figures.autocorrelation_figure(result))
    run.figure("states", figures.states_figure(result))
    run.figure("transitions", figures.transitions_figure(result))

    chosen, *ties = result.candidates
    trained, untrained = _tally(result.score), _tally(result.untrained_score)
    content = {
        "verdict": result.verdict,
        "states": len(result.machine.states),
        "equivalent": result.equivalent,
        "literal": options.literal,
        "misfit": chosen.misfit,
        "delay": chosen.delay,
        "ties": [{"states": len(tie.machine.states), "delay": tie.delay} for tie in ties],
        "output_accuracy": result.score.outputs[result.start],
        "starts": result.network.starts,
        "trained": trained,
        "untrained": untrained,
        "input_probabilities": result.probabilities,
        "target": result.target,
        "autocorrelation": result.autocorrelation,
    }
    lines = [
        *_summary(result),
        _tally_line(f"{result.network.starts} starts, trained", trained),
        _tally_line("the same, untrained", untrained),
    ]
    return Report(content, lines)


def _tally(score: Score) -> dict[str, float]:
    return {
        "outputs_right": int(np.sum(score.outputs == 1)),
        "states_separated": int(np.sum(score.separation == 1)),
        "median_separation": float(np.median(score.separation)),
    }


def _tally_line(name: str, tally: dict[str, float]) -> str:
    return (
        f"{name}: {tally['outputs_right']} get every output right; a line separates the states "
        f"in {tally['states_separated']} (median: {tally['median_separation']:.1%} of rows)"
    )


def _summary(result: Emulation) -> list[str]:
    chosen, *ties = result.candidates
    fits = "has" if result.verdict == "explained" else "does not have"
    lines = [
        f"verdict: {result.verdict}: the extracted machine {fits} the target's autocorrelation",
        f"states: {len(result.machine.states)}; "
        f"equivalent to the paper's NAND/AND machine: {'yes' if result.equivalent else 'no'}",
    ]
    if ties:
        delays = ", ".join(str(tie.delay) for tie in ties)
        lines.append(
            f"tie: {len(result.candidates)} machines fit equally well; "
            f"chose by least delay ({chosen.delay} against {delays}), then fewest states"
        )
    return lines
