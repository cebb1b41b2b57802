"""What other apps' pages show of the log and the alerts."""

from datetime import datetime
from typing import Any

from django import template

from oscweb.accounts.models import Project
from oscweb.library.assessment import AssessedEvent
from oscweb.library.models import Recording
from oscweb.monitoring import log
from oscweb.monitoring.listing import seen_words
from oscweb.monitoring.models import Alert

register = template.Library()


@register.inclusion_tag("monitoring/repeats.html")
def repeats(recording: Recording, event: AssessedEvent | None) -> dict[str, Any]:
    """How often the event has been seen, and the way to the report for a plant's owner."""
    entry = None
    if event:
        entries = log.near(log.entries_of(recording), event["frequency_hz"])
        entry = min(entries, key=lambda one: abs(one.frequency_hz - event["frequency_hz"]), default=None)
    return {"recording": recording, "event": event, "entry": entry, "seen": entry and seen_words(entry)}


@register.simple_tag
def unacknowledged_alerts(project: Project) -> int:
    return Alert.objects.filter(project=project).unacknowledged().count()


@register.filter
def clock(moment: datetime | str | None) -> str:
    """In UTC, to the second."""
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment) if moment else None
    return f"{moment:%Y-%m-%d %H:%M:%S}" if moment else "–"
