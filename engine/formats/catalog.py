"""Which files make a recording, and which reader gets them."""

import importlib
import pkgutil
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from engine.errors import InputError
from engine.formats import readers
from engine.formats.options import ReadOptions, blaming, choose
from engine.formats.reading import Reader, Reading, joined
from engine.formats.sources import Source, open_sources
from engine.recording import Recording

# What travels with recordings in an archive or a folder.
_PAPERWORK = re.compile(
    r"(^|/)(read_?me|licen[cs]e|notice)[^/]*$|\.(md|pdf|docx?|pptx?|png|jpe?g|html?|xml|json|log|py|m|raw|dyr|infx)$",
    re.IGNORECASE,
)


def is_paperwork(name: str) -> bool:
    return bool(_PAPERWORK.search(name))


@cache
def all_readers() -> list[Reader]:
    """The highest bidder first."""
    found = pkgutil.iter_modules(readers.__path__, f"{readers.__name__}.")
    return sorted((importlib.import_module(module.name).READER for module in found), key=lambda reader: -reader.bid)


def _claims(names: Sequence[str]) -> list[tuple[Reader, str]]:
    together = frozenset(name.lower() for name in names)
    return [
        next((reader, key) for reader in all_readers() if (key := reader.claim(name, together)) is not None)
        for name in names
    ]


def group_files(names: Iterable[str]) -> dict[str, list[str]]:
    """Sorts file names into recordings, by the names alone. An archive stays a group of its own."""
    names = list(names)
    groups: dict[str, tuple[str, list[str]]] = {}
    for name, (_, key) in zip(names, _claims([re.sub(r"(?i)\.gz$", "", name) for name in names]), strict=True):
        groups.setdefault(key.lower(), (key, []))[1].append(name)
    return dict(groups.values())


@dataclass(frozen=True)
class FileSet:
    """The files of one recording."""

    name: str
    reader: Reader
    sources: list[Source]

    def read(self, options: ReadOptions) -> Reading:
        with blaming(self.name):
            reading = self.reader.read(self.sources, options)
        return replace(reading, start_time=reading.start_time and options.zoned(reading.start_time))


def find_file_sets(paths: Sequence[Path]) -> list[FileSet]:
    sources = [source for source in open_sources(paths) if not (source.packed and is_paperwork(source.name))]
    if not sources:
        raise InputError(f"{Path(paths[0]).name}: it holds no recording" if paths else "no file was given")
    sets: dict[object, FileSet] = {}
    for source, (reader, key) in zip(sources, _claims([source.name for source in sources]), strict=True):
        found = sets.setdefault(key.lower(), FileSet(key, reader, []))
        if any(source.name == other.name for other in found.sources):
            raise InputError(f"{source.name}: two files have this name")
        found.sources.append(source)
    return list(sets.values())


def open_reading(paths: Sequence[Path], options: ReadOptions) -> Reading:
    """Loose files are taken as parts of one recording. Of several in an archive, the user picks one."""
    sets = {found.name: found for found in find_file_sets(paths)}
    with blaming(Path(paths[0]).name):
        if options.member or any(source.packed for found in sets.values() for source in found.sources):
            name = choose(list(sets), options.member, "member", "recordings")
            sets = {name: sets[name]}
        parts = {name: found.read(options) for name, found in sets.items()}
        return (joined(parts) if len(parts) > 1 else parts.popitem()[1]).finished(options)


def read_recording(paths: Sequence[Path], options: ReadOptions = ReadOptions()) -> Recording:  # noqa: B008
    """The files' own rows, with NaN where a value is missing."""
    return open_reading(paths, options).recording()
