"""Recognizing a full disk. Jobs' processes import this, so it needs no Django."""

import errno
import shutil
from pathlib import Path

LEAST_ROOM_BYTES = 1_000_000


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def has_no_room(folder: Path) -> bool:
    """For failures that carry no error number: a write to a mapped file that finds no room ends in SIGBUS."""
    return shutil.disk_usage(folder).free < LEAST_ROOM_BYTES
