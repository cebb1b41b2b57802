"""The project's home: its recordings, and what can be done to many at once."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import F, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.html import format_html
from django.views.decorators.http import require_POST, require_safe

from engine.errors import InputError
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Project
from oscweb.charts.wording import counted
from oscweb.library import labelling, uploads
from oscweb.library.datasets import with_labels
from oscweb.library.diagnoses import choose_models
from oscweb.library.filters import RecordingFilter
from oscweb.library.forms import NameForm, UploadForm
from oscweb.library.grids import choose_grid, grid_choices
from oscweb.library.ids import picked, ticked
from oscweb.library.label_undo import find_last_action
from oscweb.library.models import Dataset, Label, Recording
from oscweb.library.views.shared import confirm_deletion, reporting_errors
from oscweb.long_writes import in_turns
from oscweb.runs.models import ACTIVE

PAGE_SIZE, LISTED_UPLOADS = 50, 20
ORDERS = {"": "Newest first", "name": "By name", "certainty": "Least certain first", "frequency_hz": "By frequency"}
VERDICTS = {"forced": "Forced", "natural": "Natural", "inconclusive": "Inconclusive", "none": "No events"}


def _matching(request: Any, project: Project) -> QuerySet[Recording]:
    rows = RecordingFilter(request.GET, project.recording_set.all()).qs
    order = request.GET.get("order")
    return rows.order_by(F(order).asc(nulls_last=True), "pk") if order and order in ORDERS else rows


@require_safe
def recordings(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    everything, unsettled = project.recording_set.all(), project.upload_set.filter(settled=False)
    being_read = Q(run__state__in=ACTIVE) | Q(unstored__isnull=False)
    troubled = unsettled.exclude(being_read)
    rows = with_labels(_matching(request, project)).select_related("latest_run").prefetch_related("events")
    context = {
        # Counted first, in this order: work that ends while the rest is read then costs one more refresh, not the last.
        "reading": unsettled.filter(being_read).count(),
        "diagnosing": everything.filter(latest_run__state__in=ACTIVE).count(),
        "page": Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page")),
        "total": everything.count(),
        "unlabelled": everything.unlabelled().count(),
        "uploads": troubled.select_related("run")[:LISTED_UPLOADS],
        "more_uploads": max(troubled.count() - LISTED_UPLOADS, 0),
        "unreadable": uploads.unreadable(project).count(),
        "undoable": find_last_action(request.user, project),
        "form": UploadForm(project),
        "limits": uploads.limits(),
        "datasets": project.dataset_set.all(),
        "grids": grid_choices(project),
        "orders": ORDERS,
        "verdicts": VERDICTS,
    }
    return render(request, "library/recordings.html", context)


def _label(request: Any, chosen: list[Recording]) -> str:
    verdict = request.POST.get("verdict", "")
    if verdict not in ("accept", *Label.Verdict.values):
        raise InputError("Choose a label.")
    made = labelling.label_recordings(chosen, request.user, None if verdict == "accept" else verdict)
    reason = "had a label already or no clear suggestion" if verdict == "accept" else "had a label already"
    done, skipped = f"Labelled {counted(len(made), 'recording')}.", len(chosen) - len(made)
    return f"{done} {skipped:,} {reason}." if skipped else done


def _add_to_dataset(request: Any, chosen: list[Recording]) -> str:
    dataset = picked(request.project.dataset_set, request.POST.get("dataset"))
    if dataset is None:
        form = NameForm(request.POST)
        if not form.is_valid():
            raise InputError("Choose a dataset, or name a new one.")
        dataset = Dataset.objects.create(project=request.project, created_by=request.user, **form.cleaned_data)
    dataset.recordings.add(*chosen)
    held = counted(dataset.recordings.count(), "recording")
    return format_html('<a href="{}">{}</a> now holds {}.', dataset.get_absolute_url(), dataset, held)


def _diagnose(request: Any, chosen: list[Recording]) -> str:
    key = request.POST.get("grid", "")
    models = {"grid": choose_grid(request.project, request.user, key)} if key else {}
    for (recording,) in in_turns(chosen, 1):
        choose_models(recording, request.user, {}, **models)
    return f"Diagnosing {counted(len(chosen), 'recording')} again."


ACTIONS = {"label": _label, "dataset": _add_to_dataset, "diagnose": _diagnose}


@require_POST
def act_on_recordings(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    back = f"{project.get_absolute_url()}?{request.GET.urlencode()}".removesuffix("?")
    rows = _matching(request, project)
    chosen = list(rows if "all" in request.POST else ticked(project.recording_set, request.POST.getlist("chosen")))
    action = request.POST.get("action", "")
    if chosen and action == "delete":
        return confirm_deletion(request, chosen, back, back)
    with reporting_errors(request):
        if not chosen or action not in ACTIONS:
            raise InputError("Tick some recordings, and choose what to do with them.")
        messages.success(request, ACTIONS[action](request, chosen))
    return redirect(back)
