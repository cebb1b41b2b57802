"""Declaring and sending tasks, and the embedded broker."""

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kombu import Connection

from oscweb import embedded_broker
from oscweb.celery import app, every, send
from oscweb.runs.tasks import recover_runs


@pytest.fixture
def broker(settings, tmp_path):
    settings.DATA_DIR = tmp_path
    return lambda: Connection("embedded://localhost")


def test_each_message_reaches_one_consumer_whole_while_others_are_being_written(broker):
    def produce(first):
        with broker() as connection:
            for number in range(first, 200, 2):
                connection.SimpleQueue("numbers").put([number] * 1000)

    def consume(_):
        with broker() as connection:
            queue = connection.SimpleQueue("numbers", no_ack=True)
            while len(taken) < 200 and time.monotonic() < deadline:
                try:
                    taken.append(queue.get_nowait().payload[-1])
                except queue.Empty:
                    time.sleep(0.01)

    taken, deadline = [], time.monotonic() + 60
    with ThreadPoolExecutor(4) as threads:
        for results in (threads.map(consume, range(2)), threads.map(produce, range(2))):
            list(results)
    assert sorted(taken) == list(range(200))


def test_only_a_queue_that_nobody_reads_is_dropped(broker, tmp_path):
    with broker() as connection:
        for name in ("abandoned", "busy"):
            connection.SimpleQueue(name).put("hello")
    for message in tmp_path.glob("broker/abandoned/*.message"):
        os.utime(message, (0, 0))
    embedded_broker.drop_abandoned_queues()
    assert [folder.name for folder in tmp_path.glob("broker/*")] == ["busy"]


def test_a_broker_that_is_down_costs_the_sender_only_a_warning(transactional_db, settings, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings.BROKER_URL = f"redis://127.0.0.1:{closed.getsockname()[1]}/0"
        send(recover_runs)
    assert "will be sent again" in caplog.text


def test_a_recurring_task_goes_to_its_queue_and_does_not_overlap_itself():
    calls = []

    @every(3600, queue="quick")
    def recurring():
        calls.append("began")
        recurring()

    assert app.conf.beat_schedule.pop(recurring.name)["schedule"] == 3600
    assert app.amqp.router.route({}, recurring.name)["queue"].name == "quick"
    recurring(), recurring()
    assert calls == ["began"] * 2
