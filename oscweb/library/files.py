"""Keeps uploaded files byte for byte, under their own names, which tell the readers what belongs together."""

import hashlib
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from django.core.files import File
from django.core.files.storage import FileSystemStorage
from django.db import transaction

from engine.errors import InputError
from oscweb.runs.storage import absolute, remove
from oscweb.runs.uploads import MAX_NAME_BYTES, digest_of


def name_of(file: File) -> str:
    return Path(file.name or "").name


def download_name(name: str, suffix: str) -> str:
    return "".join(letter if letter.isalnum() or letter in " ._-" else "_" for letter in name[:100]) + f".{suffix}"


def digest_of_texts(*texts: str) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()


def digest_of_files(files: Sequence[File]) -> str:
    """The same for the same content, whatever the files are called."""
    return digest_of_texts(*sorted(map(digest_of, files)))


def check_names(files: Sequence[File]) -> None:
    if not files:
        raise InputError("Choose at least one file.")
    for file in files:
        if len(name_of(file).encode()) > MAX_NAME_BYTES:
            raise InputError(f"{name_of(file)[:40]}…: its name is longer than {MAX_NAME_BYTES} bytes")


@contextmanager
def storing(parent: str, files: Sequence[File]) -> Iterator[str]:
    """Yields the files' new folder inside a transaction, and removes it if the rows that own it are not made."""
    folder = f"{parent}/{uuid.uuid4()}"
    storage = FileSystemStorage(absolute(folder), file_permissions_mode=0o600)
    try:
        for file in files:
            if storage.exists(name_of(file)):
                raise InputError(f"Two files are called {name_of(file)}: upload them one after the other, or in a zip.")
            storage.save(name_of(file), file)
        with transaction.atomic():
            yield folder
    except BaseException:
        remove(absolute(folder))
        raise
