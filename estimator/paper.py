"""The experiment of Jin, *A study on state estimation of long short-term memory neural networks*.

Three neurons, the first cell measured, the other two estimated. The paper gives no weights. Here
the first neuron is bistable and drives the others, so a copy that starts on its wrong side stays
there for ever, unless a gain pulls it across.
"""

from dataclasses import dataclass

import numpy as np
import torch

from estimator.nn.network import Floats, Layer, Network
from estimator.observers.modules import LSTMObserver
from estimator.observers.observer import Observer
from estimator.observers.proving import proof_system
from estimator.proof import ErrorBound, Obstacle, System, prove
from rnnlab.errors import InputError
from rnnlab.monitor import SILENT, Monitor

MOST_STEPS = 20_000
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
    inputs: Floats  # (steps,)
    outputs: Floats  # (steps,): the first cell, with noise
    true_cells: Floats  # (steps, 3)
    cells: Floats  # (steps, 3): the observer's ĉ
    hidden: Floats  # (steps, 3): its ĥ
    open_loop_cells: Floats  # (steps, 3)
    bound: Floats  # (steps,): on ‖c − ĉ‖₂

    @property
    def error(self) -> Floats:
        """‖c − ĉ‖₂ on each row."""
        return np.linalg.norm(self.true_cells - self.cells, axis=1)

    @property
    def open_loop_error(self) -> Floats:
        """The same with K = 0."""
        return np.linalg.norm(self.true_cells - self.open_loop_cells, axis=1)


def design_paper_observer(*, noise_bound: float = 0.0, monitor: Monitor = SILENT) -> Observer:
    """The network, with K from cvxpy and SCS for inputs in ±1."""
    if not 0 <= noise_bound < np.inf:
        raise InputError(f"noise_bound must be a finite number, 0 or more, not {noise_bound}")
    layer = Layer(WEIGHTS[:, :1], WEIGHTS[:, 1:4], WEIGHTS[:, 4], np.zeros(12))
    network = Network((layer,), np.eye(3)[:1], measures_cells=True)
    outcome = prove(_system(network), noise=noise_bound, solver="scs", monitor=monitor)
    if isinstance(outcome, Obstacle):
        raise RuntimeError(f"SCS found no gain for the paper's network: {outcome.reason}")
    return Observer(network, outcome)


def run_paper(
    observer: Observer | None = None, *, steps: int = 60, noise_bound: float = 0.0, seed: int = 0
) -> PaperRun:
    """Observe the plant from mid-run, with uniform noise up to `noise_bound` on its first cell.

    `observer` is one from `design_paper_observer`, or its stored copy; by default it is designed.
    """
    if not 2 <= steps <= MOST_STEPS:
        raise InputError(f"steps must be from 2 to {MOST_STEPS}, not {steps}")
    observer = observer or design_paper_observer(noise_bound=noise_bound)
    if observer.certificate is None:
        raise InputError("the paper's experiment needs the observer of design_paper_observer")
    limit = ErrorBound(_system(observer.network), observer.certificate, noise_bound)
    module = LSTMObserver.from_observer(observer).requires_grad_(False)

    random = np.random.default_rng(seed)
    phases = np.arange(HISTORY + steps)[:, None] * [0.21, 0.57] + random.uniform(0, 2 * np.pi, 2)
    inputs = torch.tensor(np.sin(phases) @ [0.6, 0.4])[:, None]
    far_side = torch.tensor([-1.0, 0.0, 0.0], dtype=torch.float64)
    true_cells = _run_freely(module, inputs, (far_side.tanh(), far_side))[HISTORY:]
    inputs = inputs[HISTORY:]
    outputs = true_cells[:, :1] + noise_bound * random.uniform(-1, 1, (steps, 1))

    estimates = module(inputs[None], torch.tensor(outputs)[None])
    hidden, cells, predictions = (part[0].numpy() for part in estimates)
    return PaperRun(
        observer,
        inputs[:, 0].numpy(),
        outputs[:, 0],
        true_cells,
        cells,
        hidden,
        _run_freely(module, inputs, None),
        limit.advance(inputs.numpy(), cells, outputs - predictions),
    )


def _system(network: Network) -> System:
    return proof_system(network, -np.ones(1), np.ones(1))


def _run_freely(
    module: LSTMObserver, inputs: torch.Tensor, state: tuple[torch.Tensor, torch.Tensor] | None
) -> Floats:
    """The cell states (steps, 3) of the bare LSTM, from `state` or from zero."""
    cells = []
    for row in inputs:
        state = module.cell(row, state)
        cells.append(state[1])
    return torch.stack(cells).numpy()
