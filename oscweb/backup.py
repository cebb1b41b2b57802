"""`oscweb backup` and `restore`: one tar file of the database's rows, the files that they own, and their checksums.

Rows are kept as JSON with the migrations that they were written under, so that a backup restores into either
database and into any later release.
"""

import hashlib
import json
import os
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader
from pydantic_core import to_json

from engine.errors import InputError
from oscweb.installation import STARTED, has_users, migrate, setup_lock
from oscweb.runs import storage
from oscweb.runs.models import Run
from oscweb.runs.ownership import owned_paths, snapshot
from oscweb.runs.sweeping import pair_with_database

# Version 1 has no checksums.
FORMAT_VERSION = 2
ROWS, FILES, CHECKSUMS = "database.jsonl", "files", "sha256.json"
NAMED_AT_MOST = 5


class _Hashing:
    """Reads a file and hashes what was read."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.digest = file, hashlib.sha256()

    def read(self, size: int = -1, /) -> bytes:
        self.digest.update(content := self.file.read(size))
        return content


def _own_apps() -> list[str]:
    return [app.label for app in apps.get_app_configs() if app.name.startswith("oscweb.")]


def _listed(names: Iterable[str]) -> str:
    names = sorted(names)
    more = len(names) - NAMED_AT_MOST
    return ", ".join(names[:NAMED_AT_MOST]) + (f" and {more:,} more" if more > 0 else "")


def _missing(paths: Iterable[Path]) -> str:
    """With the number of the run that made it, by which people can find what it belongs to."""
    names = [storage.relative(path) for path in paths if not path.exists()]
    runs = {f"runs/{key}": f" (run {pk})" for key, pk in Run.objects.values_list("key", "pk")} if names else {}
    return _listed(name + runs.get("/".join(name.split("/")[:2]), "") for name in names)


def _write_rows(file: IO[bytes]) -> None:
    migrations = [node for node in MigrationLoader(connection).graph.leaf_nodes() if node[0] in _own_apps()]
    file.write(to_json({"format_version": FORMAT_VERSION, "migrations": migrations}) + b"\n")
    for model in apps.get_models(include_auto_created=True):
        if model._meta.app_label in _own_apps():
            for row in model._base_manager.values().iterator():
                file.write(to_json([model._meta.label, row]) + b"\n")


def _with_contents(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield path
        if path.is_dir():
            yield from _with_contents(path.iterdir())


def _add(tar: tarfile.TarFile, name: str, file: IO[bytes]) -> str:
    """Its checksum. Of a file that is growing, such as a log, it takes what is there now."""
    file.seek(0)
    member, facts = tarfile.TarInfo(name), os.fstat(file.fileno())
    member.size, member.mtime, member.mode = facts.st_size, int(facts.st_mtime), 0o600
    tar.addfile(member, hashing := _Hashing(file))
    return hashing.digest.hexdigest()


def _write(tar: tarfile.TarFile, scratch: Path) -> None:
    checksums = {}
    with tempfile.TemporaryFile(dir=scratch) as rows:
        with snapshot():
            _write_rows(rows)
            owned = owned_paths() | set(settings.FILES_DIR.glob(STARTED))
        if missing := _missing(owned):
            advice = "put them back, or delete what they belong to"
            raise InputError(f"no backup was made, since stored files are missing ({advice}): {missing}")
        for path in sorted(set(_with_contents(owned))):
            name = f"{FILES}/{storage.relative(path)}"
            if path.is_dir():
                tar.addfile(tar.gettarinfo(path, name))
            else:
                with path.open("rb") as file:
                    checksums[name] = _add(tar, name, file)
        # After the files, so that a copy which was cut short has no rows and is refused.
        checksums[ROWS] = _add(tar, ROWS, rows)
    with tempfile.TemporaryFile(dir=scratch) as file:
        file.write(to_json(checksums))
        _add(tar, CHECKSUMS, file)


def back_up(archive: Path) -> None:
    if archive.exists():
        raise InputError(f"{archive} already exists; name a new file")
    if any(map(archive.resolve().is_relative_to, (settings.FILES_DIR, settings.FILE_UPLOAD_TEMP_DIR))):
        raise InputError(f"{archive} is among the stored files; name a file elsewhere")
    if not archive.absolute().parent.is_dir():
        raise InputError(f"there is no folder {archive.parent}")
    # Under the wrong account or environment, an empty backup would pass for the real one.
    if not has_users():
        raise InputError(f"{settings.DATA_DIR} holds no installation; set OSCWEB_DATA_DIR as the server has it")
    migrate()
    # One name, so that trying again replaces what a killed backup left.
    unfinished = archive.with_name(f"{archive.name}.part")
    with storage.removing_nothing():
        try:
            unfinished.unlink(missing_ok=True)
            unfinished.touch(mode=0o600, exist_ok=False)
            with unfinished.open("wb") as file:
                with tarfile.TarFile(fileobj=file, mode="w", dereference=True) as tar:
                    _write(tar, archive.absolute().parent)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(archive)
        finally:
            unfinished.unlink(missing_ok=True)
    print(f"Saved {archive} ({archive.stat().st_size / 1e6:.1f} MB).")


def _checksum(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _unpack(archive: Path, folder: Path) -> None:
    """And check every file."""
    try:
        with tarfile.open(archive) as tar:
            tar.getmember(ROWS)
            tar.extractall(folder, filter="data")
        with (folder / ROWS).open("rb") as rows:
            has_checksums = json.loads(rows.readline())["format_version"] > 1
        checksums = json.loads((folder / CHECKSUMS).read_bytes()) if has_checksums else {}
    except (tarfile.TarError, KeyError, EOFError, ValueError, FileNotFoundError):
        raise InputError(f"{archive.name}: not an OscWeb backup, or cut short") from None
    if damaged := [name for name, checksum in checksums.items() if _checksum(folder / name) != checksum]:
        raise InputError(f"{archive.name}: nothing was restored, since files are damaged or lost: {_listed(damaged)}")


def _migrate_to_backup(header: dict[str, Any]) -> Any:
    """Give the database the backup's schema, and return the models as they were then."""
    loader = MigrationLoader(connection)
    migrations = [(app, name) for app, name in header["migrations"]]
    if header["format_version"] > FORMAT_VERSION or not set(migrations) <= set(loader.graph.nodes):
        raise InputError("the backup was made by a newer OscWeb; upgrade before restoring it")
    for app, name in migrations:
        call_command("migrate", app, name, verbosity=0, skip_checks=True)
    return loader.project_state(migrations).apps


def _load_rows(file: IO[bytes], models: Any) -> None:
    for line in file:
        label, row = json.loads(line)
        model = models.get_model(label)
        values = {name: model._meta.get_field(name).to_python(value) for name, value in row.items()}
        model(**values).save_base(raw=True, force_insert=True)
    for statement in connection.ops.sequence_reset_sql(no_style(), models.get_models(include_auto_created=True)):
        connection.cursor().execute(statement)


def restore(archive: Path) -> None:
    with setup_lock(), storage.adding(), tempfile.TemporaryDirectory(dir=settings.FILE_UPLOAD_TEMP_DIR) as scratch:
        if has_users() or any(settings.FILES_DIR.iterdir()):
            raise InputError("this installation already holds data; restore into a new data folder and database")
        if not archive.is_file():
            raise InputError(f"there is no file {archive}")
        _unpack(archive, Path(scratch))
        with Path(scratch, ROWS).open("rb") as rows:
            models = _migrate_to_backup(json.loads(rows.readline()))
            pair_with_database(is_new=True)
            with transaction.atomic():
                _load_rows(rows, models)
                for folder in Path(scratch, FILES).glob("*"):
                    folder.rename(settings.FILES_DIR / folder.name)
        migrate()
    # A backup of version 1 may have been incomplete from the start. What it does hold may be the only copy.
    if missing := _missing(owned_paths()):
        raise InputError(f"{archive.name} is restored, but it was made without these stored files: {missing}")
    print(f"Restored {archive} into {settings.DATA_DIR}.")
