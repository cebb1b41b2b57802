"""Runs a trial in a process of its own, on each database."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.report import Figure
from benchmarks.trial.installation import forget_services
from benchmarks.trial.services import ROOT


def on_each_database(module: str, call: str, note: str = "") -> Iterator[Figure]:
    """`call` prints its figures as JSON."""
    forget_services()
    trial = [sys.executable, "-c", f"from benchmarks.trial.{module} import *; {call}"]
    commands = {"SQLite": trial}
    if shutil.which("redis-server") and shutil.which("pg_config"):
        commands["PostgreSQL and Redis"] = [str(ROOT / ".ci" / "with-services"), *trial]
    for services, command in commands.items():
        printed = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        for name, value in json.loads(printed).items():
            yield Figure(f"{services}: {name}", value, "s" if name.startswith("slowest") else "", note=note)
