"""A monitor's life. Its row is the truth: a worker claims it by its token, and keeps it by renewing a lease."""

import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from engine.errors import InputError
from oscweb.long_writes import in_turns
from oscweb.monitoring import alerts
from oscweb.monitoring.models import Monitor
from oscweb.monitoring.models.watches import scratch_root
from oscweb.runs import storage

LEASE = timedelta(seconds=10)
# Each takes one of a worker's 64 threads.
MOST_ENABLED = 40
# Frames that no follower came back for are removed after this time.
SCRATCH_LIFE_S = 24 * 3600
_ROWS_AT_ONCE = 1000


def unclaimed() -> QuerySet[Monitor]:
    return Monitor.objects.filter(Q(lease_ends_at=None) | Q(lease_ends_at__lt=timezone.now()), enabled=True)


def claim(monitor_id: int) -> Monitor | None:
    if monitor := unclaimed().filter(pk=monitor_id).first():
        row = unclaimed().filter(pk=monitor_id, token=monitor.token)
        if row.update(token=F("token") + 1, lease_ends_at=timezone.now() + LEASE, problem=""):
            return Monitor.objects.filter(pk=monitor_id, token=monitor.token + 1).first()
    return None


@transaction.atomic
def save(monitor: Monitor) -> Monitor:
    """Whoever follows it lets go if that is called for, and a worker takes it up as it now is."""
    if monitor.enabled and Monitor.objects.filter(enabled=True).exclude(pk=monitor.pk).count() >= MOST_ENABLED:
        raise InputError(f"At most {MOST_ENABLED} monitors can run at once. Pause another, or join streams in a PDC.")
    if (before := Monitor.objects.select_for_update().filter(pk=monitor.pk).first()) is None:
        monitor.save()
        return monitor
    changes: dict[str, Any] = {
        name: getattr(monitor, name) for name in ("name", "source", "options", "enabled", "silence_s", "retention_days")
    }
    is_moved = monitor.source != before.source
    if is_moved or (monitor.enabled, monitor.options) != (before.enabled, before.options):
        changes |= {"token": F("token") + 1, "lease_ends_at": None, "started_at": timezone.now()}
        changes |= {"seen_until_s": None} if is_moved else {}
        monitor.events.filter(ongoing=True).update(ongoing=False)
        for alert in monitor.alerts.open():
            alerts.clear(alert, f"The monitor was {'changed' if monitor.enabled else 'paused'}; this may still go on.")
    Monitor.objects.filter(pk=monitor.pk).update(**changes)
    monitor.refresh_from_db()
    return monitor


def stop_all(project: Any, **_: Any) -> None:
    """A signal's receiver, for a project that is being deleted."""
    Monitor.objects.filter(project=project).update(enabled=False, token=F("token") + 1)


def last_days(rows: QuerySet, days: int) -> QuerySet:
    """Back from the row that came last, whatever the data's clock says."""
    latest = rows.order_by("pk").last()
    return rows.filter(time__range=(latest.time - timedelta(days), latest.time + timedelta(days))) if latest else rows


def _delete_in_turns(rows: QuerySet) -> None:
    for ids in in_turns(list(rows.values_list("pk", flat=True)), _ROWS_AT_ONCE):
        rows.model.objects.filter(pk__in=ids).delete()


def delete(monitor: Monitor) -> None:
    """Its events stay in the log."""
    monitor.enabled = False
    save(monitor)
    for rows in (monitor.minutes, monitor.estimates):
        _delete_in_turns(rows.all())
    monitor.delete()


def remove_scratch(instance: Monitor, **_: Any) -> None:
    storage.remove_on_commit(instance.scratch)


def apply_retention() -> None:
    for monitor in Monitor.objects.all():
        oldest = timezone.now() - timedelta(days=monitor.retention_days)
        _delete_in_turns(monitor.alerts.filter(cleared_at__lt=oldest))
        for rows in (monitor.problems, monitor.minutes, monitor.estimates):
            _delete_in_turns(rows.filter(created_at__lt=oldest))
    # Listed first, since a folder is made after its row.
    folders = list(scratch_root().glob("*"))
    known = {str(key) for key in Monitor.objects.values_list("key", flat=True)}
    for folder in folders:
        if folder.name not in known:
            storage.remove(folder)
        with suppress(FileNotFoundError):
            for path in folder.rglob("*.c37"):
                if path.stat().st_mtime < time.time() - SCRATCH_LIFE_S:
                    path.unlink()
