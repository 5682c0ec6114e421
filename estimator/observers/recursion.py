"""The observer's recursion. The compiled observer, the torch module, CasADi and C all run this.

    x̂_t = advance(x̂_{t−1}, u_t)        ŷ_t = measure(x̂_t)        the gain acts on r_t = y_t − ŷ_t

u, y and ŷ are in the plant's units. An input that is not finite keeps its last value, and an
output that is not finite, or that the watch skips, is no measurement.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from estimator.nn.equations import Array, advance, measure, split
from estimator.nn.network import Network
from estimator.observers import expressions
from estimator.observers.expressions import Expression
from estimator.observers.gains import Gain, Memory, Row
from estimator.observers.watch import Watch

FORECASTING = ("state", "past", "input", "rows", "correction")  # the parts that `predict` uses


def first_memory(network: Network, gain: Gain, watch: Watch | None) -> Memory:
    """The memory before the first row. It begins with the parts in FORECASTING."""
    widths = {
        "state": network.size + network.disturbances,
        "past": network.inputs * network.history,
        "input": network.inputs,
        "rows": 1,
    }
    memory = {name: np.zeros((1, width)) for name, width in widths.items()}
    if network.start is not None:
        memory["state"][0, : network.size] = network.start
    return memory | gain.memory(network) | (watch.memory() if watch else {})


def transition(
    xp: Any, network: Network, gain: Gain, memory: Memory, scaled: Array
) -> tuple[Memory, Array, Array]:
    """The model's step on a scaled input: the parts that change, the features, and ŷ."""
    recent = features = xp.hstack([scaled, memory["past"]])
    if any(network.delays):
        features = xp.hstack([recent[:, tap : tap + 1] for tap in network.taps.tolist()])
    owed, boxes = memory.get("correction"), gain.boxes(xp, features)
    state = advance(xp, network, memory["state"], features, owed, boxes)
    if network.disturbance and network.disturbance.hold and "rows" in memory:
        own, integrators, rest = split(state, [network.size, network.outputs, state.shape[1]])
        released = memory["rows"] > int(network.disturbance.hold) - 1
        state = xp.hstack([own, integrators * released, rest])
    changes = {"state": state, "past": recent[:, : memory["past"].shape[1]]}
    if owed is not None:
        changes["correction"] = xp.zeros_like(owed)
    return changes, features, network.output_scaling.to_plant(measure(xp, network, state, features))


def predict(
    xp: Any, network: Network, gain: Gain, memory: Memory, u: Array
) -> tuple[Memory, Array, Array]:
    """A row with no measurement: the next memory, the features, and ŷ."""
    scaled = xp.where(xp.isfinite(u), network.input_scaling.to_network(u), memory["input"])
    if network.history:  # row 0 stands in for earlier rows
        first = xp.hstack([scaled] * network.history)
        memory = memory | {"past": xp.branch(memory["rows"] > 0, memory["past"], first)}
    changes, features, prediction = transition(xp, network, gain, memory, scaled)
    changes |= {"input": scaled, "rows": memory["rows"] + 1}
    return memory | changes, features, prediction


def step(
    xp: Any, network: Network, gain: Gain, watch: Watch | None, memory: Memory, u: Array, y: Array
) -> tuple[Memory, Array]:
    """One row: the next memory, and the output that was predicted before `y` was used."""
    after, features, prediction = predict(xp, network, gain, memory, u)
    measured = xp.isfinite(y)
    residual = xp.where(measured, y - prediction, 0.0) / network.output_scaling.scale
    if watch:
        reading = network.output_scaling.to_network(y)
        measured, changes = watch.screen(xp, memory, u, reading, residual, after["state"])
        after, residual = after | changes, xp.where(measured, residual, 0.0)
    row = Row(features, after["state"], residual, measured)
    return after | gain.update(xp, network, memory, row), prediction


def recorded(
    function: Callable[[Memory, Expression, Expression], tuple[Memory, Expression]],
    start: Memory,
    network: Network,
) -> tuple[list[Expression], Expression, Expression]:
    """`function(memory, u, y)` as expressions: its three symbols, the next memory, its result."""
    widths = [part.shape[1] for part in start.values()]
    symbols = [*map(expressions.symbol, (sum(widths), network.inputs, network.outputs))]
    memory = dict(zip(start, split(symbols[0], widths), strict=True))
    after, result = function(memory, *symbols[1:])
    return symbols, expressions.hstack([after[name] for name in start]), result
