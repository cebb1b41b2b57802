"""Files that are parts of one recording: minute files that follow one another, and several recorders of one event."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import pairwise

import numpy as np

from engine.errors import InputError
from engine.formats import limits
from engine.formats.comtrade_config import read_config
from engine.formats.file_sets import FileSet
from engine.formats.options import ReadOptions
from engine.formats.reading import Reader, Reading, side_by_side
from engine.formats.recorders import join_recorders
from engine.formats.rows import Chained
from engine.formats.sources import Allowance, Source
from engine.recording import Finding

# Recorders' clocks, and the end of one minute file and the start of the next, may be this far apart.
_CLOCKS_APART_S, _FILES_APART_S = 5.0, 1.0
# A longer run of files goes on as another recording, since its parts are held in memory while it is stored.
_MOST_JOINED_VALUES = 50_000_000
# Names that differ only in their digits are looked into until this many in a row have turned out to stand alone.
_MOST_ALONE = 8
_HEAD_LINES, _TAIL_LINES, _GLIMPSED_BYTES = 80, 20, 2**18
# A file that can only be loaded whole is looked into if it is this small.
_LOADED_BYTES = 2**22


@dataclass(frozen=True)
class _Span:
    """When a file was recorded, in seconds since 1970 if it has a clock, and what it must share with the next."""

    first_s: float
    last_s: float
    step_s: float
    # Whether it has a clock, its station, and its channels' names.
    layout: tuple[bool, str | None, tuple[str, ...]]

    @classmethod
    def of(cls, reading: Reading) -> "_Span":
        zero_s, time_s = reading.start_time.timestamp() if reading.start_time else 0, reading.time_s
        layout = bool(reading.start_time), reading.channels[0].bus, tuple(one.name for one in reading.channels)
        step_s = 1 / reading.rate_hz if reading.rate_hz else float(np.ptp(time_s)) / len(time_s)
        return cls(zero_s + time_s.min(), zero_s + time_s.max(), step_s, layout)

    def leads_to(self, later: "_Span", most_apart_s: float) -> bool:
        """Files may repeat a few of one another's rows."""
        repeated_s = min(self.last_s - self.first_s, later.last_s - later.first_s) / 2
        return self.layout == later.layout and -repeated_s < later.first_s - self.last_s <= most_apart_s


def joined(parts: dict[str, Reading]) -> Reading:
    """Files with the same channels that follow one another, or else with different channels, or several recorders'."""
    spans = sorted(((_Span.of(part), name) for name, part in parts.items()), key=lambda found: found[0].first_s)
    if all(earlier.leads_to(later, np.inf) for (earlier, _), (later, _) in pairwise(spans)):
        return _end_to_end([parts[name] for _, name in spans])
    names = [name for span, _ in spans for name in set(span.layout[2])]
    in_step = len({(span.first_s, span.last_s, len(parts[name].time_s)) for span, name in spans}) == 1
    if all(part.start_time for part in parts.values()) and not (in_step and len(set(names)) == len(names)):
        return join_recorders(parts)
    return side_by_side(parts)


def _end_to_end(parts: Sequence[Reading]) -> Reading:
    zero = parts[0].start_time
    shifts_s = [(part.start_time - zero).total_seconds() if part.start_time and zero else 0 for part in parts]
    time_s = np.concatenate([part.time_s + shift_s for part, shift_s in zip(parts, shifts_s, strict=True)])
    findings = [Finding("joined", f"{len(parts):,} files that follow one another were joined.")]
    findings += [finding for part in parts for finding in part.findings]
    return Reading(
        time_s - time_s[0] if zero else time_s,
        Chained([part.values for part in parts]),
        parts[0].channels,
        zero and zero + timedelta(seconds=time_s[0]),
        tuple(dict.fromkeys(findings)),
    )


def as_one(sets: Sequence[FileSet], name: str = "") -> FileSet:
    if len(sets) == 1:
        return sets[0]

    def read(_: Sequence[Source], options: ReadOptions) -> Reading:
        return joined({found.name: found.read(options) for found in sets})

    reader = Reader(sets[0].reader.title, lambda *_: None, read)
    name = name or f"{sets[0].name} and {len(sets) - 1:,} more"
    return FileSet(name, reader, [source for found in sets for source in found.sources])


def _ends_of(source: Source) -> Source:
    """A text file's first lines and its last."""
    with source.open() as file:
        head = tail = file.read(_GLIMPSED_BYTES)
        file.seek(max(source.size - 2 * _GLIMPSED_BYTES, len(head)))
        while piece := file.read(_GLIMPSED_BYTES):
            tail = tail[-_GLIMPSED_BYTES:] + piece
            # A gzip file does not know its size, and has to be read through.
            limits.check(file.tell() - source.size, 16 * _LOADED_BYTES, "bytes to look into")
    lines, last = head.splitlines(keepends=True), tail.splitlines(keepends=True)[1:][-_TAIL_LINES:]
    is_whole = tail is head and len(lines) < _HEAD_LINES + _TAIL_LINES
    content = head if is_whole else b"".join([*lines[:-1][:_HEAD_LINES], *last])
    return replace(source, opener=lambda: io.BytesIO(content))


def _glimpse(found: FileSet, options: ReadOptions) -> _Span | None:
    """Without reading all of a large file. None where that does not tell; reading it then says what is wrong."""
    with suppress(InputError):
        if config_file := next((one for one in found.sources if one.suffix in (".cfg", ".cff")), None):
            with config_file.open() as file:
                content = re.sub(rb"^\W*file type[^\n]*\n", b"", file.read(_LOADED_BYTES), flags=re.IGNORECASE)
            config = read_config(re.split(rb"(?i)--- *file type", content)[0], options.date_order)
            if not config.start_time:
                return None
            first_s, rate_hz = options.zoned(config.start_time).timestamp(), config.rates[0][0]
            layout = True, config.station, (*(one.name for one in config.analogs), *config.statuses)
            return _Span(first_s, first_s + config.duration_s, 1 / rate_hz if rate_hz > 0 else 1, layout)
        if not found.reader.bid and not options.rate_hz:
            return _Span.of(replace(found, sources=[_ends_of(found.sources[0])]).read(options))
        if sum(source.size for source in found.sources) <= _LOADED_BYTES:
            small = [replace(source, shared=Allowance(0)) for source in found.sources]
            return _Span.of(replace(found, sources=small).read(options))
    return None


def _in_order(sets: Sequence[FileSet]) -> list[FileSet]:
    return sorted(sets, key=lambda found: [digits.zfill(20) for digits in re.findall(r"\d+", found.name)])


def _runs(alike: Sequence[FileSet], options: ReadOptions) -> Iterator[list[FileSet]]:
    spans: list[tuple[_Span, FileSet]] = []
    alone = 0
    for found in alike:
        span = _glimpse(found, options)
        alone = 0 if span and any(_are_neighbours(span, other) for other, _ in spans[-_MOST_ALONE:]) else alone + 1
        spans += [(span, found)] if span else []
        if alone > _MOST_ALONE:
            break
    run: list[tuple[_Span, FileSet]] = []
    for span, found in sorted(spans, key=lambda one: (str(one[0].layout), one[0].first_s)):
        if run and (
            not _follows(span, run[-1][0])
            or (span.last_s - run[0][0].first_s) / span.step_s * len(span.layout[2]) > _MOST_JOINED_VALUES
        ):
            yield [found for _, found in run]
            run = []
        run.append((span, found))
    yield [found for _, found in run]


def _follows(later: _Span, earlier: _Span) -> bool:
    return earlier.leads_to(later, max(_FILES_APART_S, 2 * earlier.step_s))


def _are_neighbours(one: _Span, other: _Span) -> bool:
    return _follows(one, other) or _follows(other, one)


def _recorders(sets: Sequence[FileSet], options: ReadOptions) -> Iterator[list[FileSet]]:
    """Records that overlap in time, and are all from different stations."""
    spans = [(span, found) for found in sets if (span := _glimpse(found, options)) and span.layout[1]]
    events: list[list[tuple[_Span, FileSet]]] = []
    reach_s = -np.inf
    for span, found in sorted(spans, key=lambda one: one[0].first_s):
        events += [[]] if span.first_s > reach_s + _CLOCKS_APART_S else []
        events[-1].append((span, found))
        reach_s = max(reach_s, span.last_s)
    for event in events:
        if len({span.layout[1] for span, _ in event}) == len(event):
            yield sorted((found for _, found in event), key=lambda found: found.name)


def whole_recordings(sets: Sequence[FileSet], options: ReadOptions) -> list[FileSet]:
    """The sets, with those that are parts of one recording made one. A `member` that names one gives that alone."""
    if options.join == "together" or options.member == as_one(sets).name:
        return [as_one(sets)]
    if chosen := [found for found in sets if found.name == options.member]:
        return chosen
    if options.join == "apart":
        return list(sets)
    families: dict[str, list[FileSet]] = defaultdict(list)
    for found in _in_order(sets):
        families[re.sub(r"\d+", "0", found.name)].append(found)
    wholes: list[tuple[list[FileSet], str]] = []
    for alike in (alike for alike in families.values() if len(alike) > 1):
        runs = {f"{run[0].name} to {_leaf(run[-1])}": run for run in _runs(alike, options) if len(run) > 1}
        if options.member and (run := runs.get(options.member) or _named_run(alike, options.member)):
            return [as_one(run, options.member)]
        wholes += [(run, name) for name, run in runs.items()]
    taken = {found.name for run, _ in wholes for found in run}
    folders: dict[str, list[FileSet]] = defaultdict(list)
    for found in sets:
        if found.reader.title == "COMTRADE" and found.name not in taken:
            folders[found.name.rpartition("/")[0]].append(found)
    for records in (records for records in folders.values() if len(records) > 1):
        wholes += [(event, "") for event in _recorders(records, options) if len(event) > 1]
    whole_of = {found.name: whole for parts, name in wholes for whole in [as_one(parts, name)] for found in parts}
    made = list({whole.name: whole for found in sets for whole in [whole_of.get(found.name, found)]}.values())
    return [found for found in made if found.name == options.member] or made


def _leaf(found: FileSet) -> str:
    return found.name.rpartition("/")[2]


def _named_run(alike: Sequence[FileSet], member: str) -> list[FileSet]:
    """The files that were joined under this name before, which other options must not part."""
    firsts = [at for at, found in enumerate(alike) if member.startswith(f"{found.name} to ")]
    lasts = [at for at, found in enumerate(alike) if member.endswith(f" to {_leaf(found)}")]
    return list(alike[firsts[0] : lasts[0] + 1]) if len(firsts) == len(lasts) == 1 else []
