"""Holding a request until its work is done, which answers sooner than asking again and again."""

import threading
from time import monotonic, sleep

from django.db.models import QuerySet

# Half of the web server's threads, so that those who wait never hold up anybody else.
MOST_WAITING = 8
_places = threading.BoundedSemaphore(MOST_WAITING)


def wait_until_none(unfinished: QuerySet, patience_s: float) -> None:
    """Return once the query finds no row, or after `patience_s`; and at once while too many others wait."""
    if not _places.acquire(blocking=False):
        return
    try:
        start = monotonic()
        while (waited_s := monotonic() - start) < patience_s and unfinished.exists():
            # The answer comes a twentieth late at most.
            sleep(max(0.01, waited_s / 20))
    finally:
        _places.release()
