"""How large the weights may be, and be proved, in a GRU, a stack, or behind an input layer.

    python benchmarks/deep_proofs.py [NETWORKS]

As in proofs.py, the recurrent weights of PyTorch's initialisation are multiplied by a scale. Each
figure is the largest scale that is proved, over the largest that passes the published norm test
on every layer, with each layer's inputs in ±1.
"""

import sys
from dataclasses import replace

import numpy as np
import torch
from norm_test import norm_test
from proofs import FIRST_SEED, table
from torch import nn

from estimator import read_network
from estimator.observers.proving import proof_system, prove_network
from estimator.proof import Certificate
from estimator.proof.system import sigmoid
from rnnlab.threads import one_thread


class Model(nn.Module):
    def __init__(self, core, before=None):
        super().__init__()
        self.before, self.core = before or nn.Identity(), core
        self.head = nn.Linear(core.hidden_size, 1)

    def forward(self, x):
        return self.head(self.core(self.before(x))[0])


def each_layer(network, change):
    return replace(network, layers=tuple(replace(x, **change(x)) for x in network.layers))


KINDS = {
    "GRU": lambda n: read_network(Model(nn.GRU(1, n))),
    "GRU, reset first": lambda n: each_layer(KINDS["GRU"](n), lambda _: {"reset_first": True}),
    "2 GRU layers": lambda n: read_network(Model(nn.GRU(1, n, 2))),
    "2 LSTM layers": lambda n: read_network(Model(nn.LSTM(1, n, 2))),
    "LSTM behind a tanh layer": lambda n: read_network(
        Model(nn.LSTM(n, n), nn.Sequential(nn.Linear(1, n), nn.Tanh()))
    ),
}


def gru_norm_test(layer):
    """Below 1 if a GRU forgets its first state, after Bonassi, Farina and Scattolini.

    ‖U_n‖ (‖U_r‖/4 + σ_r) + (1 + φ) ‖U_z‖ / (4 (1 − σ_z)), in the ∞-norm. It is stated for a GRU
    that resets first, and is applied to both kinds, as their own code does.
    """
    recurrent = abs(layer.weight_hh).sum(1)
    r, z, n = (abs(layer.weight_ih).sum(1) + recurrent + abs(layer.bias)).reshape(3, -1).max(1)
    u_r, u_z, u_n = recurrent.reshape(3, -1).max(1)
    return u_n * (u_r / 4 + sigmoid(r)) + (1 + np.tanh(n)) * u_z / (4 * sigmoid(-z))


def passes_norm_test(network):
    def value(layer):
        ones = np.ones(layer.weight_ih.shape[1])
        alone = replace(network, layers=(layer,), graph=None)
        return norm_test(proof_system(alone, -ones, ones)) if layer.cells else gru_norm_test(layer)

    return max(map(value, network.layers)) < 1


def is_proved(network):
    return isinstance(prove_network(network, np.array([[-1.0], [1.0]])), Certificate)


def largest_scale(accepts, network, low, high, steps):
    for _ in range(steps):
        middle = np.sqrt(low * high)
        scaled = each_layer(network, lambda x, s=middle: {"weight_hh": s * x.weight_hh})
        low, high = (middle, high) if accepts(scaled) else (low, middle)
    return low


def rows(count):
    for name, make in KINDS.items():
        cells = []
        for units in (3, 8, 16):
            ratios = []
            for seed in range(count):
                torch.manual_seed(FIRST_SEED + seed)
                network = make(units)
                base = largest_scale(passes_norm_test, network, 1e-3, 4, 20)
                ratios.append(largest_scale(is_proved, network, base, 64 * base, 8) / base)
            cells.append(f"{np.median(ratios):.1f} ({min(ratios):.1f})")
        yield name, *cells


if __name__ == "__main__":
    with one_thread():
        table(("Network", "3 units", "8", "16"), rows(int(sys.argv[1]) if sys.argv[1:] else 5))
