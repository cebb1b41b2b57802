"""The library's Celery tasks."""

from contextlib import suppress
from itertools import repeat

from django.conf import settings
from django.db import transaction
from filelock import FileLock, Timeout

from engine.errors import InputError
from oscweb.celery import every, stopping
from oscweb.library.arrivals import store_next
from oscweb.library.models import Upload
from oscweb.long_writes import in_turns
from oscweb.runs import storage
from oscweb.runs.models import Run

# Few, since on a crowded machine a transaction takes twenty times as long, and leases run out behind it.
AT_ONCE = 5


@every(2, queue="quick")
def store_large_archives() -> None:
    """Give rows to the recordings that were too many for the transaction that finished their run."""
    unfinished = Upload.objects.filter(settled=False, unstored__isnull=False).select_related("run").order_by("pk")
    # One at a time, since several would leave other writers no turn.
    with suppress(Timeout), FileLock(settings.DATA_DIR / "archives.lock", blocking=False):
        for upload in unfinished:
            for _ in in_turns(repeat(None), 1):
                if stopping.is_set() or not (upload.run and _store_more(upload.run)):
                    break


@storage.adding()
@transaction.atomic
def _store_more(run: Run) -> bool:
    """Whether there was more to store."""
    uploads = Upload.objects.filter(run=run, unstored__isnull=False)
    if (upload := uploads.select_for_update().first()) is None:
        return False
    waiting = upload.unstored or []
    upload.unstored, later = waiting[:AT_ONCE], waiting[AT_ONCE:]
    try:
        with transaction.atomic():
            store_next(run, upload)
            if later:
                Upload.objects.filter(pk=upload.pk).update(unstored=[*(upload.unstored or ()), *later], settled=False)
    except InputError as error:
        left = {one["name"]: str(error) for one in run.result["recordings"] if one["folder"] in waiting}
        uploads.update(unstored=None, unread=upload.unread | left)
    return True
