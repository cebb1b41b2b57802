"""Finding, exporting and comparing runs, for the pages and for REST alike."""

from collections.abc import Iterable, Sequence
from typing import Any

import django_filters
from django.db.models import F, Prefetch, Q, QuerySet
from django.http import FileResponse, Http404, HttpResponse
from django.http.response import HttpResponseBase

from engine.errors import InputError
from oscweb.accounts.access import require_role
from oscweb.accounts.models import Role
from oscweb.api import IdFilter, ProjectFilter
from oscweb.runs.extensions import INTERNAL_KINDS
from oscweb.runs.models import Comment, Run, Score, State
from oscweb.runs.models.tracking import shortfall
from oscweb.spreadsheets import csv_response

MAX_COMPARED = 200
MAX_TAGS = 20
# Shown first where they are reported, since they are what a choice between models rests on.
LEADING_METRICS = ["event_accuracy", "accuracy"]
EXPORTED = ["id", "name", "kind", "state", "created_at", "duration_s", "seed", "hardware", "error"]


class RunFilter(ProjectFilter):
    search = django_filters.CharFilter("name", "icontains", label="Text in the name")
    kind = django_filters.CharFilter()
    state = django_filters.ChoiceFilter(choices=State.choices)
    tag = django_filters.CharFilter("tags__name")
    sweep = IdFilter(min_value=1)
    created_by = django_filters.CharFilter("created_by__username")
    best = django_filters.CharFilter(
        method="by_best", label="Runs that report this metric, best first; a leading minus puts the worst first"
    )
    experiments = django_filters.BooleanFilter(
        method="by_experiments", label="True leaves out the runs that read and diagnose uploads; false keeps only those"
    )

    def by_experiments(self, runs: QuerySet[Run], _: str, value: bool) -> QuerySet[Run]:
        routine = Q(kind__in=[*INTERNAL_KINDS, "diagnose"])
        return runs.filter(~routine if value else routine)

    def by_best(self, runs: QuerySet[Run], _: str, value: str) -> QuerySet[Run]:
        metric = value.removeprefix("-")
        ranked = runs.filter(scores__metric__name=metric).order_by(shortfall(metric, F("scores__value")), "id")
        return ranked if metric == value else ranked.reverse()


def with_details(runs: QuerySet[Run], inputs: Any = "inputs") -> QuerySet[Run]:
    scores = Prefetch("scores", Score.objects.select_related("metric"))
    return runs.prefetch_related("created_by", "tags", inputs, scores)


def scores_of(run: Run) -> dict[str, float]:
    return {score.metric.name: score.value for score in run.scores.all()}


def leading_first(metrics: Iterable[str]) -> list[str]:
    names = dict.fromkeys(metrics)
    return list(dict.fromkeys([*(name for name in LEADING_METRICS if name in names), *names]))


def shown_settings(run: Run) -> dict[str, Any]:
    """The settings with names in place of ids."""
    labels: dict[str, list[str]] = {}
    chosen_kind: dict[str, str] = {}
    for used in run.inputs.all():
        # A dataset is followed by its members, and may have changed under the same name.
        if chosen_kind.setdefault(used.field, used.kind) == used.kind:
            state = f" ({used.digest[:6]})" if used.kind == "dataset" else ""
            labels.setdefault(used.field, []).append(used.label + state)
    return run.settings | labels | data_settings(run) | {"seed": run.seed}


def data_settings(run: Run) -> dict[str, Any]:
    """The settings that a run's data overrode, with the data's own values, or None where they did not apply."""
    return run.result.get("data_settings", {}) if any(used.kind == "dataset" for used in run.inputs.all()) else {}


def export(runs: QuerySet[Run]) -> HttpResponse:
    rows = [
        {name: getattr(run, name) for name in EXPORTED}
        | {"created_by": run.created_by and run.created_by.username, "tags": [tag.name for tag in run.tags.all()]}
        | {f"metrics.{name}": value for name, value in scores_of(run).items()}
        | {f"settings.{name}": value for name, value in shown_settings(run).items()}
        for run in with_details(runs).iterator(500)
    ]
    header = list(dict.fromkeys(name for row in rows for name in row)) or EXPORTED

    def cell(value: Any) -> Any:
        return ", ".join(map(str, value)) if isinstance(value, list) else value

    return csv_response("runs.csv", header, ([cell(row.get(name)) for name in header] for row in rows))


def download(run: Run, name: str) -> HttpResponseBase:
    """Byte for byte: the engine has already kept the text in its tables from running as formulas."""
    if not (path := run.files().get(name)):
        raise Http404
    return FileResponse(path.open("rb"), as_attachment=True)


def download_log(run: Run) -> HttpResponseBase:
    content_type = "text/plain; charset=utf-8"
    if not run.log_file.is_file():
        return HttpResponse(content_type=content_type)
    # Not streamed, since a running job's log grows past any length stated for it.
    return HttpResponse(run.log_file.read_bytes(), content_type=content_type)


def delete_comment(request: Any, comment: Comment) -> None:
    if comment.created_by != request.user:
        require_role(request, comment, Role.OWNER)
    comment.delete()


def chosen_runs(allowed: QuerySet[Run], ids: Sequence[str]) -> list[Run]:
    """`ids` may each hold several, separated by commas."""
    wanted = {text for group in ids for text in group.split(",")}
    if not 0 < len(wanted) <= MAX_COMPARED or not all(text.isdecimal() and len(text) < 19 for text in wanted):
        raise InputError(f"choose 1 to {MAX_COMPARED} runs by their ids")
    runs = list(with_details(allowed.filter(pk__in=wanted)).order_by("id"))
    if len(runs) < len(wanted):
        raise Http404
    return runs


def differing_settings(runs: Sequence[Run]) -> list[str]:
    settings = [shown_settings(run) for run in runs]
    names = dict.fromkeys(name for values in settings for name in values)
    return [name for name in names if any(values.get(name) != settings[0].get(name) for values in settings)]


def test_sets(runs: Sequence[Run]) -> list[list[int]]:
    """The runs that report metrics, grouped by what they were scored on. More than one group calls for a warning."""
    groups: dict[object, list[int]] = {}
    for run in runs:
        if run.result.get("metrics"):
            # Where a job does not name its test set, the same data and seed are the only assurance.
            data = (run.kind, run.seed, *(used.digest for used in run.inputs.all() if used.kind in ("dataset", "file")))
            groups.setdefault(run.result.get("test_set") or data, []).append(run.pk)
    return list(groups.values())
