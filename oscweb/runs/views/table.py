"""The run table, the comparison, and the status page."""

from collections import Counter
from functools import partial
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Prefetch
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from engine.errors import InputError
from engine.jobs import all_jobs
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Project
from oscweb.charts.curves import overlaid_curves
from oscweb.charts.theme import confusion_matrix, figure_response
from oscweb.runs import lifecycle, tracking
from oscweb.runs.models import Input, Metric, Run, State, Sweep, Tag
from oscweb.runs.models.tracking import shortfall
from oscweb.runs.status import status

PAGE_SIZE = 50
METRIC_COLUMNS = 4
MATRICES_SHOWN = 6


@require_safe
def run_list(request: HttpRequest, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    lifecycle.recover()
    chosen = tracking.RunFilter(request.GET, Run.objects.filter(project=project))
    if request.GET.get("format") == "csv":
        return tracking.export(chosen.qs)
    first_input = Prefetch("inputs", Input.objects.all()[:1], to_attr="first_input")
    page = Paginator(tracking.with_details(chosen.qs, first_input), PAGE_SIZE).get_page(request.GET.get("page"))
    scores = {run: tracking.scores_of(run) for run in page}
    best = request.GET.get("best", "")
    commonest = Counter(name for values in scores.values() for name in values).most_common()
    columns = [best.removeprefix("-"), *tracking.leading_first(dict(commonest))]
    columns = list(dict.fromkeys(filter(None, columns)))[:METRIC_COLUMNS]
    sweep_id = chosen.form.cleaned_data.get("sweep")
    menus = [
        ("kind", "Kind", [(job.name, job.title) for job in all_jobs().values() if job.queue]),
        ("state", "State", State.choices),
        ("tag", "Tag", Tag.objects.filter(project=project).values_list("name", "name")),
        ("created_by", "Started by", project.memberships.values_list("user__username", "user__username")),
    ]
    context = {
        "page": page,
        "rows": [(run, [values.get(name) for name in columns]) for run, values in scores.items()],
        "columns": columns,
        "best": best,
        "any_active": any(run.is_active for run in page),
        "experiments": chosen.form.cleaned_data.get("experiments"),
        "filtered": any(chosen.form.cleaned_data.values()),
        "sweep": sweep_id and Sweep.objects.filter(project=project, pk=sweep_id).first(),
        "menus": [(name, label, options, request.GET.get(name)) for name, label, options in menus],
        "metrics": Metric.objects.filter(project=project),
    }
    return render(request, "runs/list.html", context)


@require_POST
def cancel_sweep(request: HttpRequest, pk: int) -> HttpResponse:
    sweep = get_allowed(request, Sweep, pk)
    lifecycle.cancel(sweep.runs.all())
    return redirect(sweep)


def _compared(request: HttpRequest, project_id: int) -> list[Run]:
    project = get_allowed(request, Project, project_id)
    return tracking.chosen_runs(Run.objects.filter(project=project), request.GET.getlist("run"))


def _leader(runs: list[Run], scores: list[dict[str, float]], best: dict[str, float]) -> dict[str, Any] | None:
    """The runs that do best by the first metric, and the best of the rest."""
    metric = next(iter(best), "")
    values = {run: found[metric] for run, found in zip(runs, scores, strict=True) if metric in found}
    if metric not in tracking.LEADING_METRICS or len(values) < 2:
        return None
    leaders = [run for run, value in values.items() if value == best[metric]]
    runner_up = max(set(values.values()) - {best[metric]}, default=None)
    return {"metric": metric, "value": best[metric], "runs": leaders, "runner_up": runner_up}


@require_safe
def compare(request: HttpRequest, project_id: int) -> HttpResponse:
    try:
        runs = _compared(request, project_id)
    except InputError:
        messages.info(request, f"Tick up to {tracking.MAX_COMPARED} runs to compare them.")
        return redirect("runs", project_id)
    differing = tracking.differing_settings(runs)
    scores = [tracking.scores_of(run) for run in runs]
    best = {
        name: min((values[name] for values in scores if name in values), key=partial(shortfall, name))
        for name in tracking.leading_first(name for values in scores for name in values)
    }
    test_sets = tracking.test_sets(runs)
    matrices = [(f"#{run.pk} {run}", reverse("run-matrix", args=[run.pk])) for run in runs if "confusion" in run.result]
    curves_url = f"{reverse('run-compare-curves', args=[project_id])}?run={','.join(str(run.pk) for run in runs)}"
    curves = dict.fromkeys(name for run in runs for name in run.curves())
    context: dict[str, Any] = {
        "differing": differing,
        "leader": _leader(runs, scores, best) if len(test_sets) == 1 else None,
        "metrics": best,
        "rows": [
            {
                "run": run,
                "settings": list(map(tracking.shown_settings(run).get, differing)),
                "scores": [(values.get(name), values.get(name) == value) for name, value in best.items()],
                "test_set": next((number for number, ids in enumerate(test_sets, 1) if run.pk in ids), None),
            }
            for run, values in zip(runs, scores, strict=True)
        ],
        "test_sets": test_sets,
        "curves": [(name, f"{curves_url}&{urlencode({'metric': name})}") for name in curves],
        "matrices": matrices[:MATRICES_SHOWN],
        "more_matrices": matrices[MATRICES_SHOWN:],
    }
    return render(request, "runs/compare.html", context)


@require_safe
def compared_curves(request: HttpRequest, project_id: int) -> HttpResponse:
    try:
        runs = _compared(request, project_id)
    except InputError:
        raise Http404 from None
    metric = request.GET.get("metric", "")
    curves = {f"#{run.pk} {run}": curve for run in runs if (curve := run.curves().get(metric))}
    return figure_response(overlaid_curves(metric, curves))


@require_safe
def compared_matrix(request: HttpRequest, pk: int) -> HttpResponse:
    if not (confusion := get_allowed(request, Run, pk).result.get("confusion")):
        raise Http404
    return figure_response(confusion_matrix(confusion["labels"], confusion["counts"], height=280))


@require_safe
def status_page(request: HttpRequest) -> HttpResponse:
    return render(request, "runs/status.html", status())
