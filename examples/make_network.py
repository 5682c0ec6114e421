"""Write network.json and network_log.csv: a small LSTM, and a noisy log of it caught mid-run."""

import json
from pathlib import Path

import torch

ROWS, EARLIER, NOISE = 600, 200, 0.005


def main():
    torch.manual_seed(0)
    lstm, head = torch.nn.LSTM(1, 4).requires_grad_(False), torch.nn.Linear(4, 1)
    lstm.weight_ih_l0 *= 2
    lstm.weight_hh_l0 *= 1.5
    lstm.bias_ih_l0[4:8] += 1.5  # forget gates that hold on, as a trained network's do
    model = torch.nn.ModuleDict({"lstm": lstm, "head": head}).requires_grad_(False)

    inputs = (
        (2 * torch.rand((ROWS + EARLIER) // 8, 1) - 1).repeat_interleave(8, 0).round(decimals=3)
    )
    outputs = head(lstm(inputs)[0]) + NOISE * (2 * torch.rand(len(inputs), 1) - 1)

    folder = Path(__file__).parent
    weights = {name: value.tolist() for name, value in model.state_dict().items()}
    (folder / "network.json").write_text(json.dumps(weights) + "\n")
    rows = [f"{u:.3f},{y:.5f}" for u, y in torch.hstack([inputs, outputs])[EARLIER:].tolist()]
    (folder / "network_log.csv").write_text("\n".join(["u,y", *rows]) + "\n")


if __name__ == "__main__":
    main()
