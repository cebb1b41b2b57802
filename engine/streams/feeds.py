"""What a monitor follows, as pieces of a recording: a C37.118 stream, or a folder that a PDC writes to."""

import os
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Protocol

import numpy as np

from engine.formats import ReadOptions, read_recording
from engine.formats.c37118.blocks import reading_of
from engine.formats.c37118.configuration import Configuration, configuration_frames
from engine.formats.c37118.data import Stat
from engine.formats.c37118.decoder import Block
from engine.formats.c37118.frames import Kind
from engine.formats.catalog import group_files, is_paperwork
from engine.recording import Recording
from engine.streams.client import Address, Client

# What is read again after a restart: enough for the mode meter's window, and for the finder's longest block.
CATCH_UP_S = 1800
# A stream is handed on once it has this much, and is kept on disk in files of this length, up to this size in all.
PIECE_S, LONGEST_PIECE_S, _FEWEST_FRAMES = 1.0, 10.0, 2
FILE_S, MOST_KEPT_BYTES = 60, 2**30
# A file is read once it has been left alone this long, or else this long after it was first seen to change.
SETTLED_S, LONGEST_WAIT_S = 2.0, 120.0
# A folder that has gained no file for this long is an old day's, whose files are not looked at one by one.
_IDLE_FOLDER_S = 2 * 24 * 3600
_TICK_S, _LISTING_SHARE = 0.2, 0.1
_REMEMBERED_FILES = 1000
_UNFINISHED = (".tmp", ".part", ".partial", ".lock")


@dataclass(frozen=True)
class Piece:
    # Of its file; empty for a stream.
    name: str
    # Gives the rows as they came, or raises InputError.
    read: Callable[[], Recording]
    # When it came, in seconds since 1970.
    came_s: float


class Feed(Protocol):
    # Why nothing is coming, in words that do not give the address away; empty while all is well.
    @property
    def problem(self) -> str: ...

    @property
    def counts(self) -> dict[str, int]: ...

    def ticks(self) -> Generator[list[Piece], None, None]:
        """What is new, a few times a second, whether or not anything is."""


def _recording_of(blocks: list[Block]) -> Recording:
    reading = reading_of(blocks)
    assert reading
    return reading.recording()


class StreamFeed:
    """Also keeps the last half hour in `kept` as .c37 files, for whoever takes over from a process that is killed.

    While the taker `is_busy`, pieces grow longer, so that a slow machine looks less often rather than falls behind.
    """

    def __init__(self, address: Address, kept: Path, is_busy: Callable[[], bool] = bool) -> None:
        self._client, self._kept, self._is_busy = Client(address), kept, is_busy
        self._file: tuple[Path, Configuration, float] | None = None
        self._is_usable = True

    @property
    def problem(self) -> str:
        return self._client.problem or ("" if self._is_usable else "Every PMU marks its data as not to be used.")

    @property
    def counts(self) -> dict[str, int]:
        return {name: getattr(self._client, name) for name in ("connections", "damaged_bytes", "dropped_frames")}

    def ticks(self) -> Generator[list[Piece], None, None]:
        waiting: list[Block] = []
        since_s = time.monotonic()
        with closing(self._client.ticks()) as ticks:
            for blocks in ticks:
                for block in blocks:
                    self._is_usable = bool(np.any(block.stat < Stat.DO_NOT_USE.value))
                    # Another device may send to the same port.
                    if self._is_usable and block.configuration.stream == self._stream(block):
                        waiting.append(block)
                        self._keep(block)
                length_s = LONGEST_PIECE_S if self._is_busy() else PIECE_S
                if time.monotonic() - since_s < length_s or sum(len(one.time_s) for one in waiting) < _FEWEST_FRAMES:
                    yield []
                    continue
                alike = groupby(waiting, lambda block: block.configuration)
                pieces = [Piece("", partial(_recording_of, list(own)), time.time()) for _, own in alike]
                waiting, since_s = [], time.monotonic()
                yield pieces

    def _stream(self, block: Block) -> int:
        return (self._file[1] if self._file else block.configuration).stream

    def _keep(self, block: Block) -> None:
        frames, now_s = block.frames, time.time()
        # A full disk must not stop the watching.
        with suppress(OSError):
            if not self._file or self._file[1] != block.configuration or now_s > self._file[2] + FILE_S:
                self._file = self._kept / f"{time.time_ns()}.c37", block.configuration, now_s
                frames = [*configuration_frames(block.configuration, Kind.CONFIGURATION_3), *frames]
                self._kept.mkdir(parents=True, exist_ok=True)
                self._trim(now_s)
            with self._file[0].open("ab") as file:
                file.write(b"".join(frames))

    def _trim(self, now_s: float) -> None:
        total = 0
        for path in sorted(self._kept.glob("*.c37"), reverse=True):
            facts = path.stat()
            total += facts.st_size
            if total > MOST_KEPT_BYTES or facts.st_mtime < now_s - CATCH_UP_S:
                path.unlink()


class FolderFeed:
    """The files, in any subfolder, that are written or moved in after `since_s`. One that grows is given again."""

    def __init__(self, folder: Path, options: ReadOptions, since_s: float) -> None:
        self._folder, self._options, self._since_s = folder, options, since_s
        self.problem = ""
        self.counts = {"files": 0}
        # By recording: when it had last changed as it was given, and when it was first seen to have changed since.
        self._given: dict[Path, float] = {}
        self._changing: dict[Path, float] = {}
        self._rows_read: dict[Path, tuple[datetime | None, int]] = {}

    def ticks(self) -> Generator[list[Piece], None, None]:
        while True:
            pieces, began_s = [], time.monotonic()
            try:
                found: list[tuple[Path, list[Path], float]] = []
                ticked_s = began_s
                for recordings in self._list(self._folder):
                    found += recordings
                    # A large archive takes long to list.
                    if time.monotonic() > ticked_s + _TICK_S:
                        yield []
                        ticked_s = time.monotonic()
                pieces, self.problem = self._settled(found), ""
            except OSError as error:
                self.problem = f"The folder cannot be read: {(error.strerror or 'it is gone').lower()}."
            pause_s = max(SETTLED_S / 2, (time.monotonic() - began_s) / _LISTING_SHARE)
            yield pieces
            for _ in range(round(pause_s / _TICK_S)):
                time.sleep(_TICK_S)
                yield []

    def _list(self, folder: Path) -> Iterator[list[tuple[Path, list[Path], float]]]:
        """For each folder, its recent recordings: their names, their files, and when they last changed."""
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not entry.name.startswith((".", "~"))]
        changed_s = {}
        if _changed_s(folder.stat()) > self._since_s - _IDLE_FOLDER_S:
            for entry in entries:
                with suppress(OSError):
                    if entry.is_file() and not (is_paperwork(entry.name) or entry.name.endswith(_UNFINISHED)):
                        changed_s[entry.name] = _changed_s(entry.stat())
        recent = [name for name, moment_s in changed_s.items() if moment_s > self._since_s - LONGEST_WAIT_S]
        yield [
            (folder / key, [folder / name for name in names], max(changed_s[name] for name in names))
            for key, names in group_files(recent).items()
        ]
        for entry in entries:
            with suppress(OSError):
                if entry.is_dir(follow_symlinks=False):
                    yield from self._list(Path(entry.path))

    def _settled(self, found: list[tuple[Path, list[Path], float]]) -> list[Piece]:
        now_s, pieces = time.time(), []
        for key, paths, changed_s in sorted(found):
            if changed_s <= self._given.get(key, self._since_s):
                continue
            if now_s - changed_s > SETTLED_S or now_s - self._changing.setdefault(key, now_s) > LONGEST_WAIT_S:
                self._given[key] = changed_s
                self._changing.pop(key, None)
                read = partial(self._read_new_rows, key, paths)
                pieces.append(Piece(key.relative_to(self._folder).as_posix(), read, changed_s))
        self.counts["files"] += len(pieces)
        self._since_s = max([self._since_s, *(min(piece.came_s, now_s) - CATCH_UP_S for piece in pieces)])
        self._given = {key: changed_s for key, changed_s in self._given.items() if changed_s > self._since_s}
        return pieces

    def _read_new_rows(self, key: Path, paths: list[Path]) -> Recording:
        """Of a file that has grown, what it has gained."""
        recording = read_recording(paths, self._options)
        zero, before = self._rows_read.pop(key, (None, 0))
        self._rows_read[key] = recording.start_time, len(recording.time_s)
        if len(self._rows_read) > _REMEMBERED_FILES:
            del self._rows_read[next(iter(self._rows_read))]
        if zero == recording.start_time and before < len(recording.time_s):
            return replace(recording, time_s=recording.time_s[before:], values=recording.values[:, before:])
        return recording


def _changed_s(facts: os.stat_result) -> float:
    """A copy may keep its original's time of writing, but its inode changes when it lands."""
    return facts.st_ctime
