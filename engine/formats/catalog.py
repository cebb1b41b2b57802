"""From paths to the recordings that they hold."""

import logging
from collections.abc import Sequence
from pathlib import Path

from engine.errors import InputError
from engine.formats.file_sets import FileSet, all_readers, file_sets, group_files, is_paperwork, is_passed_over
from engine.formats.joining import as_one, whole_recordings
from engine.formats.options import ReadOptions, blaming, choose
from engine.formats.reading import Reading
from engine.formats.sources import open_sources
from engine.recording import Recording

__all__ = ["FileSet", "all_readers", "find_file_sets", "group_files", "is_paperwork", "open_reading", "read_recording"]
_NAMED = 20


def naming_left_out(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
    return f"Passed over, as no recordings: {', '.join(names[:_NAMED])}{more}."


def find_file_sets(paths: Sequence[Path], left_out: list[str] | None = None) -> list[FileSet]:
    """The names of the files that are passed over are added to `left_out`, or else logged."""
    sources, passed = [], [] if left_out is None else left_out
    for source in open_sources(paths):
        if is_passed_over(source):
            passed.append(source.name)
        else:
            sources.append(source)
    if not paths:
        raise InputError("no file was given")
    if not sources:
        raise InputError(f"{Path(paths[0]).name}: it holds no recording. {naming_left_out(passed) * bool(passed)}")
    if passed and left_out is None:
        logging.getLogger(__name__).warning(naming_left_out(passed))
    return file_sets(sources)


def open_reading(paths: Sequence[Path], options: ReadOptions) -> Reading:
    """Loose files are taken as parts of one recording. Of several in an archive, the user picks one."""
    sets = find_file_sets(paths)
    with blaming(Path(paths[0]).name):
        if options.member or any(source.packed for found in sets for source in found.sources):
            named = {found.name: found for found in whole_recordings(sets, options)}
            sets = [named[choose(list(named), options.member, "member", "recordings")]]
        return as_one(sets).read(options).finished(options)


def read_recording(paths: Sequence[Path], options: ReadOptions = ReadOptions()) -> Recording:  # noqa: B008
    """The files' own rows, with NaN where a value is missing."""
    return open_reading(paths, options).recording()
