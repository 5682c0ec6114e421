"""The experiment of Jin, *A study on state estimation of long short-term memory neural networks*.

Three neurons, the first cell measured, the other two estimated. The paper gives no weights. Here
the first neuron is bistable and drives the others, so a copy that starts on its wrong side stays
there for ever, unless a gain pulls it across. Neurons beyond the third are drawn at random.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from estimator.nn.network import Floats, Layer, Network
from estimator.observers.modules import LSTMCell, LSTMObserver
from estimator.observers.observer import Observer
from estimator.observers.proving import proof_system
from estimator.proof import ErrorBound, Obstacle, System, prove
from rnnlab.errors import InputError
from rnnlab.monitor import SILENT, Monitor

MAX_STEPS = 20_000
MAX_UNITS = {"scs": 16, "descent": 128}
HISTORY = 100  # rows for which the plant has run before the observer starts

# A row for each gate of each neuron; the columns weigh u, h0, h1, h2 and 1.
WEIGHTS = np.array(
    [
        [0.1, 0.0, 0.1, 0.0, 1.0],  # input gates
        [0.2, 0.1, 0.0, 0.1, 0.0],
        [-0.2, 0.0, 0.1, 0.0, 0.0],
        [0.0, 0.0, 0.0, 0.1, 0.0],  # forget gates
        [0.1, 0.1, 0.0, -0.1, 0.5],
        [0.1, -0.1, 0.1, 0.0, 0.3],
        [0.1, 1.6, 0.0, 0.0, 0.1],  # cell gates
        [0.8, 0.7, -0.1, 0.3, 0.0],
        [-0.5, -0.8, -0.3, 0.0, 0.1],
        [0.1, 0.0, 0.0, 0.1, 2.0],  # output gates
        [0.2, 0.1, 0.0, 0.1, 0.0],
        [0.0, 0.1, -0.1, 0.0, 0.0],
    ]
)


@dataclass(frozen=True, eq=False)
class PaperRun:
    """The plant, its observer and an open-loop copy, on the same inputs."""

    observer: Observer  # its `certificate` holds K and the rate
    obstacle: str | None  # why no gain was proved; then K = 0
    inputs: Floats  # (steps,)
    outputs: Floats  # (steps, measured cells): with noise
    predictions: Floats  # likewise: the observer's ŷ
    true_cells: Floats  # (steps, units)
    cells: Floats  # (steps, units): the observer's ĉ
    hidden: Floats  # (steps, units): its ĥ
    open_loop_cells: Floats  # (steps, units)
    bound: Floats  # (steps,): on ‖c − ĉ‖₂; NaN without a proof

    @property
    def error(self) -> Floats:
        """‖c − ĉ‖₂ on each row."""
        return np.linalg.norm(self.true_cells - self.cells, axis=1)

    @property
    def open_loop_error(self) -> Floats:
        """The same with K = 0."""
        return np.linalg.norm(self.true_cells - self.open_loop_cells, axis=1)


def run_paper(
    observer: Observer | None = None,
    *,
    units: int = 3,
    cells: Sequence[float] = (0,),
    solver: Any = None,
    steps: int = 60,
    noise_bound: float = 0.0,
    seed: int = 0,
    monitor: Monitor = SILENT,
) -> PaperRun:
    """Design K for inputs in ±1, and observe the plant from mid-run.

    Args:
        observer: That of an earlier result, to use again in the place of the next three.
        units: Neurons: up to 16 for SCS, and 128 for the descent.
        cells: Which cells are measured, counted from 0.
        solver: `scs` solves the LMI through cvxpy; `descent` seeks a point of it by gradients.
            By default SCS takes up to 8 units.
        steps: Rows to observe.
        noise_bound: The measurements' noise is uniform, up to this.
        seed: Draws the phases of the input's two sines, the noise, and neurons beyond the third.
        monitor: Receives the solver's progress.

    Returns:
        The trajectories and the bound. Finding no gain is a result, with its `obstacle`.

    Raises:
        InputError: An argument is out of its range.
    """
    if not 2 <= steps <= MAX_STEPS:
        raise InputError(f"steps must be from 2 to {MAX_STEPS}, not {steps}")
    if not 0 <= noise_bound < np.inf:
        raise InputError(f"noise_bound must be a finite number, 0 or more, not {noise_bound}")
    obstacle = None
    if observer is None:
        solver = solver or default_solver(units)
        _check_sizes(units, cells, solver)
        network = _network(units, [int(cell) for cell in cells], np.random.default_rng([seed, 1]))
        outcome = prove(_system(network), noise=noise_bound, solver=solver, monitor=monitor)
        if isinstance(outcome, Obstacle):
            observer, obstacle = Observer(network, 0 * network.head.T), outcome.reason
        else:
            observer = Observer(network, outcome)
    network, module = observer.network, LSTMObserver(observer).requires_grad_(False)

    random = np.random.default_rng(seed)
    phases = np.arange(HISTORY + steps)[:, None] * [0.21, 0.57] + random.uniform(0, 2 * np.pi, 2)
    inputs = torch.tensor(np.sin(phases) @ [0.6, 0.4])[:, None]
    far_side = -torch.eye(network.cells, dtype=torch.float64)[0]
    true_cells = _run_freely(module.cell, inputs, (far_side.tanh(), far_side))[HISTORY:]
    inputs = inputs[HISTORY:]
    noise = noise_bound * random.uniform(-1, 1, (steps, network.outputs))
    outputs = true_cells @ network.head.T + noise

    tracked = module(inputs[None], torch.tensor(outputs)[None])
    hidden, estimates, predictions = (part[0].numpy() for part in tracked)
    bound = np.full(steps, np.nan)
    if observer.certificate:
        limit = ErrorBound(_system(network), observer.certificate, noise_bound)
        bound = limit.advance(inputs.numpy(), estimates, outputs - predictions)
    return PaperRun(
        observer=observer,
        obstacle=obstacle,
        inputs=inputs[:, 0].numpy(),
        outputs=outputs,
        predictions=predictions,
        true_cells=true_cells,
        cells=estimates,
        hidden=hidden,
        open_loop_cells=_run_freely(module.cell, inputs, None),
        bound=bound,
    )


def default_solver(units: int) -> str:
    """The paper's, while it takes only seconds."""
    return "scs" if units <= 8 else "descent"


def _check_sizes(units: int, cells: Sequence[float], solver: str) -> None:
    if solver not in MAX_UNITS:
        raise InputError(f"solver must be scs or descent, not {solver}")
    if not 1 <= units <= MAX_UNITS[solver]:
        limits = ", and ".join(f"{most} with solver={name}" for name, most in MAX_UNITS.items())
        raise InputError(f"units must be from 1 to {limits}; not {units}")
    if not 0 < len(cells) == len({*cells} & {*range(units)}):
        raise InputError(f"cells must be different whole numbers from 0 to {units - 1}")


def _network(units: int, cells: list[int], random: np.random.Generator) -> Network:
    """`WEIGHTS`, cut down to `units` or joined by more neurons like its second and third.

    The input and the first neuron drive those, and all are weakly coupled.
    """
    weights = random.uniform(-0.2, 0.2, (4, units, 1 + units + 1))
    weights[..., 1:-1] /= units
    weights[2, :, :2] = random.uniform(-0.8, 0.8, (units, 2))
    kept = min(units, 3)
    columns = [*range(1 + kept), -1]
    weights[:, :kept, columns] = WEIGHTS.reshape(4, 3, 5)[:, :kept, columns]
    rows = weights.reshape(4 * units, -1)
    layer = Layer(rows[:, :1], rows[:, 1:-1], rows[:, -1], np.zeros(4 * units))
    return Network((layer,), np.eye(units)[cells], measures_cells=True)


def _system(network: Network) -> System:
    return proof_system(network, -np.ones(1), np.ones(1))


def _run_freely(
    cell: LSTMCell, inputs: torch.Tensor, state: tuple[torch.Tensor, torch.Tensor] | None
) -> Floats:
    """The cell states (steps, units) of the bare LSTM, from `state` or from zero."""
    cells = []
    for row in inputs:
        state = cell(row, state)
        cells.append(state[1])
    return torch.stack(cells).numpy()
