"""Turns what a monitor's scanner sees into entries of the log and into alerts: one of each for an episode.

An episode outlasts a cut stream and a lost worker. It ends only when enough data has been seen without it.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial

from django.db import transaction
from django.db.models import Q, QuerySet

from engine.modes.results import ModeWindow
from engine.scanning.excerpts import write_excerpt
from engine.scanning.results import ScanEvent
from engine.scanning.scanner import Found, Update
from oscweb.library.assessment import severity_of
from oscweb.monitoring import alerts, log
from oscweb.monitoring.models import LoggedEvent, ModeEstimates, Monitor, Problem
from oscweb.runs import storage

# An oscillation is over after this much data without it: so many seconds, and so many of its cycles.
QUIET_S, QUIET_CYCLES = 30.0, 10
# The factor by which a first look may be wrong about a frequency.
ROUGHLY = 1.3
MOST_PROBLEMS = 1000


class Lost(Exception):
    """The monitor was paused, changed, deleted or given to another worker."""


def _quiet_s(entry: LoggedEvent) -> float:
    return QUIET_S + QUIET_CYCLES / entry.frequency_hz


class Episodes:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        # The entry of each sighting in the latest update. One is given again and again until there is a newer.
        self._entries: dict[tuple[float, str | None], int] = {}
        # For each ongoing entry, the seconds of each piece of data since it was last seen.
        self._unseen_s: dict[int, list[float]] = {}

    @contextmanager
    def held(self) -> Iterator[Monitor]:
        """A transaction under the monitor's token, with the project's thresholds as they are now."""
        with transaction.atomic():
            rows = Monitor.objects.select_for_update(no_key=True)
            if (monitor := rows.filter(pk=self._monitor.pk, token=self._monitor.token).first()) is None:
                raise Lost
            yield monitor

    def store(self, update: Update, data_s: float = 0, file: str = "") -> None:
        """What the scanner made of `data_s` more seconds of data."""
        for found in update.finished:
            self._finish(found, is_news=True)
        keyed = {(event["frequency_hz"], event["end_time"]): event for event in update.ongoing}
        seen_hz = [event["frequency_hz"] for event in update.ongoing]
        self._entries = {key: self._entries.get(key) or self._sight(event, seen_hz) for key, event in keyed.items()}
        self._store_modes(update.modes, is_news=True)
        for message in update.problems:
            self.note(message, file)
        if data_s:
            self._pass_time(data_s)

    def store_again(self, update: Update) -> None:
        """Data that is read again after a restart fills what the log lacks, and raises no alert."""
        for found in update.finished:
            self._finish(found, is_news=False)
        self._store_modes(update.modes, is_news=False)

    def note(self, message: str, file: str = "") -> None:
        with self.held() as monitor:
            Problem.objects.create(project_id=monitor.project_id, monitor=monitor, file=file, message=message)
            monitor.problems.filter(pk__in=monitor.problems.order_by("-pk").values("pk")[MOST_PROBLEMS:]).delete()

    def _store_modes(self, windows: list[ModeWindow], is_news: bool) -> None:
        for window in windows:
            time, modes = datetime.fromisoformat(window["time"]), window["modes"]
            with self.held() as monitor:
                given = {"project_id": monitor.project_id, "modes": modes}
                _, is_new = ModeEstimates.objects.get_or_create(monitor=monitor, time=time, defaults=given)
                if is_new and is_news:
                    alerts.check_modes(monitor, time, modes)

    def _sight(self, event: ScanEvent, seen_hz: list[float]) -> int:
        """`seen_hz` has the frequencies of all that goes on now."""
        with self.held() as monitor:
            seen = _entry_of(event, monitor)
            # An ongoing one may have lasted all through a gap in the data. One that was declared over stays over.
            earlier = log.overlapping(monitor.events.all(), seen, _quiet_s(seen))
            earlier = earlier.filter(Q(alert=None) | Q(end_time__gte=seen.end_time))
            ongoing = monitor.events.filter(ongoing=True)
            entry = _nearest(log.near(ongoing, seen.frequency_hz), seen) or _nearest(earlier, seen)
            # A look at a few cycles may misjudge the frequency. What takes another's place at once is that one.
            unseen = [one for one in _roughly(ongoing, seen) if not any(_is_near(one, hz) for hz in seen_hz)]
            entry = entry or _nearest(unseen, seen) or seen
            size = _size(seen, entry) if _is_near(entry, seen.frequency_hz) else 0
            is_worse = (_is_severe(seen), size) >= (_is_severe(entry), entry.amplitude)
            entry.ongoing |= entry is seen or seen.end_time > entry.end_time
            _merge(entry, seen, take_figures=is_worse and (not entry.excerpt or _is_severe(seen) > _is_severe(entry)))
            if entry is seen:
                log.enter(entry)
            else:
                entry.save()
            if entry.ongoing:
                alerts.check_event(monitor, entry)
            return entry.pk

    def _finish(self, found: Found, is_news: bool) -> None:
        write = partial(write_excerpt, found.excerpt) if found.excerpt else None
        with log.new_excerpt(write) as file, self.held() as monitor:
            seen = _entry_of(found.event, monitor)
            entry = _nearest(log.overlapping(monitor.events.all(), seen, _quiet_s(seen)), seen)
            only_looked_at = _roughly(monitor.events.filter(excerpt=""), seen) if _is_severe(seen) else []
            entry = entry or _nearest(only_looked_at, seen) or seen
            # A gap or a restart cuts an episode into parts. The first stands for it, since it shows the onset.
            is_first = not entry.excerpt or seen.start_time < datetime.fromisoformat(entry.details["start_time"])
            _merge(entry, seen, take_figures=is_first)
            if is_first and file:
                file, entry.excerpt = entry.excerpt, file
            if file:
                storage.remove_on_commit(storage.absolute(file))
            log.enter(entry)
            if is_news:
                alerts.check_event(monitor, entry)
                if not entry.ongoing:
                    alerts.clear_event(entry)

    def _pass_time(self, data_s: float) -> None:
        before, self._unseen_s = self._unseen_s, {}
        for entry in self._monitor.events.filter(ongoing=True).exclude(pk__in=self._entries.values()).defer("details"):
            unseen_s = self._unseen_s[entry.pk] = [*before.get(entry.pk, []), data_s]
            # It may have lasted through most of the first piece, which can be a long file.
            if sum(unseen_s[1:]) >= _quiet_s(entry):
                with self.held():
                    LoggedEvent.objects.filter(pk=entry.pk).update(ongoing=False)
                    alerts.clear_event(entry)


def _entry_of(event: ScanEvent, monitor: Monitor) -> LoggedEvent:
    own = {"project": monitor.project, "monitor": monitor, "origin_name": monitor.name}
    return log.describe(LoggedEvent(origin=LoggedEvent.Origin.MONITOR, **own), event)


def _is_near(entry: LoggedEvent, frequency_hz: float) -> bool:
    return abs(entry.frequency_hz / frequency_hz - 1) <= log.NEAR


def _roughly(entries: QuerySet[LoggedEvent], seen: LoggedEvent) -> QuerySet[LoggedEvent]:
    """Those at the same time, and within `ROUGHLY` of its frequency."""
    band_hz = seen.frequency_hz / ROUGHLY, seen.frequency_hz * ROUGHLY
    return entries.filter(frequency_hz__range=band_hz, start_time__lt=seen.end_time, end_time__gt=seen.start_time)


def _nearest(entries: Iterable[LoggedEvent], seen: LoggedEvent) -> LoggedEvent | None:
    return min(entries, key=lambda one: abs(one.frequency_hz - seen.frequency_hz), default=None)


def _merge(entry: LoggedEvent, seen: LoggedEvent, take_figures: bool) -> None:
    span = min(entry.start_time, seen.start_time), max(entry.end_time, seen.end_time)
    if take_figures:
        log.describe(entry, seen.details)
    entry.start_time, entry.end_time = span


def _size(seen: LoggedEvent, entry: LoggedEvent) -> float:
    """Sizes in different units cannot be compared, so the newer then counts as the larger."""
    return seen.amplitude if seen.unit == entry.unit else entry.amplitude


def _is_severe(entry: LoggedEvent) -> bool:
    return severity_of(entry.details, entry.project).level == "severe"
