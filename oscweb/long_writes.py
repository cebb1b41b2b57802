"""SQLite has one write lock. Long work takes it in many short transactions, and lets others in between them."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from django.db import connection, models

TURN_S = 0.5
# A writer that waits looks at the lock every 0.1 s, so it would never see a shorter gap.
PAUSE_S = 0.12
DELETED_AT_ONCE = 500

Item = TypeVar("Item")


def in_turns(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """The items in batches, each of which the caller writes in a transaction of its own."""
    remaining, since = iter(items), time.monotonic()
    while batch := list(islice(remaining, size)):
        if time.monotonic() - since > TURN_S and connection.vendor == "sqlite" and not connection.in_atomic_block:
            time.sleep(PAUSE_S)
            since = time.monotonic()
        yield batch


def delete_in_turns(rows: models.QuerySet) -> None:
    """Delete the rows, after all that depends on them, even by `RESTRICT`."""
    if not rows.exists():
        return
    for link in rows.model._meta.get_fields(include_hidden=True):
        if isinstance(link, models.ManyToOneRel) and link.on_delete in (models.CASCADE, models.RESTRICT):
            delete_in_turns(link.field.model._base_manager.filter(**{f"{link.field.name}__in": rows}))
    for keys in in_turns(rows.order_by().values_list("pk", flat=True), DELETED_AT_ONCE):
        rows.model._base_manager.filter(pk__in=keys).delete()
