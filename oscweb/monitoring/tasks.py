"""Monitoring's Celery tasks. Each may be lost or repeated, since rows say what is left to do."""

from datetime import timedelta

from oscweb.celery import every, send, stopping, task
from oscweb.long_writes import in_turns
from oscweb.monitoring import alerts, delivery, log, monitors, scans

# Of the recordings that were diagnosed before there was a log, so many are entered in one go.
_BACKLOG = 500
_LEFT_OVER = timedelta(seconds=5)


@every(2, queue="quick")
def start_monitors() -> None:
    for monitor_id in monitors.unclaimed().values_list("pk", flat=True):
        send(follow, monitor_id)


@task(queue="quick")
def follow(monitor_id: int) -> None:
    from oscweb.monitoring.following import Follower

    if not stopping.is_set() and (monitor := monitors.claim(monitor_id)):
        Follower(monitor).run(stopping)


# These name no queue, so that any worker that is left can report the loss of the others.
@every(2)
def check_alerts() -> None:
    alerts.check_silence()
    for delivery_id in delivery.due(late=_LEFT_OVER).values_list("pk", flat=True):
        send(deliver, delivery_id)


@task()
def deliver(delivery_id: int) -> None:
    delivery.deliver(delivery_id)


@every(2)
def gather_scans() -> None:
    scans.gather_finished()


@every(20)
def log_old_diagnoses() -> None:
    for (recording,) in in_turns(log.unlogged()[:_BACKLOG], 1):
        log.log_diagnosis(recording)


@every(600)
def apply_retention() -> None:
    monitors.apply_retention()
