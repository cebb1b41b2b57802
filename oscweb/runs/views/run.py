"""A run's page."""

from collections.abc import Mapping
from functools import partial
from http import HTTPStatus

import pydantic
from django.contrib import messages
from django.db.models import Model
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.template import TemplateDoesNotExist
from django.template.loader import get_template
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from engine.errors import InputError
from engine.jobs import all_jobs
from engine.settings import hint
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Role
from oscweb.charts import Outcome, all_builders
from oscweb.charts.curves import run_curves
from oscweb.charts.theme import figure_response
from oscweb.runs import lifecycle, tracking
from oscweb.runs.event_names import event_names
from oscweb.runs.forms import as_text, label_of, split_list, unchanged
from oscweb.runs.kinds import offered_jobs
from oscweb.runs.models import ACTIVE, LEASE, Comment, Run, State, TrainedModel, Worker
from oscweb.runs.serializers import CommentSerializer, RunSerializer


def _fresh(request: HttpRequest, pk: int) -> Run:
    lifecycle.recover()
    return get_allowed(request, Run, pk)


def _noun(thing: Model) -> str:
    return thing.kind if isinstance(thing, TrainedModel) else str(thing._meta.verbose_name)


def _settings(run: Run, of_data: Mapping[str, object]) -> dict[str, list[tuple[str, str]]]:
    """Those that are set, apart from stored inputs. The advanced ones that were left alone are folded away."""
    job = all_jobs().get(run.kind)
    fields, left_alone = (job.settings.model_fields, unchanged(job, run.settings)) if job else ({}, set())
    groups: dict[str, list[tuple[str, str]]] = {"shown": [], "folded": []}
    # In the order of the form, which PostgreSQL does not keep.
    for name, value in (dict.fromkeys(fields) | run.settings | dict(of_data)).items():
        if (name not in run.paths or name in of_data) and (text := as_text(value)):
            group = "folded" if name in left_alone and hint(fields[name], "advanced") else "shown"
            groups[group].append((label_of(name, fields[name]) if name in fields else name, text))
    return groups


@require_safe
def run_page(request: HttpRequest, pk: int) -> HttpResponse:
    run = _fresh(request, pk)
    job = all_jobs().get(run.kind)
    # Some data brings its own grid and band, and the settings for those are then not used.
    of_data = tracking.data_settings(run)
    inputs = [used for used in run.inputs.all() if used.field not in of_data]
    read = {used.url for used in inputs}
    context = {
        "run": run,
        "result": run.result,
        "repeatable": run.kind in offered_jobs(),
        "tags": as_text([tag.name for tag in run.tags.all()]),
        "inputs": inputs,
        "input_by_field": {used.field: used for used in reversed(inputs)},
        "has_datasets": any(used.kind == "dataset" for used in inputs),
        "made": [(_noun(thing), thing) for thing in run.made() if thing.get_absolute_url() not in read],
        "settings": _settings(run, of_data),
        "scores": run.scores.select_related("metric"),
        "has_curves": run.curves_file.is_file(),
        "files": [(name, path.stat().st_size) for name, path in run.files().items()],
        "comments": run.comments.select_related("created_by"),
    }
    if job and run.result:
        try:
            context["result_template"] = get_template(f"runs/kinds/{run.kind}.html")
        except TemplateDoesNotExist:
            context["description"] = job.describe(run.result)
    return render(request, "runs/run.html", context)


@require_safe
def progress(request: HttpRequest, pk: int) -> HttpResponse:
    run = _fresh(request, pk)
    if not run.is_active:
        return HttpResponseClientRefresh()
    context: dict[str, object] = {"run": run}
    if run.state == State.QUEUED:
        context["others"] = Run.objects.filter(state__in=ACTIVE, queue=run.queue).exclude(pk=run.pk).count()
        # Workers take a moment to report after the server starts.
        starting = timezone.now() - run.created_at < LEASE
        context["no_worker"] = not starting and not Worker.objects.alive().filter(queue=run.queue).exists()
    return render(request, "runs/progress.html", context)


@require_safe
def live(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_allowed(request, Run, pk)
    return render(request, "runs/live.html", {"run": run, "has_curves": run.curves_file.is_file()})


@require_safe
def curves(request: HttpRequest, pk: int) -> HttpResponse:
    return figure_response(run_curves(get_allowed(request, Run, pk).curves()))


@require_safe
def chart(request: HttpRequest, pk: int, name: str) -> HttpResponse:
    run = get_allowed(request, Run, pk)
    if run.state != State.SUCCEEDED:
        raise Http404
    outcome = Outcome(run.folder, partial(event_names, run))
    try:
        return figure_response(all_builders()["chart", run.kind, name](outcome, **request.GET.dict()))
    except (LookupError, FileNotFoundError):
        raise Http404 from None
    except InputError as error:
        return JsonResponse({"message": str(error)})
    except pydantic.ValidationError:
        return JsonResponse({"message": "This figure takes no such arguments."}, status=HTTPStatus.BAD_REQUEST)


@require_safe
def file(request: HttpRequest, pk: int, name: str) -> HttpResponseBase:
    return tracking.download(get_allowed(request, Run, pk), name)


@require_safe
def log(request: HttpRequest, pk: int) -> HttpResponseBase:
    return tracking.download_log(get_allowed(request, Run, pk))


@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_allowed(request, Run, pk)
    lifecycle.cancel(Run.objects.filter(pk=run.pk))
    return HttpResponseClientRefresh() if request.headers.get("HX-Request") else redirect(run)


def _save(request: HttpRequest, serializer: RunSerializer | CommentSerializer, **extra: object) -> None:
    if serializer.is_valid():
        serializer.save(**extra)
    else:
        messages.error(request, f"Not saved: the {' and the '.join(serializer.errors)} must fit the stated limits.")


@require_POST
def edit(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_allowed(request, Run, pk)
    changes = {"name": request.POST.get("name", ""), "tags": split_list(request.POST.get("tags", "")[:10_000])}
    _save(request, RunSerializer(run, changes, partial=True))
    return redirect(run)


@require_POST
def comment(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_allowed(request, Run, pk)
    written = {"run": run.pk, "text": request.POST.get("text", "")}
    _save(request, CommentSerializer(data=written, context={"request": request}), created_by=request.user)
    return redirect(f"{run.get_absolute_url()}#comments")


@require_POST
def delete_comment(request: HttpRequest, pk: int) -> HttpResponse:
    tracking.delete_comment(request, get_allowed(request, Comment, pk))
    return HttpResponse()


@require_http_methods(["GET", "HEAD", "POST"])
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_allowed(request, Run, pk, Role.EDITOR)
    if request.method != "POST":
        context = {"doomed": run, "loss": "Its results, log and comments go with it.", "kept_by": run.made()}
        return render(request, "runs/delete.html", context)
    try:
        run.discard()
    except InputError as error:
        messages.error(request, f"Not deleted: {error}.")
        return redirect(run)
    return redirect("runs", run.project_id)
