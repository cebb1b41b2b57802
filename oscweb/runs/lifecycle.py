"""Every change of a run's state. Each is one conditional UPDATE, so of two that race only one takes effect."""

import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Count, F, Min, QuerySet
from django.db.models.functions import Now

from engine.jobs import all_jobs
from oscweb.runs.extensions import SUCCESS_HOOKS
from oscweb.runs.models import ACTIVE, LEASE, Metric, Run, Score, State, Worker
from oscweb.runs.models.tracking import shortfall
from oscweb.runs.storage import adding, remove_on_commit

MAX_LOST_WORKERS = 5
# How long a queued run waits for a GPU worker to come back, as after a restart.
GPU_PATIENCE = timedelta(minutes=2)
NO_GPU = "no worker with a GPU is running; start one, or choose the device auto or cpu"


def gpu_available() -> bool:
    return any(worker.takes_gpu_runs for worker in Worker.objects.alive())


def _held(run: Run) -> QuerySet[Run]:
    """The run's row, for as long as this attempt holds it."""
    return Run.objects.filter(pk=run.pk, key=run.key, state=State.RUNNING, attempt=run.attempt)


def _next_in_turn(waiting: QuerySet[Run], queue: str) -> Mapping[str, Any] | None:
    """The oldest run of the shortest backlog, so that nobody waits behind a colleague's sweep or 200 files.

    In the quick queue each kind is a backlog too, so that a file is diagnosed as soon as it has been read.
    """
    backlogs = waiting.values("created_by", *(["kind"] if queue == "quick" else []))
    oldest = backlogs.annotate(size=Count("id"), oldest=Min("id")).order_by("size", "oldest").values("oldest")[:1]
    return waiting.filter(pk__in=oldest).values("pk", "attempt", "device").first()


def waiting_for(worker: Worker) -> QuerySet[Run]:
    """The runs that a worker may take. While one with a GPU is alive, the others leave it what a GPU speeds up."""
    waiting = Run.objects.filter(state=State.QUEUED, queue=worker.queue)
    if worker.takes_gpu_runs:
        return waiting
    if worker.queue == "training" and gpu_available():
        waiting = waiting.exclude(device="auto", kind__in=[name for name, job in all_jobs().items() if job.uses_gpu])
    return waiting.exclude(device="cuda")


def claim(worker: Worker, versions: dict[str, str]) -> Run | None:
    waiting = waiting_for(worker)
    while candidate := waiting.exists() and _next_in_turn(waiting, worker.queue):
        mine = {"pk": candidate["pk"], "attempt": candidate["attempt"] + 1}
        won = waiting.filter(**candidate).update(
            state=State.RUNNING,
            attempt=mine["attempt"],
            lease_ends_at=Now() + LEASE,
            started_at=Now(),
            step="Starting",
            worker=worker.name,
            hardware=worker.gpu if worker.gpu and candidate["device"] != "cpu" else worker.cpu,
            versions=versions,
        )
        if won and (run := Run.objects.filter(**mine).first()):
            return run
    return None


def heartbeat(run: Run, progress: float, step: str) -> bool:
    """Renew the lease. False means that the run was cancelled, deleted or given to another worker."""
    return bool(_held(run).update(lease_ends_at=Now() + LEASE, progress=progress, step=step))


@adding()
@transaction.atomic
def succeed(run: Run) -> bool:
    if not _held(run).update(state=State.SUCCEEDED, finished_at=Now(), progress=1, step=""):
        return False
    finished = Run.objects.get(pk=run.pk)
    _store_scores(finished)
    for hook in SUCCESS_HOOKS:
        hook(finished)
    remove_on_commit(run.checkpoints)
    return True


def fail(run: Run, reason: str) -> None:
    if _held(run).update(state=State.FAILED, finished_at=Now(), error=reason, step=""):
        remove_on_commit(run.checkpoints)


def cancel(runs: QuerySet[Run]) -> int:
    """Takes effect at once; a worker ends the job at its next heartbeat."""
    return runs.filter(state__in=ACTIVE).update(state=State.CANCELLED, finished_at=Now(), step="")


def release(run: Run) -> None:
    """Hand the run back, as a worker does when it is asked to stop."""
    _requeue(_held(run), "Its worker was stopped")


def retry(run: Run, reason: str, tries: int, **conditions: Any) -> None:
    """Queue an interrupted run again, or fail it once it has had its tries."""
    row = _held(run).filter(**conditions)
    if run.interruptions + 1 < tries:
        _requeue(row, "Interrupted; it will start again", interruptions=F("interruptions") + 1)
    else:
        row.update(state=State.FAILED, finished_at=Now(), error=reason, step="")


def _requeue(row: QuerySet[Run], step: str, **changes: Any) -> None:
    # Up to its last heartbeat.
    changes["earlier_time"] = F("earlier_time") + (F("lease_ends_at") - LEASE - F("started_at"))
    row.update(state=State.QUEUED, progress=0, step=step, started_at=None, lease_ends_at=None, **changes)


def recover() -> None:
    """Deal with runs that nobody is working on. Pages call this too, so that it holds when every worker is gone."""
    expired = {"lease_ends_at__lt": Now()}
    for run in Run.objects.filter(state=State.RUNNING, **expired).order_by():
        reason = f"its worker was lost {MAX_LOST_WORKERS} times; the job may be exhausting the machine's memory"
        retry(run, reason, MAX_LOST_WORKERS, **expired)
    wanting_gpu = Run.objects.filter(state=State.QUEUED, queue="training", device="cuda")
    if wanting_gpu.exists() and not gpu_available():
        wanting_gpu.filter(**expired).update(state=State.FAILED, finished_at=Now(), error=NO_GPU, step="")
        wanting_gpu.filter(lease_ends_at=None).update(
            lease_ends_at=Now() + GPU_PATIENCE, step="Waiting for a worker with a GPU"
        )


def _store_scores(run: Run) -> None:
    # A headline figure describes the model that was kept, so it wins over a curve of the same name.
    headline = {name: {None: value} for name, value in (run.result.get("metrics") or {}).items()}
    curves: dict[str, Any] = headline | {name: curve for name, curve in run.curves().items() if name not in headline}
    Metric.objects.bulk_create(
        [Metric(project_id=run.project_id, name=name) for name in sorted(curves)], ignore_conflicts=True
    )
    metrics = {metric.name: metric for metric in Metric.objects.filter(project_id=run.project_id, name__in=curves)}
    scores = []
    for name, curve in curves.items():
        if points := {step: y for step, y in curve.items() if isinstance(y, int | float) and math.isfinite(y)}:
            _, step = min((shortfall(name, y), step) for step, y in points.items())
            scores.append(Score(run=run, metric=metrics[name], value=points[step], step=step))
    Score.objects.bulk_create(scores)
