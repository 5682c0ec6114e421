"""The one exception that means "the input is wrong", and how failures end a command."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

UNEXPECTED, BAD_INPUT, INTERRUPTED = 1, 2, 130  # exit statuses


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and, if it can, a remedy."""


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Turn bad input, a failed read or write, and Ctrl-C into one line and an exit status."""
    try:
        yield
    except (InputError, OSError) as error:
        print("error:", *str(error).splitlines(), file=sys.stderr)
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt as interrupt:
        print("interrupted: no result.json was written", *interrupt.args, sep="; ", file=sys.stderr)
        sys.exit(INTERRUPTED)
