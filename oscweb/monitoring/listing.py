"""The event log, summed up by group and as a spreadsheet."""

from typing import Any

from django.db.models import Avg, Count, Max, Min, Q, QuerySet
from django.http import HttpResponse
from django.utils import timezone

from oscweb.monitoring.models import LoggedEvent
from oscweb.spreadsheets import csv_response

_COLUMNS = ["id", "start_time", "end_time", "dated", "frequency_hz", "damping_percent", "amplitude", "unit", "verdict"]
_COLUMNS += ["source", "group", "origin", "origin_name", "ongoing", "superseded"]


def log_csv(rows: QuerySet[LoggedEvent]) -> HttpResponse:
    lines = (
        [value.isoformat() if hasattr(value, "isoformat") else value for value in row]
        for row in rows.values_list(*_COLUMNS).iterator()
    )
    return csv_response("events.csv", _COLUMNS, lines)


def groups_of(rows: QuerySet[LoggedEvent]) -> Any:
    """The most frequent first."""
    figures = {"count": Count("pk"), "first": Min("start_time"), "last": Max("start_time"), "latest_entry": Max("pk")}
    summed: Any = rows.order_by().values("project", "group").annotate(mean_frequency_hz=Avg("frequency_hz"), **figures)
    return summed.order_by("-count", "-last", "group")


def seen_words(entry: LoggedEvent) -> str:
    """Such as "seen 14 times since March"; nothing for an event that has no repeat."""
    found = entry.repeats.aggregate(count=Count("pk"), first=Min("start_time", filter=Q(dated=True)))
    if found["count"] < 2:
        return ""
    if (first := found["first"]) is None:
        return f"seen {found['count']:,} times"
    now = timezone.now()
    since = (
        f"{first:%B %Y}"
        if first.year != now.year
        else f"{first.day} {first:%B}"
        if first.month == now.month
        else f"{first:%B}"
    )
    return f"seen {found['count']:,} times since {since}"
