"""Runs on two workers, while the workers are killed and the broker is wiped."""

import json
import os
import random
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import psutil

from benchmarks.trial.installation import scratch_project
from benchmarks.trial.job import JOB
from benchmarks.trial.services import Service, free_port, wait_until
from engine.jobs import all_jobs

LEASE_S = 4


def worker(environment: Mapping[str, str] | None = None, within: Sequence[str] = ()) -> Service:
    command = [*within, sys.executable, "-m", "benchmarks.trial.worker"]
    return Service(command, {"OSCWEB_LEASE_S": str(LEASE_S), **(environment or {})})


def redis(port: int) -> Service:
    """It saves nothing, so a restart wipes it."""
    return Service(["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""])


def processes_of(run: Any) -> list[int]:
    lines = [line for line in run.log_tail().splitlines() if " processes " in line]
    return [int(pid) for pid in lines[-1].split(" processes ")[1].split()] if lines else []


def have_ended(pids: list[int]) -> bool:
    def is_alive(pid: int) -> bool:
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(is_alive, pids))


def endure(project: Any, runs: int, kills: int, workers: list[Service], broker: Service | None) -> dict[str, int]:
    """Submit `runs` in batches, and kill a worker between the batches while it is likely to be busy."""
    from oscweb.runs.models import ACTIVE, Run, State
    from oscweb.runs.submission import submit

    chance = random.Random(0)
    ours = Run.objects.filter(project=project)
    wipes = 0
    for batch in range(kills):
        for seed in range(batch, runs, kills):
            submit(project, None, "trial", {"steps": 4, "step_s": chance.uniform(0.02, 0.25)}, seed=seed)
        wait_until(lambda: ours.filter(state=State.QUEUED).count() < max(2, runs // kills // 2))
        time.sleep(chance.uniform(0, 0.3))
        chance.choice(workers).kill_and_restart()
        if broker and batch % 3 == 0:
            broker.kill_and_restart(pause_s=1)
            wipes += 1
    wait_until(lambda: not ours.filter(state__in=ACTIVE).exists())
    right = [run for run in ours if run.result.get("seed") == run.seed and len(list(run.home.glob("attempt-*"))) == 1]
    return {
        "runs lost": runs - len(right),
        "runs finished twice": sum(run.comments.count() > 1 for run in ours),
        "runs left running": ours.filter(state=State.RUNNING).count(),
        "runs that were interrupted": ours.filter(attempt__gt=1).count(),
        "worker kills": kills,
        "broker wipes": wipes,
    }


def cancel_s(project: Any) -> float:
    """From the request to the end of the job's processes."""
    from oscweb.runs import lifecycle
    from oscweb.runs.models import Run
    from oscweb.runs.submission import submit

    run = submit(project, None, "trial", {"step_s": 60, "start_helper": True})
    pids = wait_until(lambda: processes_of(run))
    start = time.perf_counter()
    lifecycle.cancel(Run.objects.filter(pk=run.pk))
    wait_until(lambda: have_ended(pids))
    return time.perf_counter() - start


def main(runs: int, kills: int) -> None:
    all_jobs()[JOB.name] = JOB
    with ExitStack() as stack:
        broker = None
        if "DATABASE_URL" in os.environ:
            broker = stack.enter_context(redis(port := free_port()))
            os.environ["REDIS_URL"] = f"redis://127.0.0.1:{port}/0"
        project, _ = stack.enter_context(scratch_project())
        workers = [stack.enter_context(worker()) for _ in range(2)]
        figures = endure(project, runs, kills, workers, broker)
        print(json.dumps(figures | {"slowest of five cancels": max(cancel_s(project) for _ in range(5))}))
