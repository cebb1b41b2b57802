"""Paths are stored relative to the files folder, so that a backup restores anywhere."""

import shutil
from pathlib import Path

from django.conf import settings
from django.db import transaction

from engine.learning.weights import BUNDLED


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
