"""The one exception that means "the input is wrong", as opposed to a fault in rnnlab."""


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and, if it can, a remedy."""
