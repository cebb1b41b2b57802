"""200 runs on two workers that are killed at random, on SQLite, and on PostgreSQL with a Redis that is wiped."""

from collections.abc import Iterator

from benchmarks.report import Figure
from benchmarks.trial.trials import on_each_database


def run(quick: bool) -> Iterator[Figure]:
    runs, kills = (20, 3) if quick else (200, 25)
    yield from on_each_database("chaos", f"main({runs}, {kills})", f"{runs} runs")
