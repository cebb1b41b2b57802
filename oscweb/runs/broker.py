"""Celery carries only wake-up calls, so a lost or repeated message does no harm."""

import logging
import threading
from collections.abc import Callable
from functools import cache

from celery import Celery
from django.conf import settings
from kombu.exceptions import OperationalError

WAKE_TASK = "oscweb.drain"
logger = logging.getLogger(__name__)


def is_embedded() -> bool:
    return settings.BROKER_URL.startswith("memory:")


@cache
def celery_app() -> Celery:
    app = Celery("oscweb", broker="memory://localhost" if is_embedded() else settings.BROKER_URL, fixups=[])
    app.conf.update(
        task_ignore_result=True,
        worker_enable_remote_control=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    return app


def listen(queue: str, name: str, on_wake: Callable[[], None]) -> None:
    """Run a Celery worker on a thread that ends with the process."""

    @celery_app().task(name=WAKE_TASK)
    def woken() -> None:
        on_wake()

    alone = {"without_mingle": True, "without_gossip": True, "without_heartbeat": True}
    worker = celery_app().WorkController(hostname=name, queues=[queue], pool_cls="solo", concurrency=1, **alone)
    threading.Thread(target=worker.start, name="celery", daemon=True).start()


def wake(queue: str) -> None:
    # The embedded broker does not reach other processes; its workers look at the table more often instead.
    if is_embedded():
        return
    at_once = {"max_retries": 0, "socket_connect_timeout": 1, "socket_timeout": 1}
    try:
        with celery_app().connection_for_write(transport_options=at_once) as connection:
            celery_app().send_task(WAKE_TASK, queue=queue, connection=connection, retry=False)
    except OperationalError as error:
        logger.warning("The broker cannot be reached (%s); workers will find the run by themselves.", error)
