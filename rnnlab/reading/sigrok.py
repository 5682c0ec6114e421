"""sigrok's session files: a zip archive of `metadata` and blocks of samples, one bit a channel."""

import configparser
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from rnnlab.errors import InputError
from rnnlab.reading.changes import Changes, ChangeTable
from rnnlab.reading.table import MAX_ROWS
from rnnlab.signals import Signal

MAX_SAMPLE_BYTES = 20_000_000_000
_BLOCK = 1 << 22  # bytes unpacked at a time
_PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}


class SessionTable(ChangeTable):
    """The logic channels. Samples stream past, and only the chosen channels' changes are kept."""

    def __init__(self, source: Path) -> None:
        super().__init__()
        self.source = source
        with self._archive() as archive, archive.open("metadata") as file:
            metadata = configparser.ConfigParser(interpolation=None, strict=False)
            metadata.read_string(re.sub(r"(?m)^[ \t]+", "", file.read(_BLOCK).decode()))
            device = metadata["device 1"]
            probes = {int(k[5:]) - 1: name for k, name in device.items() if k.startswith("probe")}
            if not probes:
                raise InputError(f"{source} has no logic channel; export analogue ones as CSV")
            self._size, stem = int(device["unitsize"]), device["capturefile"]
            if not 0 <= min(probes) <= max(probes) < 8 * self._size <= _BLOCK:
                raise ValueError("its channels do not fit its unitsize")
            rate = re.fullmatch(r"([\d.]+) ?([kmg]?)(hz)?", device.get("samplerate", "").lower())
            hertz = float(rate[1]) * _PREFIXES[rate[2]] if rate else 0
            count = sum(name.startswith(f"{stem}-") for name in archive.namelist())
            self._blocks = [f"{stem}-{number + 1}" for number in range(count)] or [stem]
            sizes = [archive.getinfo(name).file_size for name in self._blocks]
        if sum(sizes) > MAX_SAMPLE_BYTES:
            raise InputError(f"{source} unpacks to over the limit of {MAX_SAMPLE_BYTES / 1e9:g} GB")
        self.names, self._channels = list(probes.values()), list(probes)
        self.tick = (1 / hertz, "s") if hertz else (1, "")

    def possible_lines(self, columns: Sequence[int]) -> list[int]:
        return list(columns)

    def read(self, columns: Sequence[int]) -> list[Changes]:
        times = [[np.empty(0, np.int64)] for _ in columns]
        levels = [[np.empty(0, np.uint8)] for _ in columns]
        last, start, kept = np.full(len(columns), 2, np.uint8), 0, np.zeros(len(columns), int)
        for samples in self._samples():
            for k, column in enumerate(columns):
                byte, bit = divmod(self._channels[column], 8)
                level = samples[:, byte] >> bit & 1
                moved = np.flatnonzero(np.diff(level, prepend=last[k]) != 0)
                times[k].append(start + moved)
                levels[k].append(level[moved])
                last[k], kept[k] = level[-1], kept[k] + len(moved)
            start += len(samples)
            if kept.max() > MAX_ROWS or kept.sum() > 2 * MAX_ROWS:
                raise InputError(f"{self.source} is over the limit of {MAX_ROWS:,} changes")
        return [
            Changes(
                np.concatenate(when), Signal.from_words(name, np.concatenate(level), ["0", "1"])
            )
            for name, when, level in zip(
                [self.names[i] for i in columns], times, levels, strict=True
            )
        ]

    def _samples(self) -> Iterator[np.ndarray]:
        """Blocks of shape (samples, bytes)."""
        with self._archive() as archive:
            for name in self._blocks:
                with archive.open(name) as file:
                    while data := file.read(_BLOCK // self._size * self._size):
                        if len(data) % self._size:
                            raise ValueError(f"{name} ends inside a sample")
                        yield np.frombuffer(data, np.uint8).reshape(-1, self._size)

    @contextmanager
    def _archive(self) -> Iterator[ZipFile]:
        damage = BadZipFile, EOFError, KeyError, OSError, RuntimeError, ValueError, zlib.error
        try:
            with ZipFile(self.source) as archive:
                yield archive
        except InputError:
            raise
        except (*damage, configparser.Error) as error:
            reason = str(error).strip("\"'").partition("\n")[0][:100]
            raise InputError(
                f"{self.source} is cut off, or is not a session of sigrok ({reason})"
            ) from None
