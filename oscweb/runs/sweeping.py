"""Removes the files that no row owns: what a kill left half done, and what a backup kept from being removed."""

import logging
import re
import time
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings
from django.db.migrations.recorder import MigrationRecorder

from oscweb.accounts.models import Project
from oscweb.celery import stopping
from oscweb.runs import storage
from oscweb.runs.models import ACTIVE, Run
from oscweb.runs.ownership import owned_paths, snapshot

# How long to wait for a moment when nothing is being added. Failing that, the next sweep does the work.
PATIENCE_S = 60
LOOK_EVERY_S = 0.02
_UUID = re.compile("[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
logger = logging.getLogger(__name__)


def _stored_things() -> list[Path]:
    """OscWeb keeps each at `kind/UUID`, so what people put in the folder is left alone."""
    return [path for path in settings.FILES_DIR.glob("*/*") if _UUID.match(path.name)]


def _pairing() -> Path:
    return settings.DATA_DIR / "database-id"


def _database_id() -> str:
    """When it was made, which a dump and reload of it keeps."""
    return MigrationRecorder.Migration.objects.earliest("pk").applied.isoformat()


def pair_with_database(is_new: bool) -> None:
    """Note whose the stored files are. Started by mistake on another database, OscWeb would find all to be orphans."""
    if not _stored_things():
        _pairing().write_text(_database_id())
    elif not _pairing().exists():
        _pairing().write_text("an earlier database" if is_new else _database_id())


def _unowned(paths: list[Path], owned: set[Path], above_owned: set[Path]) -> Iterator[Path]:
    for path in paths:
        if path in owned:
            continue
        if path in above_owned:
            yield from _unowned(list(path.glob("*")), owned, above_owned)
        else:
            yield path


def orphans() -> set[Path]:
    """Among them are files that are being added just now."""
    with snapshot():
        owned = owned_paths() | {run.home for run in Run.objects.filter(state__in=ACTIVE).only("key")}
    things = [path for path in _stored_things() if path.parent not in owned]
    above_owned = {parent for folder in {path.parent for path in owned} for parent in (folder, *folder.parents)}
    return {*_unowned(things, owned, above_owned), *settings.FILE_UPLOAD_TEMP_DIR.iterdir()}


def _outwait_writers() -> bool:
    """Whether all requests and other writers that are under way now have ended in time."""
    deadline = time.monotonic() + PATIENCE_S
    while not storage.nothing_is_being_added():
        if time.monotonic() > deadline or stopping.wait(LOOK_EVERY_S):
            return False
    return True


def finish_deletions() -> None:
    """Of projects, where the request that began one was killed."""
    begun = Project.objects.filter(is_being_deleted=True)
    if (suspects := list(begun.values_list("pk", flat=True))) and _outwait_writers():
        for project in begun.filter(pk__in=suspects):
            project.delete()


def sweep() -> None:
    if not _pairing().exists():
        return
    if _pairing().read_text() != _database_id():
        advice = f"if this one is now theirs, delete {_pairing()} and restart"
        logger.warning("The stored files were made with another database, so none is swept; %s.", advice)
        return
    # Whoever was adding one of the suspects has since committed its row, or given up.
    if (suspects := orphans()) and _outwait_writers():
        for path in suspects & orphans():
            storage.remove(path)
