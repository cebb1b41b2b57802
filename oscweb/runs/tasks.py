"""The Celery tasks that execute runs and keep the queues moving."""

import threading
from typing import Any

from celery import Task, signals
from celery.worker import state as worker_state
from django.db.models.functions import Now

from oscweb import embedded_broker
from oscweb.celery import app, every, send, stopping
from oscweb.runs import fork_server, lifecycle, sweeping, worker
from oscweb.runs.attempt import attempt
from oscweb.runs.models import LEASE, QUEUES, Worker
from oscweb.runs.waking import looking, send_to, wake

SWEEP_EVERY_S = 900
# A worker executes one run of a queue at a time; its other threads are for other tasks.
_executing = {queue: threading.Lock() for queue in QUEUES}

app.steps["worker"].add(worker.TakeRuns)
signals.worker_shutdown.connect(lambda **_: fork_server.stop(), weak=False)


@signals.worker_shutting_down.connect
def _hurry(sender: str, **_: Any) -> None:
    stopping.set()
    # Celery notices that it must stop only between messages.
    threading.Thread(target=send_to, args=(sender, QUEUES[0])).start()


@app.task(bind=True)
def execute_run(task: Task, queue: str) -> str:
    """Execute the waiting runs in turn. Each is chosen only now, so that the order of messages decides nothing."""
    if stopping.is_set() or queue not in worker.ready or not _executing[queue].acquire(blocking=False):
        return "Not free"
    row, executed = worker.ready[queue], 0
    looking.add(row.name)
    try:
        while not stopping.is_set() and (run := lifecycle.claim(row, worker.versions())):
            if request := worker_state.requests.get(task.request.id):
                # For `celery inspect active`.
                request.kwargs.update(run=run.pk, kind=run.kind)
            attempt(run, lambda: not stopping.is_set())
            executed += 1
    finally:
        looking.discard(row.name)
        _executing[queue].release()
    wake(queue)
    return f"Runs executed: {executed}"


@every(LEASE.total_seconds() / 5)
def recover_runs() -> None:
    """Queue the runs of lost workers again, and make up for lost messages."""
    Worker.objects.filter(seen_at__lt=Now() - 100 * LEASE).delete()
    lifecycle.recover()
    for queue in QUEUES:
        wake(queue)


@every(SWEEP_EVERY_S)
def sweep_leftovers() -> None:
    """Finish what kills have left half done. A worker also does this as it starts."""
    sweeping.finish_deletions()
    sweeping.sweep()
    embedded_broker.drop_abandoned_queues()


signals.worker_ready.connect(lambda **_: send(sweep_leftovers), weak=False)
