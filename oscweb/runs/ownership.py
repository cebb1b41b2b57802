"""Which stored files the rows own. A backup holds exactly these, and the sweep removes the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.db import connection, transaction

from engine.jobs import RESULT
from oscweb.runs.extensions import FILE_OWNERS, HANDED_OVER
from oscweb.runs.models import ACTIVE, Run, State, TrainedModel
from oscweb.runs.storage import absolute, relative


@contextmanager
def snapshot() -> Iterator[None]:
    """Every query inside sees the database as it was at one moment, and holds up no writer."""
    if connection.in_atomic_block:
        yield
    elif connection.vendor == "postgresql":
        with transaction.atomic():
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield
    else:
        # On SQLite, `atomic` would take the write lock.
        connection.cursor().execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            connection.cursor().execute("ROLLBACK")


def owned_paths() -> set[Path]:
    """Files, and folders that are owned whole. Call it inside `snapshot`."""
    return {absolute(stored) for owner in FILE_OWNERS for stored in owner() if stored}


def files_of_runs() -> Iterator[str]:
    """An unfinished run's checkpoints and results are not among them: restored from a backup, it starts again."""
    for run in Run.objects.only("key", "kind", "state", "attempt", "paths").order_by():
        if_there = [run.home / "inputs", run.home / "lock", run.log_file, run.curves_file]
        if run.state in ACTIVE:
            if_there += [path for field in run.paths for path in run.stored_paths(field) if _is_stored(path)]
        elif run.state == State.SUCCEEDED:
            yield relative(run.folder / RESULT)
            if_there += [path for path in run.folder.glob("*") if path.name not in HANDED_OVER.get(run.kind, ())]
        yield from (relative(path) for path in if_there if path.exists())


def files_of_models() -> Iterator[str]:
    yield from TrainedModel.objects.values_list("path", flat=True)


def _is_stored(path: Path) -> bool:
    """A bundled model is not."""
    return path.is_relative_to(absolute(""))
