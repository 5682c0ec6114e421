"""A folder that one run owns. Files appear whole, and only its own are replaced or removed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rnnlab.errors import InputError


class Folder:
    """Remembers each file and folder that it made, and touches no other."""

    def __init__(self, path: str | Path) -> None:
        # Links and `..` are followed once, so the place that is checked is the place written to.
        self.path = Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (never raises)
        self._used = InputError(f"out={path} is already used; name a new folder")
        self._files: set[str] = set()
        self._folders: list[Path] = []  # outermost first

    def check_unused(self) -> None:
        """Raise `InputError` unless the folder is missing or empty."""
        if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            raise self._used

    def claim(self, name: str) -> None:
        """Make the folder and the empty file `name`. Of several runs that try, one succeeds."""
        self.check_unused()
        for path in reversed([self.path, *self.path.parents]):
            if not path.exists():
                with suppress(FileExistsError):
                    path.mkdir()
                    self._folders.append(path)
        try:
            (self.path / name).touch(exist_ok=False)
        except FileExistsError:
            raise self._used from None
        self._files.add(name)

    def add(self, name: str) -> Path:
        """Take the name of a file that is about to be written."""
        if name not in self._files and os.path.lexists(self.path / name):
            raise InputError(f"{self.path / name} was put there during the run; name a new folder")
        self._files.add(name)
        return self.path / name

    @contextmanager
    def staged(self, name: str) -> Iterator[Path]:
        """A path to write to, which becomes the file `name` if the block ends well."""
        partial = self.add(f".{name}.partial")
        try:
            yield partial
            partial.replace(self.add(name))
        finally:
            self.remove(partial.name)

    def remove(self, name: str) -> None:
        """Remove the file `name`, if this run wrote it."""
        if name in self._files:
            (self.path / name).unlink(missing_ok=True)
            self._files.remove(name)

    def discard(self) -> None:
        """Remove all that this run wrote, and the folders that it made if that empties them."""
        for name in list(self._files):
            self.remove(name)
        with suppress(OSError):
            while self._folders:
                self._folders.pop().rmdir()
