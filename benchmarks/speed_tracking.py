"""The run table with 10,000 runs beside 100, and the comparison of 100 runs."""

import json
import random
from collections.abc import Iterator
from typing import Any

from benchmarks.report import Figure, seconds
from benchmarks.trial.installation import forget_services, scratch_project

METRICS = ["accuracy", "precision", "recall", "f1", "train_loss", "validation_loss"]
CURVES = METRICS[-2:]
STEPS = 50


def _add_runs(project: Any, owner: Any, count: int) -> list[Any]:
    from oscweb.runs.models import Metric, Run, Score, State, Tag

    chance = random.Random(count)
    common = {"project": project, "created_by": owner, "kind": "train-detector", "state": State.SUCCEEDED}
    runs = Run.objects.bulk_create(
        Run(**common, name=f"Trial {seed}", seed=seed, settings={"epochs": chance.randint(1, 99)})
        for seed in range(count)
    )
    metrics = [Metric.objects.get_or_create(project=project, name=name)[0] for name in METRICS]
    Score.objects.bulk_create(Score(run=run, metric=one, value=chance.random()) for run in runs for one in metrics)
    Tag.objects.get_or_create(project=project, name="trial")[0].runs.add(*runs)
    return runs


def _write_results(runs: list[Any]) -> None:
    confusion = {"labels": ["natural", "forced"], "counts": [[90, 10], [5, 95]]}
    for run in runs:
        run.folder.mkdir(parents=True)
        (run.folder / "result.json").write_text(json.dumps({"metrics": {"accuracy": 0.9}, "confusion": confusion}))
        steps = [json.dumps([step, dict.fromkeys(CURVES, 1 / (step + run.pk))]) for step in range(STEPS)]
        run.curves_file.write_text("\n".join(steps))


def run(quick: bool) -> Iterator[Figure]:
    forget_services()
    many = 1000 if quick else 10_000
    with scratch_project() as (project, owner):
        from django.db import connection
        from django.test import Client
        from django.test.utils import CaptureQueriesContext

        client = Client(SERVER_NAME="localhost")
        client.force_login(owner)

        def measure(path: str) -> tuple[float, int]:
            def get() -> None:
                assert client.get(f"/projects/{project.pk}/runs/{path}").status_code == 200

            with CaptureQueriesContext(connection) as queries:
                get()
                count = len(queries)
            return 1000 * seconds(get, repeats=15), count

        views = {"newest first": "", "by best accuracy": "?best=accuracy", "by tag": "?tag=trial"}
        first = _add_runs(project, owner, 100)
        few = {name: measure(path) for name, path in views.items()}
        _add_runs(project, owner, many - 100)
        for name, path in views.items():
            (ms, queries), (few_ms, few_queries) = measure(path), few[name]
            note = f"{queries} queries, and {few_queries} with 100 runs"
            yield Figure(f"Table of {many:,} runs, {name}", ms, "ms", few_ms, "100 runs", note)

        _write_results(first)
        ids = ",".join(str(run.pk) for run in first)
        yield Figure("Comparison page of 100 runs", measure(f"compare/?run={ids}")[0], "ms")
        yield Figure("One metric's 100 curves", measure(f"compare/curves/?run={ids}&metric={CURVES[0]}")[0], "ms")
