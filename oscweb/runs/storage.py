"""Paths are stored relative to the files folder, so that a backup restores anywhere."""

import fcntl
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings
from django.db import transaction

from engine.learning.weights import BUNDLED

GRACE_S = 10.0


def absolute(stored: str) -> Path:
    return Path(settings.FILES_DIR) / stored


def relative(path: Path) -> str:
    return path.relative_to(settings.FILES_DIR).as_posix()


def pack(path: Path | str) -> dict[str, str]:
    """A job's input as JSON that stays true when the files or the package move."""
    if isinstance(path, str):
        return {"text": path}
    return {"bundled": path.name} if path.parent == BUNDLED else {"path": relative(path)}


def unpack(entry: dict[str, str]) -> Path | str:
    if "text" in entry:
        return entry["text"]
    return BUNDLED / entry["bundled"] if "bundled" in entry else absolute(entry["path"])


@contextmanager
def _locked(name: str, how: int) -> Iterator[None]:
    with (settings.DATA_DIR / f"{name}.lock").open("a+") as file:
        fcntl.flock(file, how)
        yield


@contextmanager
def adding() -> Iterator[None]:
    """Holds off the sweep from the writing of files until the commit of the rows that own them."""
    with _locked("adding", fcntl.LOCK_SH):
        yield


def nothing_is_being_added() -> bool:
    with suppress(BlockingIOError), _locked("adding", fcntl.LOCK_EX | fcntl.LOCK_NB):
        return True
    return False


@contextmanager
def removing_nothing() -> Iterator[None]:
    """For a backup. Meanwhile `remove` leaves its work to the sweep."""
    with _locked("removing", fcntl.LOCK_EX):
        yield


def remove(path: Path) -> None:
    """Remove a file or a folder, unless a backup may be reading it."""
    with suppress(BlockingIOError), _locked("removing", fcntl.LOCK_SH | fcntl.LOCK_NB):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def remove_on_commit(path: Path) -> None:
    transaction.on_commit(lambda: remove(path))


def remove_replaced(folder: Path) -> None:
    """A while after the commit, since a request that read the row before it may still be opening the files."""
    timer = threading.Timer(GRACE_S, remove, [folder])
    timer.daemon = True
    transaction.on_commit(timer.start)
