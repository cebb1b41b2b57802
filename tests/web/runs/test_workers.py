"""Real Celery workers in processes of their own, on whichever database and broker the tests are given."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest
import requests
from django.db import connection

from benchmarks.trial import chaos
from benchmarks.trial.chaos import have_ended, processes_of
from benchmarks.trial.services import Service, free_port, wait_until
from oscweb.runs.models import Run, State, Worker
from oscweb.runs.worker import TRAINING_NICENESS, check_health

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def environment(settings):
    settings.FILES_DIR = settings.DATA_DIR / "files"
    variables = {"OSCWEB_DATA_DIR": str(settings.DATA_DIR), "DJANGO_SETTINGS_MODULE": "oscweb.settings"}
    if url := os.environ.get("DATABASE_URL"):
        variables["DATABASE_URL"] = urlsplit(url)._replace(path=f"/{connection.settings_dict['NAME']}").geturl()
    return variables


def reaches(run, **values):
    return wait_until(lambda: Run.objects.filter(pk=run.pk, **values).first())


def active_tasks(environment, name):
    command = [sys.executable, "-m", "celery", "-A", "oscweb", "inspect", "active", "--json", "--timeout=2"]
    printed = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True).stdout
    return [task for tasks in json.loads(printed or "{}").values() for task in tasks if task["name"] == name]


def active_in_flower(environment, node):
    port = free_port()
    command = [sys.executable, "-m", "celery", "-A", "oscweb", "flower", "--address=127.0.0.1", f"--port={port}"]
    address = f"http://127.0.0.1:{port}/api/workers"

    def active():
        with suppress(requests.RequestException):
            workers = requests.get(address, {"refresh": 1, "workername": node}, timeout=60).json()
            return [task["id"] for task in workers.get(node, {}).get("active", [])]

    with Service(command, environment | {"FLOWER_UNAUTHENTICATED_API": "true"}):
        return wait_until(active)


def test_no_run_is_lost_or_finished_twice_when_workers_and_the_broker_are_killed(project, environment, settings):
    with ExitStack() as stack:
        broker = None
        if os.environ.get("REDIS_URL") and shutil.which("redis-server"):
            broker = stack.enter_context(chaos.redis(port := free_port()))
            settings.BROKER_URL = environment["REDIS_URL"] = f"redis://127.0.0.1:{port}/0"
        workers = [stack.enter_context(chaos.worker(environment)) for _ in range(2)]
        found = chaos.endure(project, 10, 2, workers, broker)
    assert (found["runs lost"], found["runs finished twice"], found["runs left running"]) == (0, 0, 0)


def test_a_job_is_a_celery_task_that_ends_with_a_cancel_or_with_its_worker(project, queued, environment):
    with chaos.worker(environment) as worker:
        # Returns once the job and the process that it started have both ended.
        chaos.cancel_s(project)
        check_health()

        run = queued(step_s=1, start_helper=True)
        pids = wait_until(lambda: processes_of(run))
        worker.kill_and_restart()
        wait_until(lambda: have_ended(pids))
        finished = reaches(run, state=State.SUCCEEDED)
        assert (finished.attempt, finished.result["niceness"]) == (2, min(os.nice(0) + TRAINING_NICENESS, 19))
        assert run.comments.count() == 1

        run = queued(steps=100, step_s=60)
        name = reaches(run, step="Step 1").worker
        (task,) = wait_until(lambda: active_tasks(environment, "oscweb.runs.tasks.execute_run"))
        assert task["kwargs"] == {"run": run.pk, "kind": "trial"}
        assert task["id"] in active_in_flower(environment, task["hostname"])
        worker.process.send_signal(signal.SIGTERM)
        assert worker.process.wait(60) == 0
        assert have_ended(processes_of(run))
        assert reaches(run, state=State.QUEUED).interruptions == 0
        assert not Worker.objects.filter(name=name).exists()
