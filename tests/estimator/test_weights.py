"""State dicts as people save them, and the ones that must be refused."""

import json
from fractions import Fraction

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from estimator import read_network
from estimator.nn.weights import state_dict
from rnnlab.errors import InputError


def weights(core=None, **extra):
    torch.manual_seed(0)
    parts = {"body": torch.nn.ModuleDict({"rnn": core or torch.nn.LSTM(1, 3)})}
    return torch.nn.ModuleDict(parts | {"fc": torch.nn.Linear(3, 1)} | extra).state_dict()


def listed(tensors):
    return {name: value.tolist() for name, value in tensors.items()}


def same(left, right):
    left, right = state_dict(left), state_dict(right)
    return left.keys() == right.keys() and all(np.array_equal(left[k], right[k]) for k in left)


def part(tensors, prefix):
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


SAVERS = {
    "plain.pt": torch.save,
    "UPPER.PTH": torch.save,
    "a.safetensors": save_file,
    "a.npz": lambda w, path: np.savez(path, **w),
    "a.json": lambda w, path: path.write_text(json.dumps(listed(w))),
    "windows.json": lambda w, path: path.write_text(json.dumps(listed(w)), "utf-16"),
    "checkpoint.ckpt": lambda w, path: torch.save(
        {"epoch": 3, "state_dict": w, "optimizer": {"state": {}, "param_groups": []}}, path
    ),
    "apart.pt": lambda w, path: torch.save({"lstm": part(w, "body."), "fc": part(w, "fc.")}, path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_kind_of_file_gives_the_same_network(tmp_path, name):
    SAVERS[name](weights(), tmp_path / name)
    assert same(read_network(tmp_path / name), read_network(weights()))


def test_bfloat16_is_widened(tmp_path):
    narrow = {name: value.bfloat16() for name, value in weights().items()}
    save_file(narrow, tmp_path / "a.safetensors")
    assert same(read_network(tmp_path / "a.safetensors"), read_network(narrow))


def test_a_cell_and_a_missing_head():
    network = read_network(torch.nn.LSTMCell(2, 3))
    assert (network.inputs, network.describe()) == (2, "LSTM, 3 units")
    assert np.array_equal(network.head, np.eye(3))


def test_cells_select_rows_of_the_identity():
    network = read_network(weights(), cells=[2, 0])
    assert network.measures_cells
    assert same(network, read_network(weights(), D=[[0, 0, 1], [1, 0, 0]]))


def test_a_skip_that_the_file_declares_is_used_unless_overruled(tmp_path):
    path = tmp_path / "amplifier.json"
    path.write_text(json.dumps({"model_data": {"skip": 1}, "state_dict": listed(weights())}))
    assert read_network(path).skip.tolist() == [[1.0]]
    assert read_network(path, skip=False).skip is None


def test_a_learned_skip_brings_its_bias():
    tensors = weights(skip=torch.nn.Linear(1, 1))
    network = read_network(tensors)
    assert network.skip == tensors["skip.weight"].item()
    assert network.head_bias == pytest.approx((tensors["fc.bias"] + tensors["skip.bias"]).item())


def test_a_network_survives_its_own_state_dict_and_loads_into_torch():
    core = torch.nn.LSTM(2, 5, num_layers=2, proj_size=3)
    network = read_network(weights(core), lags=1, skip=True, input_mean=2, output_scale=3)
    arrays = state_dict(network)
    assert same(read_network(arrays), network)
    core.load_state_dict({name: torch.tensor(arrays[name]) for name in core.state_dict()})


@pytest.mark.parametrize(
    ("tensors", "options", "message"),
    [
        (weights(torch.nn.LSTM(1, 3, bidirectional=True)), {}, "bidirectional.*l0_reverse"),
        (weights(norm=torch.nn.LayerNorm(3)), {}, "unused: norm.weight, norm.bias"),
        (weights(fc2=torch.nn.Linear(3, 3)), {}, "unused: fc.weight.*fc2.weight"),
        (weights(embed=torch.nn.Linear(4, 1)), {}, "unused: embed.weight"),
        (weights(second=torch.nn.GRU(3, 3)), {}, "second.weight_ih_l0.*unused"),
        (weights() | {"h0": torch.zeros(1, 3)}, {}, "unused: h0"),
        (weights(torch.nn.RNN(1, 3)), {}, "neither an LSTM's"),
        (part(weights(), "fc."), {}, "no LSTM or GRU"),
        (weights() | {"fc.bias": torch.tensor([np.nan])}, {}, "fc.bias.*not finite"),
        (weights() | {"fc.bias": "text"}, {}, "fc.bias.*not an array"),
        (weights() | {"body.rnn.bias_hh_l0": torch.zeros(5)}, {}, r"bias_hh_l0 has shape \(5,\)"),
        (weights(torch.nn.GRU(1, 3)), {"cells": 0}, "GRU has no cell state"),
        (weights(), {"cells": 3}, "from 0 to 2"),
        (weights(), {"cells": 0, "D": [1, 0, 0]}, "not both"),
        (weights(), {"D": [1, 0]}, r"D has shape \(1, 2\)"),
        (weights(), {"lags": 1}, "lags=1 does not fit"),
        (weights(), {"input_scale": 0}, "above zero"),
        (weights(), {"output_mean": [1, 2]}, "output_mean needs one"),
        (torch.nn.LSTM(1, 513).state_dict(), {}, "limit is 1024"),
    ],
)
def test_what_cannot_be_tracked_is_refused_by_name(tensors, options, message):
    with pytest.raises(InputError, match=message):
        read_network(tensors, **options)


def test_a_pickled_module_is_never_loaded(tmp_path):
    torch.save(torch.nn.LSTM(1, 3), tmp_path / "whole.pt")
    with pytest.raises(InputError, match=r"model\.state_dict"):
        read_network(tmp_path / "whole.pt")


@pytest.mark.parametrize("suffix", [".pt", ".safetensors", ".npz", ".json", ".onnx"])
@pytest.mark.parametrize("content", [b"", b"not a model\nat all"])
def test_a_damaged_file_gets_one_line(tmp_path, suffix, content):
    path = tmp_path / f"broken{suffix}"
    path.write_bytes(content)
    with pytest.raises(InputError, match="broken") as error:
        read_network(path)
    assert "\n" not in str(error.value)


def sequence(*layers):
    return torch.nn.Sequential(*layers)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (weights(act=torch.nn.Tanh()), "act has no weights"),
        (dict(weights(fc=sequence(torch.nn.ReLU(), torch.nn.Linear(3, 1)))), "fc.0 has no weights"),
        (weights(fc=sequence(torch.nn.Linear(3, 1), torch.nn.Sigmoid())), "fc.1 has no weights"),
        (weights(torch.nn.LSTM(3, 3), fc=torch.nn.Linear(3, 3)), "fc.weight could be an input"),
        ({"model": weights(), "mu": 0.5}, "mu beside"),
        (
            {"model": weights(), "scaler": {"data_min": [1.0], "span": np.ones(1)}},
            "min, scaler.span",
        ),
        ({"model": weights(), "config": {"activation": "relu"}}, "config.activation"),
    ],
)
def test_an_open_structure_is_asked_about(tmp_path, content, named):
    torch.save(content, tmp_path / "model.pt")
    with pytest.raises(InputError, match=f"{named}.*plain=true"):
        read_network(tmp_path / "model.pt")
    assert read_network(tmp_path / "model.pt", plain=True).size == 6


def test_a_standardiser_beside_the_weights_is_used_and_the_rest_of_a_checkpoint_is_not(tmp_path):
    scaler = {"x_mean": np.array([[5.0]]), "X_std": np.float32(2), "y_mean": 3, "y_std": [4.0]}
    training = {"loss": np.float64(0.1), "val_losses": np.ones((3, 2)).T, "max_epochs": 9}
    training["scaler"] = {"scale": 65536.0, "growth_factor": 2.0}
    content = {"model": weights(dropout=torch.nn.Dropout()), **scaler, **training}
    torch.save(content, tmp_path / "model.pt")
    scaling = {"input_mean": 5, "input_scale": 2, "output_mean": 3, "output_scale": 4}
    assert same(read_network(tmp_path / "model.pt"), read_network(weights(), **scaling))


def test_an_object_in_a_checkpoint_is_named_and_never_built(tmp_path):
    torch.save({"model": weights(), "share": Fraction(1, 2)}, tmp_path / "model.pt")
    with pytest.raises(InputError, match=r"holds fractions\.Fraction"):
        read_network(tmp_path / "model.pt")


def test_a_masked_weight_is_refused():
    with pytest.raises(InputError, match="masked"):
        read_network(weights() | {"fc.bias": np.ma.array([1.0], mask=True)})
