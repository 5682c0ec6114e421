"""From a state dict to a `Network`, and back.

A state dict holds weights, not what `forward` does with them. So it is read as recurrent layers and
a linear head, and only if nothing in it points to more. No entry is left unused.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from estimator.nn import equations
from estimator.nn.network import Floats, Graph, Layer, Network, Operation, Scaling, check_shape
from estimator.nn.records import as_floats
from rnnlab.errors import InputError

_RECURRENT = re.compile(
    r"(.*?)((?:weight|bias)_(?:ih|hh)|weight_hr|reset_first)(?:_l(\d+))?(_reverse)?"
)
_SETTINGS = ("input_mean", "input_scale", "output_mean", "output_scale", "lags", "D")
_STANDARDISER = re.compile(r"(?:(x|u|in|inputs?)|y|out|outputs?|targets?)_(mean|std)", re.I)
# Words in a name that tell of scaling or structure; of training; and of layers that do nothing.
_TELLING = re.compile(
    r"mean|std|scal|norm|stat(?!e)|offset|shift|cent(er|re)|activ|(\b|_)(min|max|mu|sigma|var)(\b|_)",
    re.I,
)
_TRAINING = re.compile(
    r"optim|opt\b|sched|loss|epoch|grad|rng|random|hist|callback|loop|metric|score|best|err|mse|"
    r"len|step|iter|(\b|_)lr(\b|_)",
    re.I,
)
_INERT = re.compile(r"drop|loss|criterion|metric", re.I)
_WHOLE = "Hand over the module itself from Python, or export it to .onnx"


def read_arrays(content: Mapping[str, Any], *, plain: bool = False) -> Network:
    """The network in a state dict or a checkpoint. `plain` answers what that leaves open."""
    weights, beside, doubts = _unpacked(content)
    arrays = {str(name): _array(name, value) for name, value in {**weights, **beside}.items()}
    doubts += [] if "graph.width" in weights else _weightless(weights)
    settings = {k: arrays.pop(k) for k in (*_SETTINGS, "delays", "start", "window") if k in arrays}
    graph = _take_graph(arrays)
    layers = _take_layers(arrays, chained=graph is None)
    skip, skip_bias = _take_linear(arrays, [name for name in arrays if "skip" in name])
    hidden, width = layers[-1].hidden, layers[0].weight_ih.shape[1]
    heads = [name for name, array in arrays.items() if graph or array.shape[1:] == (hidden,)]
    head, bias = _take_linear(arrays, heads)
    if arrays:
        raise InputError(
            f"the model holds weights that would be left unused: {_listed(list(arrays))}. A state "
            f"dict is read only as one LSTM or GRU with a linear head. {_WHOLE}"
        )
    if head is not None and head.shape == (width, width) and "head" not in heads[0]:
        doubts.append(f"{heads[0]} could be an input layer as well as the head")
    if doubts and not plain:
        raise InputError(
            f"the state dict leaves the model open: {'; '.join(doubts[:3])}. {_WHOLE}; or, if it "
            "is only the recurrent layers and then a linear head, give plain=true and any scaling"
        )
    head = settings.get("D", np.eye(hidden) if head is None else head)
    if skip_bias is not None:
        bias = skip_bias if bias is None else bias + skip_bias
    described = content.get("model_data")  # a JSON model may describe itself, as GuitarML's do
    if skip is None and isinstance(described, Mapping) and described.get("skip"):
        skip = np.eye(len(head), width)
    network = Network(
        layers,
        np.atleast_2d(head),
        None if "D" in settings else bias,
        measures_cells="D" in settings,
        skip=skip,
        lags=int(settings.get("lags", 0)),
        input_scaling=_scaling(settings, "input"),
        output_scaling=_scaling(settings, "output"),
        delays=tuple(map(int, settings.get("delays", ()))),
        graph=graph,
        start=settings.get("start"),
        window=int(settings["window"]) if "window" in settings else None,
    )
    if graph:
        _check_graph(network)
    return network


def state_dict(network: Network) -> dict[str, Floats]:
    """The layers under the names of `torch.nn.LSTM`, then all else but a disturbance."""
    arrays: dict[str, Any] = {
        f"{name}_l{number}": value
        for number, layer in enumerate(network.layers)
        for name, value in vars(layer).items()
        if value is not False
    }
    if network.measures_cells:
        arrays["D"] = network.head
    else:
        arrays |= {"head.weight": network.head, "head.bias": network.head_bias}
    arrays |= {"skip.weight": network.skip, "lags": network.lags, "delays": network.delays or None}
    arrays |= {"start": network.start, "window": network.window}
    arrays["input_mean"], arrays["input_scale"] = network.input_scaling.table(network.inputs)
    arrays["output_mean"], arrays["output_scale"] = network.output_scaling.table(network.outputs)
    if graph := network.graph:
        arrays |= {"graph.width": graph.width, "graph.read": graph.read}
        for number, operation in enumerate(graph.operations, 1):
            kind, *parts = vars(operation).values()
            names = (f"graph.{number}.{name}" for name in (kind, "weight", "bias"))
            arrays |= dict(zip(names, parts, strict=True))
    return {k: np.array(v, np.float64, order="C") for k, v in arrays.items() if v is not None}


def _unpacked(content: Mapping[str, Any]) -> tuple[Mapping[str, Any], dict[str, Any], list[str]]:
    """A checkpoint's recurrent state dict, the weights and scaling beside it, and any doubts."""
    inner = [
        name
        for name, value in content.items()
        if isinstance(value, Mapping) and any(_RECURRENT.fullmatch(str(key)) for key in value)
    ]
    if len(inner) > 1:
        raise InputError(f"the checkpoint holds several models ({_listed(inner)}): save one")
    if not inner:
        return content, {}, []
    beside, unknown = {}, []
    for name, value in _leaves({k: v for k, v in content.items() if k != inner[0]}):
        tensor = len(getattr(value, "shape", ())) > 0
        tensor |= isinstance(value, list) and any(isinstance(x, float | list) for x in value)
        if match := _STANDARDISER.fullmatch(name):
            side, part = "input" if match[1] else "output", match[2].lower().replace("std", "scale")
            name = f"{side}_{part}"
        if name in beside:
            unknown.append(name)
        elif name in _SETTINGS:
            beside[name] = value if name == "D" else np.squeeze(_array(name, value))
        elif name.endswith((".weight", ".bias")) and tensor:
            beside[name] = value
        elif (tensor or _TELLING.search(name)) and not _TRAINING.search(name):
            unknown += [] if value is None or value is False else [name]
    doubts = [f"{_listed(unknown)} beside the weights may be a scaler"] if unknown else []
    return content[inner[0]], beside, doubts


def _leaves(content: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in content.items():
        if not isinstance(value, Mapping):
            yield f"{prefix}{name}", value
        elif "growth_factor" not in value:  # torch's scaler of the loss
            yield from _leaves(value, f"{prefix}{name}.")


def _weightless(weights: Mapping[str, Any]) -> list[str]:
    """Layers with no weights: torch lists them beside a state dict, or they are gaps in numbers."""
    modules = {
        str(name)[: dot.start()] for name in weights for dot in re.finditer(r"\.", str(name))
    }
    known = set(getattr(weights, "_metadata", ())) - {""}
    for parent, dot, number in (name.rpartition(".") for name in modules):
        if number.isdecimal() and int(number) > 0:
            known.add(f"{parent}{dot}{int(number) - 1}")
    parents = {name.rpartition(".")[0] for name in known}
    empty = {name for name in known - modules - parents if name[-1].isdecimal() or name[0] != "_"}
    hidden = sorted(name for name in empty if not _INERT.search(name))
    return [f"{_listed(hidden)} has no weights, and may be an activation"] if hidden else []


def _array(name: str, value: Any) -> Floats:
    plain = value.detach().cpu().double().numpy() if hasattr(value, "detach") else value
    try:
        array = as_floats(plain, name).copy()
    except InputError:
        raise InputError(f"the model's entry {name!r} is not an array of numbers") from None
    if not np.isfinite(array).all():
        raise InputError(f"the model's entry {name!r} holds values that are masked or not finite")
    return array


def _scaling(settings: Mapping[str, Floats], side: str) -> Scaling:
    """What all columns share is one number, so that `lags=` or `cells=` may change their count."""
    parts = settings.get(f"{side}_mean", np.zeros(1)), settings.get(f"{side}_scale", np.ones(1))
    return Scaling(*(part.flat[0] if len(np.unique(part)) == 1 else part for part in parts))


def _take_layers(arrays: dict[str, Floats], *, chained: bool) -> tuple[Layer, ...]:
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
            f"{_listed(others)} would be left unused. {_WHOLE}"
        )
    layers: list[Layer] = []
    for number in range(len({int(match[3] or 0) for match in matches})):
        parts: dict[str, Any] = {
            m[2]: arrays.pop(m[0]) for m in matches if int(m[3] or 0) == number
        }
        for name in {"weight_ih", "weight_hh"} | (parts.keys() & {"weight_hr"}):
            if np.ndim(parts.get(name, 0)) != 2:
                raise InputError(f"the model has no matrix {matches[0][1]}{name}_l{number}")
        layer = replace(Layer(**parts), reset_first="reset_first" in parts)
        inputs = layers[-1].hidden if layers and chained else max(layer.weight_ih.shape[1], 1)
        _check_layer(layer, inputs, number)
        layers.append(layer)
    return tuple(layers)


def _check_layer(layer: Layer, inputs: int, number: int) -> None:
    rows, units = len(layer.weight_hh), layer.units
    if not units or rows not in (4 * units, 3 * units if layer.weight_hr is None else None):
        raise InputError(
            f"weight_hh_l{number} has shape {layer.weight_hh.shape}, which is neither an LSTM's "
            "(4 · units rows) nor a GRU's (3 · units rows)"
        )
    shapes = {"weight_ih": (rows, inputs), "bias_ih": (rows,), "bias_hh": (rows,)}
    for name, shape in (shapes | {"weight_hr": (layer.hidden, units)}).items():
        check_shape(f"{name}_l{number}", getattr(layer, name), shape)


def _take_linear(
    arrays: dict[str, Floats], names: list[str]
) -> tuple[Floats | None, Floats | None]:
    """Remove a linear layer's weight and bias, if just one of `names` is such a weight."""
    weights = [name for name in names if name.endswith("weight") and arrays[name].ndim == 2]
    if len(weights) != 1:
        return None, None
    return arrays.pop(weights[0]), arrays.pop(weights[0].removesuffix("weight") + "bias", None)


def _take_graph(arrays: dict[str, Floats]) -> Graph | None:
    """Remove the graph that `state_dict` wrote, if there is one."""
    if not arrays.keys() >= {"graph.width", "graph.read"}:
        return None
    kinds = "layer", "cells", *equations.FUNCTIONS
    operations: list[Operation] = []
    while found := [x for x in kinds if f"graph.{len(operations) + 1}.{x}" in arrays]:
        names = (f"graph.{len(operations) + 1}.{name}" for name in (found[0], "weight", "bias"))
        sources, weight, bias = (arrays.pop(name, None) for name in names)
        operations.append(Operation(found[0], _whole(sources), weight, bias))
    width, read = (_whole(arrays.pop(f"graph.{name}")) for name in ("width", "read"))
    return Graph(width[0], tuple(operations), read)


def _whole(array: Any) -> tuple[Any, ...]:
    return tuple(map(int, np.ravel(array)))


def _check_graph(network: Network) -> None:
    state, features = np.zeros((1, network.size)), np.zeros((1, network.width))
    try:
        with np.errstate(all="ignore"):
            equations.measure(
                np, network, equations.advance(np, network, state, features), features
            )
    except (ValueError, IndexError, AttributeError, NameError) as error:
        raise InputError(f"the model's graph is damaged: {error}") from None


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 6} more" if len(names) > 6 else ""
    return (", ".join(map(str, names[:6])) or "nothing") + more
