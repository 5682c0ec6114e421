"""From a PyTorch state dict to a `Network` and back. No weight is ever left unused in silence."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from estimator.nn.network import Floats, Layer, Network, Scaling
from estimator.nn.weight_files import read_state_dict
from rnnlab.errors import InputError

_RECURRENT = re.compile(r"(.*?)((?:weight|bias)_(?:ih|hh)|weight_hr)(?:_l(\d+))?(_reverse)?")
_SETTINGS = ("input_mean", "input_scale", "output_mean", "output_scale", "lags", "D")


def read_network(
    model: Any,
    *,
    cells: ArrayLike | None = None,
    D: ArrayLike | None = None,
    skip: ArrayLike | None = None,
    lags: int | None = None,
    input_mean: ArrayLike | None = None,
    input_scale: ArrayLike | None = None,
    output_mean: ArrayLike | None = None,
    output_scale: ArrayLike | None = None,
) -> Network:
    """The network in a torch module, a state dict or a file. Options overrule what it holds.

    `cells` (their numbers) or `D` (outputs, cells) measures y = D c in place of the head. `skip`
    adds the scaled input to the output: True, False, or a matrix (outputs, inputs).
    """
    content = read_state_dict(Path(model)) if isinstance(model, str | Path) else model
    content = content.state_dict() if hasattr(content, "state_dict") else content
    if not isinstance(content, Mapping):
        raise InputError(f"a model is a torch module, a state dict or a path, not {type(model)}")
    arrays = _arrays(content)
    given = input_mean, input_scale, output_mean, output_scale, lags, D
    settings = {name: arrays.pop(name) for name in _SETTINGS if name in arrays}
    settings |= {
        k: np.array(v, float) for k, v in zip(_SETTINGS, given, strict=True) if v is not None
    }

    delays = tuple(arrays.pop("delays", np.zeros(0)).astype(int).tolist())
    layers = _take_layers(arrays)
    stored_skip, skip_bias = _take_linear(arrays, [name for name in arrays if "skip" in name])
    hidden = layers[-1].hidden
    heads = [name for name, array in arrays.items() if array.shape[1:] == (hidden,)]
    head, bias = _take_linear(arrays, heads)
    if arrays:
        raise InputError(
            f"the model holds weights that would be left unused: {_listed(list(arrays))}. Only one "
            "LSTM or GRU with at most one linear head on its last h can be tracked"
        )
    if skip_bias is not None:
        bias = skip_bias if bias is None else bias + skip_bias

    if cells is not None and D is not None:
        raise InputError("give cells= or D=, not both")
    measurement = settings.get("D") if cells is None else _selection(cells, layers)
    if measurement is not None:
        if not layers[0].cells:
            raise InputError("a GRU has no cell state, so cells= and D= do not apply")
        head, bias = np.atleast_2d(measurement), None
    head = np.eye(hidden) if head is None else head

    lags = int(settings.get("lags", 0))
    if skip is None:  # a JSON model may describe itself, as those of GuitarML do
        described = content.get("model_data")
        declared = isinstance(described, Mapping) and bool(described.get("skip"))
        skip = declared if stored_skip is None else stored_skip
    inputs = layers[0].weight_ih.shape[1] // max(lags + 1, 1)
    return Network(
        layers,
        head,
        bias,
        measures_cells=measurement is not None,
        skip=_skip_matrix(skip, len(head), inputs),
        lags=lags,
        delays=delays,
        input_scaling=Scaling(settings.get("input_mean", 0.0), settings.get("input_scale", 1.0)),
        output_scaling=Scaling(settings.get("output_mean", 0.0), settings.get("output_scale", 1.0)),
    )


def state_dict(network: Network) -> dict[str, Floats]:
    """The layers under the names of `torch.nn.LSTM`, then the head, the scaling and the lags."""
    arrays: dict[str, Any] = {
        f"{name}_l{number}": value
        for number, layer in enumerate(network.layers)
        for name, value in vars(layer).items()
    }
    if network.measures_cells:
        arrays["D"] = network.head
    else:
        arrays |= {"head.weight": network.head, "head.bias": network.head_bias}
    arrays |= {"skip.weight": network.skip, "lags": network.lags, "delays": network.delays or None}
    arrays["input_mean"], arrays["input_scale"] = network.input_scaling.table(network.inputs)
    arrays["output_mean"], arrays["output_scale"] = network.output_scaling.table(network.outputs)
    return {k: np.array(v, np.float64, order="C") for k, v in arrays.items() if v is not None}


def _arrays(content: Mapping[str, Any]) -> dict[str, Floats]:
    """Every entry in float64. Of a checkpoint, the one entry that is a recurrent state dict."""
    inner = {
        name: value
        for name, value in content.items()
        if isinstance(value, Mapping) and any(_RECURRENT.fullmatch(str(key)) for key in value)
    }
    if len(inner) > 1:
        raise InputError(f"the checkpoint holds several models ({_listed(list(inner))}): save one")
    if inner:
        content = {**next(iter(inner.values())), **_weights_beside(content, next(iter(inner)))}
    arrays = {}
    for name, value in content.items():
        try:
            plain = value.detach().cpu().double().numpy() if hasattr(value, "detach") else value
            arrays[str(name)] = np.array(plain, np.float64)
        except (TypeError, ValueError):
            raise InputError(f"the model's entry {name!r} is not an array of numbers") from None
        if not np.isfinite(arrays[str(name)]).all():
            raise InputError(f"the model's entry {name!r} holds values that are not finite")
    return arrays


def _weights_beside(checkpoint: Mapping[str, Any], model: str) -> dict[str, Any]:
    """A checkpoint's other modules and scaling, such as a head; not its epoch or optimiser."""
    found = {name: value for name, value in checkpoint.items() if name in _SETTINGS}
    for name, value in checkpoint.items():
        if name != model and isinstance(value, Mapping):
            weights = (key for key in value if str(key).rpartition(".")[2] in ("weight", "bias"))
            found |= {f"{name}.{key}": value[key] for key in weights if np.ndim(value[key])}
    return found


def _take_layers(arrays: dict[str, Floats]) -> tuple[Layer, ...]:
    """Remove the recurrent layers from `arrays`."""
    matches = [match for name in arrays if (match := _RECURRENT.fullmatch(name))]
    if not matches:
        raise InputError(
            "no LSTM or GRU in the model: no entry ends in weight_ih_l0 or weight_hh_l0 "
            f"(it holds {_listed(list(arrays))})"
        )
    if backward := [match[0] for match in matches if match[4]]:
        raise InputError(
            f"the network is bidirectional ({_listed(backward)}): its state depends on later "
            "rows, so no observer can track it"
        )
    if others := [match[0] for match in matches if match[1] != matches[0][1]]:
        raise InputError(
            f"the model holds more than one recurrent module: beside {matches[0][0]}, "
            f"{_listed(others)} would be left unused"
        )
    layers: list[Layer] = []
    for number in range(len({int(match[3] or 0) for match in matches})):
        parts = {m[2]: arrays.pop(m[0]) for m in matches if int(m[3] or 0) == number}
        for name in ("weight_ih", "weight_hh"):
            if np.ndim(parts.get(name, 0)) != 2:
                raise InputError(f"the model has no matrix {matches[0][1]}{name}_l{number}")
        layers.append(Layer(**parts))
        _check_layer(layers[-1], layers[0], number)
    return tuple(layers)


def _check_layer(layer: Layer, first: Layer, number: int) -> None:
    if first.weight_hr is not None and first.weight_hr.ndim != 2:
        raise InputError("weight_hr_l0 is not a matrix")
    rows, hidden, units = len(first.weight_hh), first.hidden, first.units
    if not units or rows not in (4 * units, 3 * units if first.weight_hr is None else None):
        raise InputError(
            f"weight_hh_l0 has shape {first.weight_hh.shape}, which is neither an LSTM's "
            "(4 · units rows) nor a GRU's (3 · units rows)"
        )
    shapes = {
        "weight_ih": (rows, hidden if number else max(first.weight_ih.shape[1], 1)),
        "weight_hh": (rows, hidden),
        "bias_ih": (rows,),
        "bias_hh": (rows,),
        "weight_hr": None if first.weight_hr is None else (hidden, units),
    }
    for name, wanted in shapes.items():
        value = getattr(layer, name)
        shape = None if value is None else value.shape
        if shape != wanted and not (value is None and name.startswith("bias")):
            raise InputError(f"{name}_l{number} has shape {shape}, but the layer needs {wanted}")


def _take_linear(
    arrays: dict[str, Floats], names: list[str]
) -> tuple[Floats | None, Floats | None]:
    """Remove a linear layer's weight and bias, if just one of `names` is such a weight."""
    weights = [name for name in names if name.endswith("weight") and arrays[name].ndim == 2]
    if len(weights) != 1:
        return None, None
    return arrays.pop(weights[0]), arrays.pop(weights[0].removesuffix("weight") + "bias", None)


def _selection(cells: ArrayLike, layers: tuple[Layer, ...]) -> Floats:
    """The rows of the identity that pick `cells`."""
    count, chosen = sum(layer.units for layer in layers), np.ravel(cells)
    if not np.isin(chosen, np.arange(count)).all():
        raise InputError(f"cells= needs whole numbers from 0 to {count - 1}")
    return np.eye(count)[chosen.astype(int)]


def _skip_matrix(skip: ArrayLike, outputs: int, inputs: int) -> Floats | None:
    """One number adds that multiple of input k to output k."""
    matrix = np.array(skip, float)
    if not matrix.any():
        return None
    return matrix.item() * np.eye(outputs, inputs) if matrix.size == 1 else np.atleast_2d(matrix)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 6} more" if len(names) > 6 else ""
    return (", ".join(map(str, names[:6])) or "nothing") + more
