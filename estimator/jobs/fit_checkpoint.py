"""What an interrupted `lstm_fit` leaves: its best network so far, and the journal to resume."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from estimator.fitting.journal import Journal
from estimator.nn.network import Network
from estimator.nn.weights import state_dict
from estimator.observers import storage
from estimator.options import FitOptions
from rnnlab.errors import InputError
from rnnlab.run import Run

FORMAT = "2"
CHECKPOINT, JOURNAL = "checkpoint.safetensors", "journal.safetensors"


def write(run: Run, options: FitOptions, journal: Journal, best: Network) -> None:
    about = {
        "format": FORMAT,
        "subject": journal.subject or "",
        "options": json.dumps(asdict(replace(options, out=None))),
    }
    run.write_bytes(JOURNAL, save(journal.arrays, about))
    run.write_bytes(CHECKPOINT, save(state_dict(best), {"format": storage.FORMAT}))


@contextmanager
def offering_to_resume(run: Run) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if (run.folder / JOURNAL).exists():
            raise KeyboardInterrupt(f"go on with experiment=lstm_fit resume={run.folder}") from None
        raise


def remove(run: Run) -> None:
    for name in (CHECKPOINT, JOURNAL):
        run.files.remove(name)


def resumed(options: FitOptions) -> tuple[FitOptions, Journal]:
    """The journal in `resume=`, and the options with those not given taken from that run."""
    if options.resume is None:
        return options, Journal()
    path = Path(options.resume).expanduser() / JOURNAL
    if not path.is_file():
        finished = path.with_name("result.json").is_file()
        cause = "that run has finished" if finished else f"it has no {JOURNAL}"
        raise InputError(f"there is nothing to resume in {options.resume}: {cause}")
    try:
        with safe_open(path, "np") as file:
            about = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if about.get("format") not in ("1", FORMAT) or "subject" not in about:
        raise InputError(f"{path} is not a journal of format 1 or {FORMAT}")
    earlier, defaults = json.loads(about["options"]), asdict(FitOptions())
    unset = [name for name, value in asdict(options).items() if value == defaults[name]]
    taken = {name: earlier[name] for name in unset if name in earlier and name != "device"}
    # The rounds of format 1 are another method's. None is replayed, so the fit starts afresh.
    subject = about["subject"] if about["format"] == FORMAT else None
    return replace(options, **taken), Journal(arrays=arrays, subject=subject)
