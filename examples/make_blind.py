"""Make blind.csv: the outputs of a noisy detector of `011`, whose input was not recorded."""

from pathlib import Path

import numpy as np

from rnnfsm import Machine, simulate_blind

DETECTOR = Machine(
    states=("idle", "one", "rest"),
    inputs=("0", "1"),
    outputs=("0", "1"),
    next_state=np.array([[0, 1], [0, 2], [0, 2]], np.int32),
    output=np.array([[0, 0], [0, 1], [0, 0]], np.int32),
)

if __name__ == "__main__":
    probability = np.random.default_rng(1).choice([0.2, 0.5, 0.8], 5000)
    outputs = simulate_blind(DETECTOR, probability, flip=0.02).codes
    rows = np.column_stack([probability, outputs])
    np.savetxt(Path(__file__).with_name("blind.csv"), rows, "%g", ",", header="p,y", comments="")
