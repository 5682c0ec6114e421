"""One step of a recurrent network and of its observers, over any array namespace `xp`.

`xp` needs `tanh`, `minimum`, `maximum` and `hstack`: NumPy and torch serve as they are. Arrays
have two axes, (batch, size), and are in the network's own units. A state is one row
x = (c of every layer, h of every layer). The functions of single neurons also take scalars,
which is how `kernels` compiles them.
"""

from typing import Any, NamedTuple

Array = Any  # an array of the namespace in use


class Matrices(NamedTuple):
    """A network's weights, laid out for row vectors."""

    gates: tuple[Array, ...]  # for each layer (inputs + hidden, 4 units), applied to (input, h)
    biases: tuple[Array, ...]  # for each layer (1, 4 units)
    projections: tuple[Array, ...]  # for each layer (units, hidden); empty without `proj_size`
    readout: Array  # (state + features, outputs), applied to (x, input)
    offset: Array  # (1, outputs)
    cells: int  # how many entries of x are cell states; 0 for a GRU


def sigmoid(xp: Any, a: Array) -> Array:
    """σ(a) = ½ + ½ tanh(a / 2), which cannot overflow."""
    return 0.5 + 0.5 * xp.tanh(0.5 * a)


def clip(xp: Any, a: Array, low: Array, high: Array) -> Array:
    """The point of [low, high] nearest to `a`."""
    return xp.minimum(xp.maximum(a, low), high)


def lstm_cell(xp: Any, i: Array, f: Array, g: Array, c: Array) -> Array:
    """c⁺ = σ(f) c + σ(i) tanh(g)."""
    return sigmoid(xp, f) * c + sigmoid(xp, i) * xp.tanh(g)


def lstm_hidden(xp: Any, o: Array, c: Array) -> Array:
    """h = σ(o) tanh(c)."""
    return sigmoid(xp, o) * xp.tanh(c)


def gru_hidden(xp: Any, r: Array, z: Array, n_input: Array, n_hidden: Array, h: Array) -> Array:
    """h⁺ = n + σ(z) (h − n), where n = tanh(n_input + σ(r) n_hidden)."""
    n = xp.tanh(n_input + sigmoid(xp, r) * n_hidden)
    return n + sigmoid(xp, z) * (h - n)


def clamped_hidden(xp: Any, o: Array, c: Array, box: Array) -> Array:
    """h with c and h held to `box`: the least and greatest c, then the least and greatest h."""
    return clip(xp, lstm_hidden(xp, o, clip(xp, c, box[0], box[1])), box[2], box[3])


def advance(
    xp: Any,
    matrices: Matrices,
    state: Array,
    features: Array,
    kick: Array | None = None,
    box: Array | None = None,
) -> Array:
    """The state after one more input, as `torch.nn.LSTM` or `torch.nn.GRU` computes it.

    With the last two arguments it is the predictor that a certificate covers (one layer):

        ĉ_t = cell(ĉ_{t−1}, ĥ_{t−1}, u_t) + kick,    kick = K (y_{t−1} − ŷ_{t−1}),

    and ĥ_t is held to the certificate's box. ĉ itself is not clamped.
    """
    layers, cells = len(matrices.gates), matrices.cells
    hidden = (state.shape[1] - cells) // layers
    below, new_cells, new_hidden = features, [], []
    for layer, (weight, bias) in enumerate(zip(matrices.gates, matrices.biases, strict=True)):
        units = weight.shape[1] // 4
        h = state[:, cells + layer * hidden : cells + (layer + 1) * hidden]
        arguments = xp.hstack([below, h]) @ weight + bias
        i, f, g, o = (arguments[:, k * units : (k + 1) * units] for k in range(4))
        if cells:
            c = lstm_cell(xp, i, f, g, state[:, layer * units : (layer + 1) * units])
            c = c if kick is None else c + kick
            below = lstm_hidden(xp, o, c) if box is None else clamped_hidden(xp, o, c, box)
            below = below @ matrices.projections[layer] if matrices.projections else below
            new_cells.append(c)
        else:
            below = gru_hidden(xp, i, f, g, o, h)
        new_hidden.append(below)
    return xp.hstack(new_cells + new_hidden)


def measure(xp: Any, matrices: Matrices, state: Array, features: Array) -> Array:
    """ŷ = head(h) or D c, plus any skip from the input."""
    return xp.hstack([state, features]) @ matrices.readout + matrices.offset


def basis(xp: Any, mixing: Array, state: Array, features: Array) -> Array:
    """φ = tanh((x, features, 1) · mixing), the functions of the state that a gain is built from."""
    return xp.tanh(xp.hstack([state, features]) @ mixing[:-1] + mixing[-1:])


def products(xp: Any, residual: Array, phi: Array) -> Array:
    """r ⊗ φ. A scheduled gain's correction is this times the matrix of its stage."""
    return xp.hstack([residual[:, k : k + 1] * phi for k in range(residual.shape[1])])


def confine(xp: Any, corrected: Array, state: Array, low: Array, high: Array) -> Array:
    """A corrected state, kept from moving farther outside [low, high] than `state` was."""
    return clip(xp, corrected, xp.minimum(low, state), xp.maximum(high, state))
