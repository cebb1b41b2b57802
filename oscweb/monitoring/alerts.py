"""When an alert is raised and when it clears. Each change of state queues its messages in the same transaction."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from engine.modes.results import AmbientMode
from oscweb.celery import app, send
from oscweb.library.assessment import severity_of
from oscweb.monitoring.log import NEAR
from oscweb.monitoring.models import Alert, Delivery, Destination, LoggedEvent, Monitor
from oscweb.monitoring.modes import named_mode

# A mode's alert clears when its estimate is this far above the threshold, or when it has not been seen for so long.
RECOVERY_POINTS, UNSEEN = 1.0, timedelta(hours=2)


def _clock(moment: datetime) -> str:
    return f"{moment.astimezone(timezone.get_default_timezone()):%Y-%m-%d %H:%M:%S %Z}"


def _queue(alert: Alert, stage: str, destinations: QuerySet[Destination]) -> None:
    for destination in destinations:
        delivery = Delivery.objects.create(alert=alert, destination=destination, stage=stage)
        # A training worker yields to everything else, so it only sends what is left over.
        send(app.signature("oscweb.monitoring.tasks.deliver"), delivery.pk, queue="quick")


@transaction.atomic
def _raise(monitor: Monitor, kind: Alert.Kind, title: str, text: str, **more: Any) -> Alert:
    alert = Alert.objects.create(project=monitor.project, monitor=monitor, kind=kind, title=title, text=text, **more)
    _queue(alert, Delivery.Stage.RAISED, Destination.objects.filter(project=monitor.project))
    return alert


@transaction.atomic
def clear(alert: Alert, text: str) -> None:
    if Alert.objects.open().filter(pk=alert.pk).update(cleared_at=timezone.now(), cleared_text=text):
        _queue(alert, Delivery.Stage.CLEARED, Destination.objects.filter(deliveries__alert=alert))


def acknowledge(alerts: Any, user: Any) -> int:
    return alerts.unacknowledged().update(acknowledged_at=timezone.now(), acknowledged_by=user)


def check_event(monitor: Monitor, entry: LoggedEvent) -> None:
    """Past the thresholds means large, and forced or poorly damped."""
    severity = severity_of(entry.details, monitor.project)
    if severity.level == "severe" and not Alert.objects.filter(event=entry).exists():
        title = f"{entry}, {entry.size} peak to peak, on {monitor}"
        text = f"{entry.summary} It began at {_clock(entry.start_time)}. {' '.join(severity.reasons)}"
        _raise(monitor, Alert.Kind.OSCILLATION, title, text, event=entry, frequency_hz=entry.frequency_hz)


def clear_event(entry: LoggedEvent) -> None:
    for alert in Alert.objects.open().filter(event=entry):
        clear(alert, f"It was last seen at {_clock(entry.end_time)}. {entry.summary}")


def _is_of(alert: Alert, mode: AmbientMode) -> bool:
    assert alert.frequency_hz
    if named := named_mode(alert.project_id, alert.frequency_hz):
        return named.low_hz <= mode["frequency_hz"] <= named.high_hz
    return abs(mode["frequency_hz"] / alert.frequency_hz - 1) < NEAR


def _damping(mode: AmbientMode, time: datetime) -> str:
    return (
        "The mode at {frequency_hz:.3f} Hz has {damping_percent:z.1f}% damping, with 90% bounds of "
        "{damping_low_percent:z.1f}% and {damping_high_percent:z.1f}%, ".format_map(mode)
        + f"in the window around {_clock(time)}."
    )


def check_modes(monitor: Monitor, time: datetime, modes: Sequence[AmbientMode]) -> None:
    """Surely under the threshold means that the upper bound is."""
    limit_percent = monitor.project.damping_threshold_percent
    raised = list(monitor.alerts.open().filter(kind=Alert.Kind.DAMPING))
    for alert in raised:
        if own := [mode for mode in modes if _is_of(alert, mode)]:
            worst = min(own, key=lambda mode: mode["damping_percent"])
            if worst["damping_percent"] > limit_percent + RECOVERY_POINTS:
                clear(alert, _damping(worst, time))
        elif _is_unseen(alert, time):
            clear(alert, f"The mode has not been seen in {UNSEEN.total_seconds() / 3600:g} hours of data.")
    for mode in modes:
        if mode["damping_high_percent"] < limit_percent and not any(_is_of(alert, mode) for alert in raised):
            name = named_mode(monitor.project_id, mode["frequency_hz"]) or f"the {mode['frequency_hz']:.2f} Hz mode"
            title = f"Damping of {name} is down to {mode['damping_percent']:z.1f}% on {monitor}"
            text = f"{_damping(mode, time)} The threshold is {limit_percent:g}%."
            raised.append(_raise(monitor, Alert.Kind.DAMPING, title, text, frequency_hz=mode["frequency_hz"]))


def _is_unseen(alert: Alert, time: datetime) -> bool:
    recent = list(alert.monitor.estimates.filter(time__gte=time - UNSEEN))
    # A gap in the data says nothing of the mode.
    is_covered = bool(recent) and recent[0].time < time - 0.75 * UNSEEN
    return is_covered and not any(_is_of(alert, mode) for window in recent for mode in window.modes)


def check_silence() -> None:
    silences = Alert.objects.open().filter(kind=Alert.Kind.SILENCE)
    raised = set(silences.values_list("monitor", flat=True))
    for seen in Monitor.objects.filter(enabled=True):
        if seen.is_silent == (seen.pk in raised):
            continue
        with transaction.atomic():
            if (monitor := Monitor.objects.select_for_update().filter(pk=seen.pk, enabled=True).first()) is None:
                continue
            alert = silences.filter(monitor=monitor).first()
            if monitor.is_silent and not alert:
                since = max(monitor.heard_at or monitor.started_at, monitor.started_at)
                text = f"No data has come since {_clock(since)}, so nothing is being watched. {monitor.trouble}"
                _raise(monitor, Alert.Kind.SILENCE, f"{monitor} is silent", text.strip())
            elif alert and not monitor.is_silent:
                clear(alert, "Data is coming again.")
