"""The Celery application, as `celery -A oscweb` finds it. An app declares its tasks in its `tasks` module.

A message may be lost or repeated, and every worker runs beat. So rows are the truth, and every task is safe to repeat.
"""

import logging
import os
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

from celery import Celery, Task
from celery.canvas import Signature
from django.conf import settings
from django.db import transaction
from kombu.exceptions import OperationalError
from kombu.transport import TRANSPORT_ALIASES

# Every worker consumes this queue, which is for tasks that name no other.
UPKEEP = "upkeep"
# A recurring task's message is dropped once it is this late, so that a queue with no worker builds up no work.
STALE_S = 60

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "oscweb.settings")
# Django's checks import every view, which a worker has no use for.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")
TRANSPORT_ALIASES["embedded"] = "oscweb.embedded_broker:Transport"

_routes: dict[str, dict[str, str]] = {}
app = Celery("oscweb")
app.conf.update(
    broker_url=settings.BROKER_URL,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_default_queue=UPKEEP,
    task_queues={name: {"exchange": name, "routing_key": name} for name in (UPKEEP, "quick", "training")},
    task_routes=[lambda name, *_, **__: _routes.get(name, {}).copy()],
    task_ignore_result=True,
    # Tasks mostly wait, on a job's process or a socket. A prefork child could not start a job's process.
    worker_pool="threads",
    worker_concurrency=64,
    worker_direct=True,
    worker_redirect_stdouts=False,
    beat_scheduler="celery.beat:Scheduler",
)
app.autodiscover_tasks()

# Set when this process's worker is asked to stop. A long-lived task must then return.
stopping = threading.Event()
logger = logging.getLogger(__name__)


def task(queue: str = UPKEEP) -> Callable[[Callable[..., object]], Task]:
    """Make a function a task. On `quick` it runs beside a quick worker's run, on the server's own network."""

    def declare(function: Callable[..., object]) -> Task:
        _routes[name := app.gen_task_name(function.__name__, function.__module__)] = {"queue": queue}
        return app.task(function, name=name)

    return declare


def every(seconds: float, queue: str = UPKEEP) -> Callable[[Callable[[], object]], Task]:
    """Make a function a task that Celery beat sends this often. Two workers may run it at once; one does not."""

    def schedule(function: Callable[[], object]) -> Task:
        name = app.gen_task_name(function.__name__, function.__module__)
        app.conf.beat_schedule[name] = {"task": name, "schedule": seconds, "options": {"expires": seconds + STALE_S}}
        under_way = threading.Lock()

        @wraps(function)
        def unless_under_way() -> None:
            # A stalled database would otherwise fill the worker's threads with copies, each with a connection.
            if under_way.acquire(blocking=False):
                try:
                    function()
                finally:
                    under_way.release()

        return task(queue)(unless_under_way)

    return schedule


def send(what: Task | Signature, *arguments: object, **options: Any) -> None:
    """Send a task once the transaction commits. A broker that is down costs the caller a second at most."""

    def publish() -> None:
        at_once = {"max_retries": 0, "socket_connect_timeout": 1, "socket_timeout": 1}
        try:
            with app.connection_for_write(settings.BROKER_URL, transport_options=at_once) as connection:
                what.apply_async(arguments, connection=connection, retry=False, **options)
        except (OperationalError, OSError) as error:
            logger.warning("The broker did not take %s (%s); it will be sent again.", what.name, error)

    transaction.on_commit(publish)
