"""Which files go to which reader, and which are passed over."""

import importlib
import pkgutil
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from engine.errors import InputError
from engine.formats import cells, readers
from engine.formats.options import ReadOptions, blaming
from engine.formats.reading import Reader, Reading
from engine.formats.sources import Source
from engine.text import decode

# What travels with recordings in an archive or a folder; and what may, or may be a recording itself.
_PAPERWORK = re.compile(
    r"(?i)(^|/)(read_?me|licen[cs]e|notice)(\.txt)?$|\.(md|pdf|docx?|pptx?|png|jpe?g|html?|xml|json|py|m|raw|dyr|infx)$"
)
_DOUBTFUL = re.compile(r"(?i)(^|/)(read_?me|licen[cs]e|notice)[^/.]*(\.txt|\.rst)?$|\.log$")
_SNIFFED_BYTES, _SNIFFED_LINES = 2**16, 10


def is_paperwork(name: str) -> bool:
    return bool(_PAPERWORK.search(name))


def is_passed_over(source: Source) -> bool:
    """Paperwork by its name or, where the name leaves a doubt, by having more words than numbers."""
    if not source.packed or is_paperwork(source.name) or not _DOUBTFUL.search(source.name):
        return source.packed and is_paperwork(source.name)
    try:
        with source.open() as file:
            lines = decode(file.read(_SNIFFED_BYTES)).splitlines()
    except InputError:
        return False
    words = re.findall(r"[^\s,;|\"]+", " ".join(lines[-_SNIFFED_LINES:]))
    return sum(map(cells.is_value, words)) <= len(words) / 2 or sum(map(cells.is_number, words)) < _SNIFFED_LINES / 2


@cache
def all_readers() -> list[Reader]:
    """The highest bidder first."""
    found = pkgutil.iter_modules(readers.__path__, f"{readers.__name__}.")
    return sorted((importlib.import_module(module.name).READER for module in found), key=lambda reader: -reader.bid)


def _grouped(names: Sequence[str]) -> list[tuple[str, Reader, list[int]]]:
    """Each recording's name, its reader and the places of its files among the names."""
    together = frozenset(name.lower() for name in names)
    groups: dict[object, list[tuple[str, Reader, list[int]]]] = {}
    for at, name in enumerate(names):
        reader, key = next((one, key) for one in all_readers() if (key := one.claim(name, together)) is not None)
        alike = groups.setdefault((key.lower(), reader.title), [])
        # `a.cfg` goes with `A.DAT`, unless there is an `A.CFG` too; `a.csv` and `A.CSV` are two recordings.
        free = [group for group in alike if all(names[other].lower() != name.lower() for other in group[2])]
        has_own = len(together) < len(names) and any(one.startswith(key) and one != name for one in names)
        if joined := next((group for group in free if group[0] == key or not has_own), None):
            joined[2].append(at)
        else:
            alike.append((f"{key} ({len(alike) + 1})" if key in [one[0] for one in alike] else key, reader, [at]))
    return sorted((group for alike in groups.values() for group in alike), key=lambda group: group[2][0])


def group_files(names: Iterable[str]) -> dict[str, list[str]]:
    """Sorts file names into recordings, by the names alone. An archive stays a group of its own."""
    names = list(names)
    groups = _grouped([re.sub(r"(?i)\.gz$", "", name) for name in names])
    return {key: [names[at] for at in places] for key, _, places in groups}


@dataclass(frozen=True)
class FileSet:
    """The files of one recording."""

    name: str
    reader: Reader
    sources: list[Source]

    def read(self, options: ReadOptions) -> Reading:
        # A file may hold infinities, which are missing values and nothing to warn of.
        with blaming(self.name), np.errstate(invalid="ignore", over="ignore"):
            reading = self.reader.read(self.sources, options)
        return replace(reading, start_time=reading.start_time and options.zoned(reading.start_time))


def file_sets(sources: Sequence[Source]) -> list[FileSet]:
    groups = _grouped([source.name for source in sources])
    return [FileSet(key, reader, [sources[at] for at in places]) for key, reader, places in groups]
