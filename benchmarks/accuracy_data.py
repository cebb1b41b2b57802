"""Backups and kills under constant change, and the longest writes beside a colleague's, on both databases."""

from collections.abc import Iterator

from benchmarks.report import Figure
from benchmarks.trial.trials import on_each_database


def run(quick: bool) -> Iterator[Figure]:
    yield from on_each_database("churn", f"back_up_meanwhile({3 if quick else 50})")
    yield from on_each_database("churn", f"kill_meanwhile({2 if quick else 10})")
    yield from on_each_database("long_writes", "main(120, 2000)" if quick else "main(3000, 100_000)")
