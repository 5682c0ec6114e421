import itertools
import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from rnnlab.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@dataclass
class Outcome:
    status: int
    out: str
    err: str
    folder: Path

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads((self.folder / "result.json").read_bytes())


@pytest.fixture
def cli(tmp_path, capfd):
    """Run `train` or `estimate` in this process, in a new folder unless `out=` names one."""
    numbers = itertools.count()

    def call(script, *arguments):
        named = [text[4:] for text in arguments if text.startswith("out=")]
        folder = Path(named[-1]) if named else tmp_path / f"run{next(numbers)}"
        capfd.readouterr()
        status = main(script, [*arguments, f"out={folder}"])
        return Outcome(status, *capfd.readouterr(), folder)

    return call
