"""Telling workers that a run is waiting."""

from celery.utils.nodenames import worker_direct

from oscweb.celery import app, send
from oscweb.runs import lifecycle
from oscweb.runs.models import Run, State, Worker

# The names of this process's workers that will look for the next run by themselves.
looking: set[str] = set()


def send_to(node: str, queue: str) -> None:
    send(app.signature("oscweb.runs.tasks.execute_run"), queue, queue=worker_direct(node))


def wake(queue: str) -> None:
    """Send a task to each idle worker that has a run to take. On a shared queue, a busy one would get it as often."""
    busy = Run.objects.filter(state=State.RUNNING).values("worker")
    for idle in Worker.objects.alive().filter(queue=queue).exclude(name__in=busy):
        if idle.name not in looking and lifecycle.waiting_for(idle).exists():
            send_to(idle.node, queue)
