"""200 runs on two workers that are killed at random, on SQLite, and on PostgreSQL with a Redis that is wiped."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.report import Figure
from benchmarks.trial.installation import forget_services
from benchmarks.trial.services import ROOT


def run(quick: bool) -> Iterator[Figure]:
    forget_services()
    runs, kills = (20, 3) if quick else (200, 25)
    trial = [sys.executable, "-c", f"from benchmarks.trial.chaos import main; main({runs}, {kills})"]
    commands = {"SQLite": trial}
    if shutil.which("redis-server") and shutil.which("pg_config"):
        commands["PostgreSQL and Redis"] = [str(ROOT / ".ci" / "with-services"), *trial]
    for services, command in commands.items():
        printed = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        for name, value in json.loads(printed).items():
            yield Figure(f"{services}: {name}", value, "s" if "cancel" in name else "", note=f"{runs} runs")
