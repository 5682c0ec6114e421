"""A machine as a synthesisable Verilog-2001 module."""

import json
import re
from collections.abc import Sequence

import numpy as np

from rnnfsm.machine.formats.transitions import bit_width
from rnnfsm.machine.mealy import Machine

TEMPLATE = """\
// A Mealy machine: `out` answers `in` at once, and the state moves on the rising edge of `clk`.
// On a transition that is not defined, `specified` and `out` are 0 and the state holds.
{legend}
module machine (
    input  wire clk,
    input  wire reset,  // synchronous, active high
    input  wire [{inputs}:0] in,
    output wire [{outputs}:0] out,
    output wire specified
);
    reg  [{states}:0] state = {initial};
    wire [{states}:0] next;

    assign {{specified, next, out}} = step(state, in);

    always @(posedge clk) state <= reset ? {initial} : next;

    function [{top}:0] step(input [{states}:0] current, input [{inputs}:0] symbol);
        case ({{current, symbol}})
{cases}
            default: step = {{1'b0, current, {zeros}}};
        endcase
    endfunction
endmodule
"""


def write_verilog(machine: Machine) -> str:
    """Users' text appears only in comments, quoted, so that none of it can become code."""
    outputs = machine.built_outputs
    state_width, state = _number(range(len(machine.states)))
    input_width, letter = _encode(machine.inputs)
    output_width, answer = _encode(outputs)
    legend = [
        *_legend("in", machine.input_columns, machine.inputs, letter),
        *_legend("out", machine.output_columns, outputs, answer),
        *_legend("state", (), machine.states, state),
    ]
    if machine.initial is None:
        legend.append(f"// The initial state is not known; reset leads to {state[0]}.")
    cases = [
        f"            {{{state[s]}, {letter[i]}}}: "
        f"step = {{1'b1, {state[machine.next_state[s, i]]}, {answer[machine.output[s, i]]}}};"
        for s, i in np.argwhere(machine.defined).tolist()
    ]
    return TEMPLATE.format(
        legend="\n".join(legend),
        inputs=input_width - 1,
        outputs=output_width - 1,
        states=state_width - 1,
        initial=state[machine.initial or 0],
        top=state_width + output_width,
        zeros=f"{output_width}'d0",
        cases="\n".join(cases),
    )


def _encode(symbols: Sequence[str]) -> tuple[int, list[str]]:
    """A width and a literal for each symbol: bits as such, numbers by value, the rest by rank."""
    if width := bit_width(symbols):
        return width, [f"{width}'b{symbol}" for symbol in symbols]
    if all(re.fullmatch(r"0|[1-9][0-9]{0,18}", symbol) for symbol in symbols):
        return _number([int(symbol) for symbol in symbols])
    return _number(range(len(symbols)))


def _number(values: Sequence[int]) -> tuple[int, list[str]]:
    width = max(1, max(values, default=0).bit_length())
    return width, [f"{width}'d{value}" for value in values]


def _legend(
    signal: str, columns: Sequence[str], symbols: Sequence[str], literals: Sequence[str]
) -> list[str]:
    lines = [f"// {signal}, from its top bit: {json.dumps(list(columns))}"] if columns else []
    return lines + [
        f"// {signal} = {literal}: {json.dumps(symbol)}"
        for symbol, literal in zip(symbols, literals, strict=True)
        if literal.partition("'")[2][1:] != symbol
    ]
