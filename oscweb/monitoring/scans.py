"""A scan is split into ordinary runs, which workers take side by side. When all have succeeded it is gathered."""

from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from engine.errors import InputError
from engine.scanning.results import ScanEvent
from oscweb.accounts.models import User
from oscweb.celery import app, send
from oscweb.library.models import Dataset
from oscweb.long_writes import in_turns
from oscweb.monitoring import log
from oscweb.monitoring.models import LoggedEvent, ModeEstimates, Problem, Scan, ScanPart
from oscweb.monitoring.modes import windows_of
from oscweb.runs import lifecycle
from oscweb.runs.extensions import Reference, Resolved
from oscweb.runs.models import ACTIVE, Run, State, Worker
from oscweb.runs.submission import submit

MOST_PARTS = 32
GATHERING_LEASE = timedelta(seconds=60)
_ROWS_AT_ONCE = 500
# Storing more excerpts would outlast a request.
OPENED_AT_ONCE = 500


@transaction.atomic
def start(scan: Scan, parts: int | None = None, folder: Path | None = None) -> Scan:
    """One part for each training worker, unless told. `folder` is for files that are stored in OscWeb itself."""
    scan.save()
    parts = parts or min(max(Worker.objects.alive().filter(queue="training").count(), 1), MOST_PARTS)
    for number in range(1, parts + 1):
        ScanPart.objects.create(scan=scan, number=number, run=_submit(scan, number, parts, folder))
    return scan


def _submit(scan: Scan, number: int, parts: int, folder: Path | None = None) -> Run:
    ready = {
        "folder": Resolved([folder or scan.folder], [Reference("scan", scan.pk, scan.name, scan.get_absolute_url())])
    }
    settings = scan.options | {"part": number, "parts": parts, "excerpts": True}
    settings |= {"grid": scan.grid.built_in or scan.grid.pk} if scan.grid else {}
    name = scan.name[:170] + f", part {number} of {parts}" * (parts > 1)
    return submit(scan.project, scan.created_by, "scan", settings, ready=ready, name=name)


def runs_of(scan: Scan) -> QuerySet[Run]:
    return Run.objects.filter(pk__in=scan.parts.values("run"))


def cancel(scan: Scan) -> None:
    lifecycle.cancel(runs_of(scan))


@transaction.atomic
def resume(scan: Scan) -> None:
    """The parts that have succeeded are kept."""
    if Scan.objects.select_for_update().get(pk=scan.pk).finished_at or not scan.folder:
        raise InputError("This scan cannot be resumed.")
    parts = list(ScanPart.objects.filter(scan=scan))
    for part in parts:
        if not part.run or part.run.state not in (*ACTIVE, State.SUCCEEDED):
            part.run = _submit(scan, part.number, len(parts))
            part.save()


@transaction.atomic
def delete(scan: Scan) -> None:
    """Its events stay in the log."""
    runs_of(scan).delete()
    scan.delete()


def open_events(scan: Scan, user: User) -> tuple[Dataset, int]:
    """Makes recordings of its events, to be labelled. Gives their dataset, and how many are left for another call."""
    events = scan.events.exclude(excerpt="").defer("details")
    if not (scan.finished_at and events.exists()):
        raise InputError("This scan has no events to open.")
    own = {"project": scan.project, "name": f"Events of {scan}"[:200]}
    dataset = Dataset.objects.filter(**own).first() or Dataset.objects.create(**own, created_by=user)
    waiting = events.exclude(upload__dataset=dataset)
    for (entry,) in in_turns(waiting[:OPENED_AT_ONCE], 1):
        log.open_excerpt(entry, user, dataset)
    return dataset, waiting.count()


def _lacking_a_part() -> Q:
    return Q(pk__in=ScanPart.objects.exclude(run__state=State.SUCCEEDED).values("scan"))


def unfinished(scans: QuerySet[Scan]) -> QuerySet[Scan]:
    """Those with a part under way, or with all their parts done and yet to be gathered."""
    return scans.filter(Q(parts__run__state__in=ACTIVE) | ~_lacking_a_part(), finished_at=None)


def gather_soon(run: Run) -> None:
    """Without waiting for the recurring task, which makes up for a lost message."""
    if run.kind == "scan":
        send(app.signature("oscweb.monitoring.tasks.gather_scans"))


def gather_finished() -> None:
    free = Scan.objects.filter(Q(lease_ends_at=None) | Q(lease_ends_at__lt=Now()), finished_at=None)
    for scan in free.exclude(_lacking_a_part()):
        if free.filter(pk=scan.pk).update(lease_ends_at=Now() + GATHERING_LEASE):
            _gather(scan)


def _gather(scan: Scan) -> None:
    """A worker that is killed here leaves a part of the rows, which the next one keeps."""
    from engine.scanning.archive import merged

    runs = [run for run in scan.runs if run]
    result = merged([run.result for run in runs])
    row = Scan.objects.filter(pk=scan.pk)
    # The log's group for each of the scan's own.
    groups: dict[int, int] = {}
    for (event,) in in_turns(result["events"], 1):
        row.update(lease_ends_at=Now() + GATHERING_LEASE)
        groups[event["group"]] = _enter(scan, event, runs, groups.get(event["group"])).group
    own = {"project_id": scan.project_id, "scan": scan}
    for windows in in_turns(windows_of(result["modes"]).items(), _ROWS_AT_ONCE):
        estimates = [ModeEstimates(time=time, modes=modes, **own) for time, modes in windows]
        ModeEstimates.objects.bulk_create(estimates, ignore_conflicts=True)
    for problems in in_turns(result["problems"][scan.problems.count() :], _ROWS_AT_ONCE):
        Problem.objects.bulk_create(Problem(file=one["file"] or "", message=one["message"], **own) for one in problems)
    span = {name: result[name] and datetime.fromisoformat(result[name]) for name in ("start_time", "end_time")}
    row.update(finished_at=Now(), files=result["files"], **span)


def _enter(scan: Scan, event: ScanEvent, runs: list[Run], group: int | None) -> LoggedEvent:
    entry = LoggedEvent(project_id=scan.project_id, origin=LoggedEvent.Origin.SCAN, origin_name=scan.name, scan=scan)
    log.describe(entry, event)
    if earlier := scan.events.filter(start_time=entry.start_time, frequency_hz=entry.frequency_hz).first():
        return earlier
    files = [run.folder / event["excerpt"] for run in runs if event["excerpt"]]
    source = next((path for path in files if path.is_file()), None)
    with log.new_excerpt(partial(log.link_or_copy, source) if source else None) as entry.excerpt:
        return log.enter(entry, group)
