"""From a user's files to a `Recording`. Importing this package loads no reader."""

from engine.formats.catalog import read_recording
from engine.formats.file_sets import group_files, is_paperwork
from engine.formats.options import Ambiguous, ReadOptions

__all__ = ["Ambiguous", "ReadOptions", "group_files", "is_paperwork", "read_recording"]
