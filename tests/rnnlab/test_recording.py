"""A recording keeps each signal's bits, and joins them into symbols only on demand."""

import numpy as np
import pytest

from rnnlab.errors import InputError
from rnnlab.recording import Recording, as_signals
from rnnlab.symbols import Symbols


def spelled(symbols):
    return [symbols.alphabet[code] if code >= 0 else None for code in symbols.codes]


def test_an_unknown_bit_hides_itself_alone():
    outputs = as_signals({"bus": ["0110", "1x00", "x", "0110"], "ack": [1, 0, 1, None]})
    bus, ack = outputs.signals
    assert bus.bits().tolist() == [[0, 1, 1, 0], [0, 0, -1, 1], [-1] * 4, [0, 1, 1, 0]]
    assert (bus.values.tolist(), bus.spell(bus.codes[1])) == ([6, 8, 0, 6], "1x00")
    assert bus.select("low", [0, 1]).known.tolist() == [True, True, False, True]
    assert ack.known.tolist() == [True, True, True, False]
    assert (spelled(outputs), outputs.columns) == (["01101", None, None, None], ("bus", "ack"))


@pytest.mark.parametrize(
    ("column", "width", "values"),
    [([3, 200, 7], 8, [3, 200, 7]), (["0A", "ff"], 8, [10, 255]), (["syn", "x"], 0, [0, 1])],
)
def test_numbers_have_bits_and_keep_their_spelling(column, width, values):
    signals = as_signals(column)
    assert (signals.signals[0].width, signals.signals[0].values.tolist()) == (width, values)
    assert spelled(signals) == list(map(str, column))


def test_the_symbol_limit_binds_only_symbols():
    numbers = [3**600 + k for k in range(5000)]
    inputs = as_signals([f"{number:01024b}" for number in numbers])
    assert inputs.signals[0].values.tolist() == numbers
    assert inputs.signals[0].bits(9, 10).ravel().tolist() == [n >> 9 & 1 for n in numbers]
    with pytest.raises(InputError, match="5,000 values"):
        spelled(inputs)


def test_commas_in_cells_do_not_join_two_symbols():
    assert spelled(as_signals([["a,b", "c"], ["a", "b,c"]])) == ['"a,b",c', 'a,"b,c"']


def test_given_symbols_keep_their_codes_and_split_into_their_columns():
    given = Symbols(np.int32([0, 2, 2]), ("10", "00", "01"), ("a", "b"))
    inputs = Recording.from_arrays(given, [0, 1, 0]).part(0, 2).inputs
    assert (inputs.codes.tolist(), inputs.alphabet) == ([0, 2], given.alphabet)
    assert {s.name: s.values.tolist() for s in inputs.signals} == {"a": [1, 0], "b": [0, 1]}


def test_no_inputs_are_one_empty_symbol():
    inputs = Recording.from_arrays(None, ["open", "close"]).inputs
    assert (bool(inputs), spelled(inputs)) == (False, ["", ""])


def test_masked_entries_are_unknown():
    assert spelled(as_signals(np.ma.masked_equal([1, 9, 0], 9))) == ["1", None, "0"]
    assert spelled(as_signals(np.array([1, np.nan, 0.5]))) == ["1", None, "0.5"]
