"""Writes the event log. Entering the same episode again changes nothing, so all that feeds it may be repeated."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from django.core.files import File
from django.db import transaction
from django.db.models import Max, QuerySet
from django.http import FileResponse

from engine.diagnosis_results import DiagnosedEvent
from engine.errors import InputError
from engine.localization.opinions import Place
from engine.results import result_json
from engine.scanning.repeats import same_oscillation
from oscweb.accounts.models import Project
from oscweb.library.diagnoses import is_narrowed
from oscweb.library.models import Dataset, Recording, Upload
from oscweb.library.uploads import add_uploads
from oscweb.monitoring.models import LoggedEvent
from oscweb.runs import storage
from oscweb.runs.models import Run

# Only events this near in frequency are compared, as a share of it, and of those the latest of so many groups.
NEAR, _COMPARED_GROUPS = 0.1, 50


def near(rows: QuerySet, frequency_hz: float) -> Any:
    return rows.filter(frequency_hz__range=((1 - NEAR) * frequency_hz, (1 + NEAR) * frequency_hz))


def overlapping(rows: QuerySet, entry: LoggedEvent, slack_s: float = 0) -> Any:
    slack = timedelta(seconds=slack_s)
    return near(rows, entry.frequency_hz).filter(
        start_time__lte=entry.end_time + slack, end_time__gte=entry.start_time - slack
    )


def describe(entry: LoggedEvent, event: DiagnosedEvent) -> LoggedEvent:
    """Gives the entry the figures of an event of the engine's, and its clock times if it has them."""
    entry.details = json.loads(result_json({key: value for key, value in event.items() if key != "excerpt"}))
    for name in ("frequency_hz", "damping_percent", "amplitude", "unit", "verdict"):
        setattr(entry, name, entry.details[name])
    if event.get("start_time"):
        entry.start_time, entry.end_time = map(datetime.fromisoformat, (event["start_time"], event["end_time"]))
    entry.source = ""
    if event["localization"].get("origin") == "grid":
        entry.source = "the grid, not a metered plant"
    elif event["sources"] and event["localization"].get("answer") != "none of these":
        source = event["sources"][0]
        entry.source = ", ".join(filter(None, [str(Place(source["bus"], source["beyond"])), source["kind"]]))
    return entry


@transaction.atomic
def enter(entry: LoggedEvent, group: int | None = None) -> LoggedEvent:
    """Saves it among its repeats, or in `group`. It is not counted if the log has the same episode from elsewhere."""
    Project.objects.select_for_update(no_key=True).get(pk=entry.project_id)
    others = LoggedEvent.objects.filter(project=entry.project_id).exclude(pk=entry.pk)
    rivals = overlapping(others.counted().filter(dated=True), entry) if entry.dated else others.none()
    for field in ("scan", "run"):
        if own := getattr(entry, f"{field}_id"):
            rivals = rivals.exclude(**{field: own})
    entry.same_as = next((one for one in rivals if same_oscillation(one.details, entry.details)), None)
    if entry.same_as:
        group = entry.same_as.group
    elif group is None:
        latest = near(others, entry.frequency_hz).order_by().values("group").annotate(last=Max("pk")).values("last")
        nearest = sorted(
            others.filter(pk__in=latest).order_by("-pk")[:_COMPARED_GROUPS],
            key=lambda one: abs(one.frequency_hz - entry.frequency_hz),
        )
        group = next((one.group for one in nearest if same_oscillation(one.details, entry.details)), None)
    entry.save()
    # A group is numbered by its first entry.
    entry.group = group or entry.pk
    entry.save(update_fields=["group"])
    return entry


def log_finished_diagnosis(run: Run) -> None:
    if run.kind == "diagnose":
        for recording in Recording.objects.filter(diagnosis=run):
            log_diagnosis(recording)


@transaction.atomic
def log_diagnosis(recording: Recording) -> None:
    """Earlier entries stay, as history. A diagnosis of a part supersedes only those that it finds again."""
    run, earlier = recording.diagnosis, recording.logged_events.all()
    Project.objects.select_for_update(no_key=True).get(pk=recording.project_id)
    if run is None or earlier.filter(run=run).exists() or is_excerpt(recording):
        return
    entries = [_entry_of(recording, event) for event in recording.found_events]
    if is_narrowed(run):
        earlier = earlier.filter(pk__in=[one.pk for entry in entries for one in overlapping(earlier, entry)])
    LoggedEvent.objects.filter(same_as__in=earlier).update(same_as=None)
    earlier.update(superseded=True)
    for entry in entries:
        enter(entry)


def _entry_of(recording: Recording, event: DiagnosedEvent) -> LoggedEvent:
    entry = LoggedEvent(
        project_id=recording.project_id,
        origin=LoggedEvent.Origin.UPLOAD,
        origin_name=recording.name,
        recording=recording,
        run=recording.diagnosis,
        dated=False,
        start_time=recording.created_at,
        end_time=recording.created_at,
    )
    zero, zero_s = (recording.start_time, 0.0) if recording.start_time else (recording.created_at, recording.start_s)
    with suppress(OverflowError):
        entry.start_time, entry.end_time = (
            zero + timedelta(seconds=time_s - zero_s) for time_s in (event["start_s"], event["end_s"])
        )
        entry.dated = recording.start_time is not None
    return describe(entry, event)


def is_excerpt(recording: Recording) -> bool:
    """Its events are in the log already, from the scan or the monitor that cut it."""
    return LoggedEvent.objects.filter(upload=recording.upload_id).exists()


def unlogged() -> QuerySet[Recording]:
    """Those diagnosed before there was a log."""
    excerpts = LoggedEvent.objects.exclude(upload=None).values("upload")
    return Recording.objects.filter(events__rank=0, logged_events=None).exclude(upload__in=excerpts).order_by("pk")


def entries_of(recording: Recording) -> Any:
    rows = LoggedEvent.objects.filter(superseded=False)
    return rows.filter(recording=recording) | rows.filter(upload=recording.upload_id)


@contextmanager
def new_excerpt(write: Callable[[Path], object] | None) -> Iterator[str]:
    """Yields the stored name of what `write` makes, for a row that must be saved meanwhile."""
    if write is None:
        yield ""
        return
    name = f"excerpts/{uuid.uuid4()}.csv"
    with storage.adding():
        storage.absolute(name).parent.mkdir(exist_ok=True)
        try:
            write(storage.absolute(name))
            yield name
        except BaseException:
            storage.remove(storage.absolute(name))
            raise


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _require_excerpt(entry: LoggedEvent) -> None:
    if not entry.excerpt:
        raise InputError("This event has no excerpt." + " It is cut when the event ends." * entry.ongoing)


def _file_name(entry: LoggedEvent) -> str:
    return f"{entry.frequency_hz:.3g} Hz at {entry.start_time:%Y-%m-%d %H.%M.%S}.csv"


def open_excerpt(entry: LoggedEvent, user: Any, dataset: Dataset | None = None) -> Upload:
    """Its excerpt as an upload, which is read and diagnosed as any other, with its scan's grid."""
    _require_excerpt(entry)
    chosen: dict[str, Any] = {"dataset": dataset, "grid": entry.scan.grid if entry.scan else None}
    with entry.excerpt_path.open("rb") as content:
        (entry.upload,), _ = add_uploads(entry.project, user, [File(content, _file_name(entry))], **chosen)
        entry.save(update_fields=["upload"])
    return entry.upload


def excerpt_response(entry: LoggedEvent) -> FileResponse:
    _require_excerpt(entry)
    file = entry.excerpt_path.open("rb")
    return FileResponse(file, as_attachment=True, filename=_file_name(entry), content_type="text/csv")


def forget(entry: LoggedEvent) -> None:
    if entry.origin == LoggedEvent.Origin.UPLOAD:
        raise InputError("An upload's events go when its recording is deleted.")
    if entry.ongoing:
        raise InputError("This event is still going on.")
    entry.delete()


def remove_excerpt(instance: LoggedEvent, **_: Any) -> None:
    if instance.excerpt:
        storage.remove_on_commit(instance.excerpt_path)
