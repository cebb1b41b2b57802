"""Sorts the files of one drop into recordings and grids, by their names and their first and last rows."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import PurePosixPath
from typing import Any

from django.core.files import File
from django.core.files.base import ContentFile

from engine.errors import InputError
from engine.formats import ReadOptions, is_paperwork
from engine.formats.catalog import naming_left_out
from engine.formats.file_sets import file_sets, is_passed_over
from engine.formats.joining import whole_recordings
from engine.formats.sources import Source, expanded
from engine.grids.case import MAX_FILE_MB
from oscweb.library.files import check_names, digest_of_files, name_of
from oscweb.library.models import Upload

MAX_GRID_BYTES = 2 * MAX_FILE_MB * 10**6
PSSE_SUFFIXES = (".raw", ".dyr")


@dataclass(frozen=True)
class Group:
    """The files of one recording, or an archive, and those of a grid that lies in that archive or beside them."""

    name: str
    files: list[File]
    grid_files: list[File]


def packed_grid(file: File) -> tuple[list[File], bool]:
    """The RAW and DYR files of a zip that holds one grid, or copies of one, and whether it may hold recordings too."""
    if not name_of(file).lower().endswith(".zip"):
        return [], True
    try:
        with zipfile.ZipFile(file) as archive:
            paths = {PurePosixPath(member.filename): member for member in archive.infolist() if not member.is_dir()}
            paths = {path: member for path, member in paths.items() if not path.name.startswith(".")}
            parts = [path for path in paths if path.suffix.lower() in PSSE_SUFFIXES]
            grid = {(path.suffix.lower(), paths[path].CRC): path for path in parts}.values()
            is_one = sorted(path.suffix.lower() for path in grid) in ([".raw"], [".dyr", ".raw"])
            if not is_one or sum(paths[path].file_size for path in grid) > MAX_GRID_BYTES:
                return [], True
            files: list[File] = [ContentFile(archive.read(paths[path]), path.name) for path in grid]
            return files, not all(is_paperwork(str(path)) for path in paths)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        # Whatever reads the archive next says what is wrong with it.
        return [], True


@contextmanager
def _from_the_start(file: File) -> Iterator[File]:
    """Unlike its own context, this leaves the file open."""
    file.seek(0)
    try:
        yield file
    finally:
        file.seek(0)


def _placed(files: Sequence[File], folders: Sequence[str]) -> Iterator[tuple[Source, File]]:
    for file, folder in zip_longest(files, folders[: len(files)]):
        path = f"{folder}/{name_of(file)}" if folder else name_of(file)
        yield Source(path, file.size, partial(_from_the_start, file), packed=bool(folder)), file


def _is_of_grid(source: Source) -> bool:
    # In a folder, a .m file is likelier a script than a MATPOWER case.
    return source.suffix in (PSSE_SUFFIXES if source.packed else (*PSSE_SUFFIXES, ".m"))


def passed_over(files: Sequence[File], folders: Sequence[str] = ()) -> list[str]:
    """The files of dropped folders that are neither recordings nor grids."""
    return [source.name for source, _ in _placed(files, folders) if not _is_of_grid(source) and is_passed_over(source)]


def left_in_archive(upload: Upload) -> list[str]:
    """What reading passed over. A grid's files are no recordings either, but they may have been used."""
    names = upload.result.get("left_out", [])
    return [name for name in names if not (upload.grid_id and name.lower().endswith(PSSE_SUFFIXES))]


def _grids(by_folder: dict[str, list[File]]) -> tuple[list[File], dict[str, list[File]]]:
    """The grid of the whole drop if its files, less their copies, make one; or else each folder's."""
    every = [(PurePosixPath(name_of(file)).suffix.lower(), file) for files in by_folder.values() for file in files]
    distinct = list({(suffix, digest_of_files([file])): file for suffix, file in every}.values())
    suffixes = {suffix for suffix, _ in every}
    return (distinct, {}) if len(suffixes) == len(distinct) or len(by_folder) == 1 else ([], by_folder)


def _nearest(grids: Mapping[str, list[File]], path: str) -> list[File]:
    folders = (str(folder).removeprefix(".") for folder in PurePosixPath(path).parents)
    return next((grids[folder] for folder in folders if folder in grids), [])


def sort_drop(
    files: Sequence[File], folders: Sequence[str] = (), options: Mapping[str, Any] | None = None
) -> tuple[list[Group], list[File]]:
    """The groups, and the files of a grid that is for all of them. `folders` says where each file lay, if anywhere."""
    check_names(files)
    sources: dict[str, Source] = {}
    by_source: dict[int, File] = {}
    packed_grids: dict[int, list[File]] = {}
    beside: dict[str, list[File]] = {}
    for source, file in _placed(files, folders):
        own_grid, holds_more = packed_grid(file)
        if _is_of_grid(source) or not holds_more:
            beside.setdefault(source.name.rpartition("/")[0], []).extend(own_grid or [file])
        elif source.name in sources:
            raise InputError(f"Two files are called {source.name}: upload them apart, or in folders of their own.")
        elif not is_passed_over(source):
            sources[source.name] = inner = _unpacked(source)
            by_source[id(inner)], packed_grids[id(inner)] = file, own_grid
    if not sources and not beside:
        raise InputError(f"The folder holds no recording. {naming_left_out(passed_over(files, folders))}")
    shared_grid, grids = _grids(beside)
    sets = file_sets(list(sources.values()))
    given = ReadOptions.parse({**(options or {}), "member": None})
    archives = [found for found in sets if found.sources[0].suffix == ".zip" and given.join != "together"]
    loose = [found for found in sets if found.sources[0].suffix != ".zip" or given.join == "together"]
    order = {key: at for at, key in enumerate(by_source)}
    sets = sorted([*archives, *(loose and whole_recordings(loose, given))], key=lambda one: order[id(one.sources[0])])
    # A name shows its folders only where they tell it from another.
    endings = Counter(found.name.rpartition("/")[2] for found in sets)
    groups = []
    for found in sets:
        ending, first = found.name.rpartition("/")[2], found.sources[0]
        own = packed_grids[id(first)] or _nearest(grids, first.name)
        name = ending if endings[ending] == 1 else found.name
        groups.append(Group(name[-255:], [by_source[id(source)] for source in found.sources], own))
    if unused := [files for files in grids.values() if not any(group.grid_files is files for group in groups)]:
        names = ", ".join(name_of(files[0]) for files in unused)
        raise InputError(f"The drop holds several grids, and no recording lies beside {names}: add that under Grids.")
    return groups, shared_grid


def _unpacked(source: Source) -> Source:
    """A gzip file as the one that it holds. A zip stays closed until a worker reads it."""
    if source.suffix != ".gz" or source.name[:-3].lower().endswith((".zip", ".gz")):
        return source
    return next(expanded(source))
