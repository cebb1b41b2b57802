"""The model registry's pages."""

from django.contrib import messages
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from engine.errors import InputError
from engine.jobs import Job
from engine.settings import stored_input
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Project, Role
from oscweb.runs import registry
from oscweb.runs.forms import as_text
from oscweb.runs.kinds import offered_jobs
from oscweb.runs.models import Run, TrainedModel
from oscweb.runs.tracking import leading_first

KINDS = {
    "detector": "Tells forced oscillations from natural ones. The default one diagnoses this project's uploads.",
    "generator": "Makes synthetic windows like the ones it was given.",
    "localizer": "Names the source bus on the one grid that it was trained for.",
}
METRIC_COLUMNS = 4
RECENT_USES = 10


def _metric_names(models: list[TrainedModel]) -> list[str]:
    return leading_first(name for model in models for name in model.card.metrics)


def _first_taking(job: Job, model: TrainedModel) -> str | None:
    fields = job.settings.model_fields.items()
    return next((name for name, field in fields if (stored := stored_input(field)) and stored.kind == model.kind), None)


@require_safe
def model_list(request: HttpRequest, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    models = TrainedModel.objects.filter(project=project).select_related("created_by").order_by("-is_default", "-id")
    groups = []
    for kind, purpose in KINDS.items():
        own = [model for model in models if model.kind == kind]
        columns = _metric_names(own)[:METRIC_COLUMNS]
        rows = [(model, list(map(model.card.metrics.get, columns))) for model in own]
        trainer = offered_jobs().get(f"train-{kind}")
        groups.append({"kind": kind, "purpose": purpose, "columns": columns, "rows": rows, "trainer": trainer})
    return render(request, "runs/models.html", {"groups": groups})


@require_safe
def model_page(request: HttpRequest, pk: int) -> HttpResponse:
    model = get_allowed(request, TrainedModel, pk)
    same_kind = TrainedModel.objects.filter(project=model.project, kind=model.kind)
    current = same_kind.filter(is_default=True).exclude(pk=pk).first()
    shown = [model, *filter(None, [current])]
    uses = Run.objects.filter(project=model.project).made_from(model.kind, pk)
    context = {
        "model": model,
        "current": current,
        "metrics": [(name, [one.card.metrics.get(name) for one in shown]) for name in _metric_names(shown)],
        "architecture": [(name, as_text(value)) for name, value in model.card.architecture.items()],
        "versions": same_kind.filter(name=model.name).order_by("version"),
        "lineage": registry.lineage(model.run),
        "uses": uses[:RECENT_USES],
        "jobs": [(job, field) for job in offered_jobs().values() if (field := _first_taking(job, model))],
    }
    return render(request, "runs/model.html", context)


@require_POST
def set_default(request: HttpRequest, pk: int) -> HttpResponse:
    model = get_allowed(request, TrainedModel, pk)
    registry.set_default(model, "step_down" not in request.POST)
    messages.success(request, f"{model} is {'now' if model.is_default else 'no longer'} the default {model.kind}.")
    return redirect(model)


@require_safe
def download(request: HttpRequest, pk: int) -> FileResponse:
    return registry.export_model(get_allowed(request, TrainedModel, pk))


@require_POST
def upload(request: HttpRequest, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    try:
        if "file" not in request.FILES:
            raise InputError("choose a model's zip file")
        return redirect(registry.import_model(project, request.user, request.FILES["file"]))
    except InputError as error:
        messages.error(request, f"Not imported: {error}.")
        return redirect("models", project_id)


@require_http_methods(["GET", "HEAD", "POST"])
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    model = get_allowed(request, TrainedModel, pk, Role.EDITOR)
    if request.method != "POST":
        return render(request, "runs/delete.html", {"doomed": model, "loss": "Results already made with it are kept."})
    try:
        registry.delete_model(model)
    except InputError as error:
        messages.error(request, f"Not deleted: {error}.")
    return redirect("models", model.project_id)
