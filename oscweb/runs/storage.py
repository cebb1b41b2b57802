"""Paths are stored relative to the files folder, so that a backup restores anywhere."""

import shutil
import threading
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


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def remove_on_commit(folder: Path) -> None:
    transaction.on_commit(lambda: remove(folder))


def remove_replaced(folder: Path) -> None:
    """A while after the commit, since a request that read the row before it may still be opening the files."""
    timer = threading.Timer(GRACE_S, remove, [folder])
    timer.daemon = True
    transaction.on_commit(timer.start)
