"""The recordings in a folder of any size: when each starts and ends, and reading them in order of time."""

import io
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np

from engine.errors import InputError
from engine.formats import ReadOptions
from engine.formats.catalog import FileSet, find_file_sets, group_files, is_paperwork
from engine.formats.clock import Clock
from engine.formats.delimited import read_delimited
from engine.formats.reading import Reading
from engine.formats.rows import ArrayFile
from engine.formats.sources import Source
from engine.recording import Recording
from engine.scanning.results import Problem

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# An entry's own rows in parts of a bounded size, timed from `EPOCH`, and what was wrong with it.
Parts = Iterator[Recording | Problem]

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_FIRST_DATA_LINE = re.compile(rb"^[ \t\"]*\d.*\n", re.MULTILINE)
_TIME_IN_NAME = re.compile(r"(?<!\d)(\d{4})\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)?")
_PEEKED_BYTES = 2**16
# Finding a text file's layout costs more than parsing a minute of it. So files with one header that start within
# the same stretch of the clock are read as one, up to this size.
_BATCH_S, _BATCH_BYTES = 600, 2**26
_VALUES_AT_ONCE = 4_000_000
# Rows that lie further apart than this were stamped by different clocks.
_CLOCK_JUMP_S = 3600
# A file's first and last rows speak for all if it is no longer than this at their pace.
_MOST_ROW_STEP_S = 1.0


@dataclass(frozen=True, order=True)
class Entry:
    """One recording, or the part of it between jumps of its clock. Times are seconds since `EPOCH`."""

    start_s: float
    # Within the folder, followed by its name within an archive.
    name: str
    end_s: float
    paths: tuple[Path, ...]
    # The recording's place among those in `paths`.
    member: int = 0
    # The lines above the data, if it is text whose rows carry the whole time.
    header: bytes | None = None


def list_recordings(
    folder: Path, options: ReadOptions, progress: Callable[[float], None]
) -> tuple[list[Entry], list[Problem]]:
    """The recordings under `folder` in order of time, and the files that are none."""
    if not folder.is_dir():
        raise InputError(f"{folder.name}: no such folder")
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    groups = group_files(name for name in names if not is_paperwork(name) and not re.search(r"(^|/)[.~]", name))
    entries: list[Entry] = []
    problems: list[Problem] = []
    texts: dict[bytes, list[tuple[Entry, bytes]]] = defaultdict(list)
    whole: list[Entry] = []
    for name, own in groups.items():
        entry = Entry(0, own[0] if len(own) == 1 else name, 0, tuple(folder / each for each in own))
        if peeked := _peek(entry):
            texts[peeked[0]].append((entry, peeked[1]))
        else:
            whole.append(entry)
    for number, (header, alike) in enumerate(texts.items()):
        progress(number / (len(texts) + len(whole)))
        dated = _date_texts(header, alike, options)
        entries += dated.values()
        whole += [entry for entry, _ in alike if entry.name not in dated]
    for number, entry in enumerate(whole):
        progress((len(texts) + number) / (len(texts) + len(whole)))
        entries += _date_by_reading(entry, options, problems)
    return sorted(entries), sorted(problems, key=lambda problem: problem["file"])


def _peek(entry: Entry) -> tuple[bytes, bytes] | None:
    """A text file's header, and its first and last rows."""
    if len(entry.paths) > 1 or entry.paths[0].suffix.lower() not in _TEXT_SUFFIXES:
        return None
    with suppress(OSError), entry.paths[0].open("rb") as file:
        head = file.read(_PEEKED_BYTES)
        if (first := _FIRST_DATA_LINE.search(head)) and b"\0" not in head:
            file.seek(max(file.seek(0, io.SEEK_END) - 4 * len(first[0]), first.start()))
            return head[: first.start()], first[0] + file.read().rstrip().rpartition(b"\n")[2] + b"\n"
    return None


def _date_texts(header: bytes, alike: Sequence[tuple[Entry, bytes]], options: ReadOptions) -> dict[str, Entry]:
    """Dates files with one header by reading their first and last rows as one table. Leaves out any in doubt."""
    try:
        table = read_delimited(io.BytesIO(header + b"".join(rows for _, rows in alike)), options)
        frames = list(table.frames)
        clock = Clock(table.headings, frames[0], options)
        for frame in frames:
            clock.add(frame)
        time_s, zero = clock.finish()
        if len(time_s) != 2 * len(alike) or not clock.columns or options.rate_hz:
            raise InputError("its rows do not carry their times")
    except InputError:
        halves = (alike[: len(alike) // 2], alike[len(alike) // 2 :]) if len(alike) > 1 else ()
        return {name: entry for half in halves for name, entry in _date_texts(header, half, options).items()}
    dated = {}
    for (entry, rows), (first_s, last_s) in zip(alike, time_s.reshape(-1, 2).tolist(), strict=True):
        with suppress(InputError):
            zero_s = _zero_s(entry, zero and options.zoned(zero), first_s, last_s, options)
            if 0 < last_s - first_s < _MOST_ROW_STEP_S * 2 * entry.paths[0].stat().st_size / len(rows):
                dated[entry.name] = replace(
                    entry, start_s=zero_s + first_s, end_s=zero_s + last_s, header=header if zero else None
                )
    return dated


def _zero_s(entry: Entry, zero: datetime | None, first_s: float, last_s: float, options: ReadOptions) -> float:
    """The clock at the file's zero seconds. A file that has none starts at the time in its name."""
    if zero:
        return zero.timestamp()
    for found in _TIME_IN_NAME.finditer(entry.name):
        with suppress(ValueError):
            named = options.zoned(datetime.fromisoformat("{}-{}-{} {}:{}:{}".format(*found.groups("00"))))
            return named.timestamp() - first_s * (abs(first_s) > (last_s - first_s) / 2)
    raise InputError("it has no clock time, neither in it nor in its name")


@lru_cache(maxsize=4)
def _file_sets(paths: tuple[Path, ...], _changed: float) -> list[FileSet]:
    return find_file_sets(paths)


def _sets_of(entry: Entry) -> list[FileSet]:
    """Each of a large archive's members would otherwise list it again."""
    return _file_sets(entry.paths, entry.paths[0].stat().st_mtime)


def _read(entry: Entry, found: FileSet, options: ReadOptions) -> tuple[Reading, np.ndarray]:
    """The reading, and its rows' times since `EPOCH`."""
    reading = found.read(options).finished(options)
    first_s, last_s = reading.time_s[[0, -1]].tolist()
    return reading, reading.time_s + _zero_s(entry, reading.start_time, first_s, last_s, options)


def _date_by_reading(entry: Entry, options: ReadOptions, problems: list[Problem]) -> Iterator[Entry]:
    try:
        sets = _sets_of(entry)
    except (InputError, OSError) as error:
        problems.append(_unreadable(entry, error))
        return
    for member, found in enumerate(sets):
        own = replace(
            entry, name=f"{entry.name}/{found.name}" if found.sources[0].packed else entry.name, member=member
        )
        try:
            time_s = np.sort(_read(own, found, options)[1])
        except (InputError, OSError) as error:
            problems.append(_unreadable(own, error))
            continue
        parts = np.split(time_s, np.flatnonzero(np.diff(time_s) > _CLOCK_JUMP_S) + 1)
        if len(parts) > 1:
            problems.append({"file": own.name, "message": "Its clock jumps; each part was taken at its own time."})
        yield from (replace(own, start_s=float(part[0]), end_s=float(part[-1])) for part in parts if len(part) > 1)


def _unreadable(entry: Entry, error: Exception) -> Problem:
    cause = str(getattr(error, "strerror", None) or error).removeprefix(f"{Path(entry.name).name}: ")
    return {"file": entry.name, "message": f"It could not be read, and was left out: {cause}"}


def batches(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    """The entries in their order, in the groups that `read_batch` takes."""
    return (list(batch) for _, batch in groupby(entries, lambda entry: entry.start_s // _BATCH_S))


def read_batch(batch: Sequence[Entry], options: ReadOptions) -> list[tuple[Entry, Parts]]:
    read: dict[str, Parts] = {}
    for header in {entry.header for entry in batch if entry.header}:
        with suppress(InputError, OSError):
            read |= _read_together(header, [entry for entry in batch if entry.header == header], options)
    return [(entry, read.get(entry.name) or _read_alone(entry, options)) for entry in batch]


def _read_together(header: bytes, alike: Sequence[Entry], options: ReadOptions) -> dict[str, Parts]:
    """Nothing, unless every row can be given back to its file."""
    # Rows that share their times would be taken for those of different terminals.
    alike = [
        entry
        for before, entry in zip([None, *alike], alike, strict=False)
        if not before or before.end_s < entry.start_s
    ]
    if len(alike) < 2 or sum(entry.paths[0].stat().st_size for entry in alike) > _BATCH_BYTES:
        return {}
    text, edges = io.BytesIO(), [0]
    text.write(header)
    for entry in alike:
        body = entry.paths[0].read_bytes()
        text.write(memoryview(body)[len(header) :])
        edges.append(edges[-1] + body.count(b"\n", len(header)) + text.write(b"" if body.endswith(b"\n") else b"\n"))
    source = Source(alike[0].name, text.tell(), lambda: io.BytesIO(text.getvalue()))
    reading, time_s = _read(alike[0], replace(_sets_of(alike[0])[0], sources=[source]), options)
    text.close()
    if len(time_s) != edges[-1]:
        return {}
    whole = replace(reading, time_s=time_s, start_time=EPOCH).recording()
    return {
        entry.name: _within(entry, replace(whole, time_s=time_s[a:b], values=whole.values[:, a:b]))
        for entry, a, b in zip(alike, edges[:-1], edges[1:], strict=True)
    }


def _read_alone(entry: Entry, options: ReadOptions) -> Parts:
    try:
        reading, time_s = _read(entry, _sets_of(entry)[entry.member], options)
    except (InputError, OSError) as error:
        return iter([_unreadable(entry, error)])
    reading = replace(reading, time_s=time_s, start_time=EPOCH)
    return (
        _within(entry, reading.recording())
        if np.prod(reading.values.shape) < _VALUES_AT_ONCE
        else _in_parts(entry, reading)
    )


def _in_parts(entry: Entry, reading: Reading) -> Parts:
    """A reading gives only whole channels, so a large one goes through a file that gives stretches of them."""
    channels, samples = reading.values.shape
    with tempfile.TemporaryDirectory() as scratch:
        held = ArrayFile(Path(scratch) / "values.npy", (channels, samples), float)
        for rows in np.array_split(np.arange(channels), min(channels, 1 + channels * samples // _VALUES_AT_ONCE)):
            held[rows.tolist()] = reading.values[rows.tolist()]
        for first in range(0, samples, step := max(_VALUES_AT_ONCE // channels, 1)):
            span = slice(first, first + step)
            part = replace(reading, time_s=reading.time_s[span], values=held[range(channels), span])
            yield from _within(entry, part.recording())


def _within(entry: Entry, recording: Recording) -> Parts:
    """Without stray rows, which would take the stream to another time."""
    own = abs(recording.time_s - (entry.start_s + entry.end_s) / 2) <= (entry.end_s - entry.start_s) / 2 + 1
    if own.all():
        yield recording
        return
    if entry.header:
        yield {"file": entry.name, "message": "Its rows that are stamped with other times were left out."}
    if own.any():
        yield replace(recording, time_s=recording.time_s[own], values=recording.values[:, own])
