"""A server under constant uploads, re-reads and deletions, while it is backed up or killed."""

import itertools
import json
import os
import random
import sqlite3
import subprocess
import tempfile
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import requests

from benchmarks.trial.installation import scratch_project
from benchmarks.trial.server import OSCWEB, Server, environment_for
from benchmarks.trial.services import Service, wait_until
from engine.errors import InputError
from engine.formats.stored import load_recording

KEPT_RECORDINGS = 20
Query = Callable[[str], list[tuple[Any, ...]]]


def small_csv(seed: int) -> bytes:
    rows = enumerate(np.random.default_rng(seed).normal(500, 1, 90))
    return "\n".join(["Time (s),P (MW)", *(f"{row / 30:.4f},{value:.3f}" for row, value in rows)]).encode()


@contextmanager
def serving(owner: Any, **environment: str) -> Iterator[tuple[Server, Service]]:
    """The web server and a quick worker, on this process's installation."""
    from oscweb.accounts.models import Token

    shared = {name: os.environ.get(name, "") for name in ("DATABASE_URL", "REDIS_URL")} | environment
    with (
        Server(Path(os.environ["OSCWEB_DATA_DIR"]), "--no-demo", command="web", environment=shared) as server,
        Service([*OSCWEB, "worker", "--queue", "quick"], server.environment) as worker,
    ):
        server.token = Token.objects.create(user=owner, name="trial").secret
        yield server, worker


@contextmanager
def churning(server: Server, chance: random.Random) -> Iterator[Counter[str]]:
    """Counts the requests by method, and those that got a server error."""
    counts: Counter[str] = Counter()
    done = threading.Event()

    def call(method: str, path: str, **options: Any) -> Any:
        response = server.call(method, path, **options)
        counts["errors" if response.status_code >= 500 else method] += 1
        return response.json() if response.ok and response.content else {}

    def step(number: int) -> None:
        stored = [row["id"] for row in call("GET", "recordings/").get("results", [])]
        if call("GET", "runs/", params={"state": "queued", "page_size": 1}).get("count", 0) > 4:
            return
        call("POST", "uploads/", files={"files": ("a.csv", small_csv(chance.getrandbits(60)))})
        if stored:
            call("PATCH", f"recordings/{chance.choice(stored)}/", json={"options": {"base_mva": 101 + number}})
        if len(stored) > KEPT_RECORDINGS:
            call("DELETE", f"recordings/{chance.choice(stored)}/?confirm=true")
        if number % 5 == 0 and (project := call("POST", "projects/", json={"name": "Brief"}).get("id")):
            call("POST", "uploads/", data={"project": project}, files={"files": ("b.csv", small_csv(number))})
            call("DELETE", f"projects/{project}/?confirm=true")

    def go_on() -> None:
        for number in itertools.takewhile(lambda _: not done.wait(0.05), itertools.count()):
            with suppress(requests.RequestException):
                step(number)

    (thread := threading.Thread(target=go_on)).start()
    try:
        yield counts
    finally:
        done.set()
        thread.join()


def audit(data_dir: Path, query: Query) -> tuple[set[Path], set[Path]]:
    """What the rows need and lack, and what no row needs. It shares no code with the backup or the sweep."""
    files = data_dir / "files"
    uploads = {files / folder for (folder,) in query("SELECT folder FROM library_upload")}
    recordings = {files / folder for (folder,) in query("SELECT folder FROM library_recording")}
    rows = query("SELECT key, attempt, state FROM runs_run")
    runs = {files / "runs" / str(uuid.UUID(str(key))): (attempt, state) for key, attempt, state in rows}
    results = {home / f"attempt-{attempt}" for home, (attempt, state) in runs.items() if state == "succeeded"}
    missing = {folder for folder in uploads if not any(folder.glob("*.csv"))}
    missing |= {folder for folder in results if not (folder / "result.json").is_file()}
    for folder in recordings:
        try:
            load_recording(folder)
        except (OSError, InputError):
            missing.add(folder)
    patterns = ["uploads/*", "runs/*", "runs/*/attempt-*", "runs/*/checkpoints", "runs/*/*/recordings/*"]
    present = {path for pattern in patterns for path in files.glob(pattern)} | set(data_dir.glob("incoming/*"))
    return missing, present - uploads - recordings - results - set(runs)


def _is_whole(archive: Path) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if subprocess.run([*OSCWEB, "restore", archive], env=environment_for(folder), capture_output=True).returncode:
            return False
        with closing(sqlite3.connect(folder / "oscweb.sqlite3")) as database:
            return not audit(folder, lambda sql: database.execute(sql).fetchall())[0]


def back_up_meanwhile(backups: int) -> None:
    with scratch_project() as (project, owner), tempfile.TemporaryDirectory() as scratch:
        from oscweb.backup import back_up

        archives = [Path(scratch, f"{number}.tar") for number in range(backups)]
        with serving(owner) as (server, _), churning(server, random.Random(0)) as counts:
            wait_until(lambda: project.recording_set.count() > KEPT_RECORDINGS, timeout_s=900)
            counts.clear()
            for archive in archives:
                # So that each backup is of another moment.
                wait_until(lambda before=counts["POST"]: counts["POST"] > before)  # type: ignore[misc]
                with redirect_stdout(None):
                    back_up(archive)
        figures = {"backups": backups, "backups that restored whole": sum(map(_is_whole, archives))}
    figures |= {f"{method} requests meanwhile": counts[method] for method in ("POST", "PATCH", "DELETE")}
    print(json.dumps(figures | {"server errors meanwhile": counts["errors"]}))


def kill_meanwhile(kills: int) -> None:
    chance = random.Random(0)
    with scratch_project() as (_, owner):
        from django.conf import settings
        from django.db import connection

        from oscweb.runs.models import ACTIVE, Run

        def found() -> tuple[set[Path], set[Path]]:
            return audit(settings.DATA_DIR, query)

        def query(sql: str) -> list[tuple[Any, ...]]:
            with connection.cursor() as cursor:
                cursor.execute(sql)
                return cursor.fetchall()

        left: set[Path] = set()
        for _kill in range(kills):
            with serving(owner, OSCWEB_LEASE_S="4") as (server, worker), churning(server, chance) as counts:
                wait_until(lambda: counts["POST"] > 8, timeout_s=900)
                time.sleep(chance.uniform(0, 1))
                roots = [psutil.Process(one.process.pid) for one in (server, worker)]
                for process in [*roots, *roots[1].children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
            left |= found()[1]
        with serving(owner, OSCWEB_LEASE_S="4"):
            wait_until(lambda: not Run.objects.filter(state__in=ACTIVE).exists(), timeout_s=900)
            with suppress(TimeoutError):
                wait_until(lambda: not found()[1], timeout_s=60)
            missing, orphans = found()
    figures = {"kills of every process": kills, "orphans that the kills left": len(left)}
    print(json.dumps(figures | {"orphans after a restart": len(orphans), "files lost": len(missing)}))
