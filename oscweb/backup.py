"""`oscweb backup` and `restore`: one tar file of the database's rows and the stored files.

Rows are kept as JSON with the migrations that they were written under, so that a backup restores into either
database and into any later release.
"""

import json
import tarfile
import tempfile
from contextlib import suppress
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
from oscweb.accounts.models import User
from oscweb.installation import migrate, setup_lock

FORMAT_VERSION = 1
ROWS = "database.jsonl"
FILES = "files"


def _own_apps() -> list[str]:
    return [app.label for app in apps.get_app_configs() if app.name.startswith("oscweb.")]


def _has_users() -> bool:
    return User._meta.db_table in connection.introspection.table_names() and User.objects.exists()


def _write_rows(file: IO[bytes]) -> None:
    migrations = [node for node in MigrationLoader(connection).graph.leaf_nodes() if node[0] in _own_apps()]
    file.write(to_json({"format_version": FORMAT_VERSION, "migrations": migrations}) + b"\n")
    with transaction.atomic():
        if connection.vendor == "postgresql":
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        for model in apps.get_models(include_auto_created=True):
            if model._meta.app_label in _own_apps():
                for row in model._base_manager.values().iterator():
                    file.write(to_json([model._meta.label, row]) + b"\n")


def back_up(archive: Path) -> None:
    if archive.exists():
        raise InputError(f"{archive} already exists; name a new file")
    if archive.resolve().is_relative_to(settings.FILES_DIR):
        raise InputError(f"{archive} is among the stored files; name a file elsewhere")
    if not archive.absolute().parent.is_dir():
        raise InputError(f"there is no folder {archive.parent}")
    # Under the wrong account or environment, an empty backup would pass for the real one.
    if not _has_users():
        raise InputError(f"{settings.DATA_DIR} holds no installation; set OSCWEB_DATA_DIR as the server has it")
    migrate()
    with tempfile.TemporaryDirectory(dir=archive.absolute().parent) as scratch:
        rows, unfinished = Path(scratch, ROWS), Path(scratch, "backup.tar")
        with rows.open("wb") as file:
            _write_rows(file)
        unfinished.touch(mode=0o600)
        with tarfile.open(unfinished, "w") as tar:
            for path in sorted(settings.FILES_DIR.rglob("*")):
                # A run that is under way removes its scratch files.
                with suppress(FileNotFoundError):
                    tar.add(path, str(FILES / path.relative_to(settings.FILES_DIR)), recursive=False)
            # Last, so that a copy which was cut short has no rows and is refused.
            tar.add(rows, ROWS)
        unfinished.replace(archive)
    print(f"Saved {archive} ({archive.stat().st_size / 1e6:.1f} MB).")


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
    with setup_lock(), tempfile.TemporaryDirectory(dir=settings.DATA_DIR) as scratch:
        if _has_users() or any(settings.FILES_DIR.iterdir()):
            raise InputError("this installation already holds data; restore into a new data folder and database")
        try:
            with tarfile.open(archive) as tar:
                tar.getmember(ROWS)
                tar.extractall(scratch, filter="data")
        except (tarfile.TarError, KeyError, EOFError):
            raise InputError(f"{archive.name}: not an OscWeb backup, or cut short") from None
        with Path(scratch, ROWS).open("rb") as rows:
            models = _migrate_to_backup(json.loads(rows.readline()))
            with transaction.atomic():
                _load_rows(rows, models)
                for folder in Path(scratch, FILES).glob("*"):
                    folder.rename(settings.FILES_DIR / folder.name)
        migrate()
    print(f"Restored {archive} into {settings.DATA_DIR}.")
