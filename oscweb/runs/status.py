"""The workers and the queues."""

from typing import Any

from django.conf import settings
from django.db.models import Count

from oscweb.runs import lifecycle
from oscweb.runs.models import ACTIVE, QUEUES, Run, State, Worker


def status() -> dict[str, Any]:
    """It names no run and no project, since any user may read it."""
    lifecycle.recover()
    workers = list(Worker.objects.alive())
    busy = set(Run.objects.filter(state=State.RUNNING).values_list("worker", flat=True))
    active = Run.objects.filter(state__in=ACTIVE).order_by().values_list("queue", "state").annotate(Count("id"))
    counts = {(queue, state): count for queue, state, count in active}
    return {
        "broker": "embedded" if settings.BROKER_URL.startswith("embedded:") else "redis",
        "gpu_available": any(worker.takes_gpu_runs for worker in workers),
        "queues": [
            {"name": queue, "workers": sum(worker.queue == queue for worker in workers)}
            | {state.value: counts.get((queue, state), 0) for state in ACTIVE}
            for queue in QUEUES
        ],
        "workers": [
            {name: getattr(worker, name) for name in ("name", "queue", "cpu", "gpu", "started_at", "seen_at")}
            | {"busy": worker.name in busy}
            for worker in workers
        ],
    }
