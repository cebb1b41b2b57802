"""Sorts the files of one drop, by their names, into recordings and grids."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import PurePosixPath

from django.core.files import File
from django.core.files.base import ContentFile

from engine.errors import InputError
from engine.formats import group_files, is_paperwork
from engine.grids.case import MAX_FILE_MB
from oscweb.library.files import check_names, name_of

MAX_GRID_BYTES = 2 * MAX_FILE_MB * 10**6
PSSE_SUFFIXES = (".raw", ".dyr")


@dataclass(frozen=True)
class Group:
    """The files of one recording, or an archive, and those of a grid that the archive holds."""

    name: str
    files: list[File]
    grid_files: list[File]


def packed_grid(file: File) -> tuple[list[File], bool]:
    """The RAW and DYR files of a zip that holds one grid, and whether it may hold recordings too."""
    if not name_of(file).lower().endswith(".zip"):
        return [], True
    try:
        with zipfile.ZipFile(file) as archive:
            paths = {PurePosixPath(member.filename): member for member in archive.infolist() if not member.is_dir()}
            paths = {path: member for path, member in paths.items() if not path.name.startswith(".")}
            grid = [path for path in paths if path.suffix.lower() in PSSE_SUFFIXES]
            is_one = sorted(path.suffix.lower() for path in grid) in ([".raw"], [".dyr", ".raw"])
            if not is_one or sum(paths[path].file_size for path in grid) > MAX_GRID_BYTES:
                return [], True
            files: list[File] = [ContentFile(archive.read(paths[path]), path.name) for path in grid]
            return files, not all(is_paperwork(str(path)) for path in paths)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        # Whatever reads the archive next says what is wrong with it.
        return [], True


def sort_drop(files: Sequence[File], folders: Sequence[str] = ()) -> tuple[list[Group], list[File]]:
    """The groups, and the files of a grid that is for all of them. `folders` says where each file lay, if anywhere."""
    check_names(files)
    by_path: dict[str, File] = {}
    packed_grids: dict[str, list[File]] = {}
    grid_files: list[File] = []
    for file, folder in zip_longest(files, folders[: len(files)]):
        path = f"{folder}/{name_of(file)}" if folder else name_of(file)
        packed_grids[path], holds_more = packed_grid(file)
        # In a folder, a .m file is likelier a script than a MATPOWER case.
        if path.lower().endswith(PSSE_SUFFIXES if folder else (*PSSE_SUFFIXES, ".m")):
            grid_files.append(file)
        elif not holds_more:
            grid_files += packed_grids[path]
        elif path in by_path:
            raise InputError(f"Two files are called {path}: upload them apart, or in folders of their own.")
        elif not (folder and is_paperwork(path)):
            by_path[path] = file
    if not by_path and not grid_files:
        raise InputError("The folder holds no recording.")
    groups = group_files(by_path)
    # A name shows its folders only where they tell it from another.
    endings = Counter(PurePosixPath(key).name for key in groups)
    names = {key: PurePosixPath(key).name if endings[PurePosixPath(key).name] == 1 else key for key in groups}
    return [
        Group(names[key][-255:], [by_path[path] for path in paths], packed_grids[paths[0]])
        for key, paths in groups.items()
    ], grid_files
