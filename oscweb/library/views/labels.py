"""The labelling page, and labels as files."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.views.decorators.http import require_POST, require_safe

from engine.errors import InputError
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Project
from oscweb.charts.wording import counted, listed
from oscweb.library import labelling
from oscweb.library.ids import picked
from oscweb.library.label_files import export_labels
from oscweb.library.label_import import OUTCOMES, import_labels
from oscweb.library.label_panel import LabelForm, Panel, open_suggestion
from oscweb.library.label_undo import BuiltOn, find_last_action, last_action
from oscweb.library.models import Event, Label, LabelChange, Recording
from oscweb.library.viewer import viewer_context
from oscweb.library.views.shared import reporting_errors

SHOWN_CHANGES = 200


def labels(request: Any, pk: int) -> HttpResponse:
    recording = get_allowed(request, Recording, pk)
    context: dict[str, Any] = {"recording": recording}
    chosen = picked(recording.labels, request.GET.get("label")) or picked(recording.events, request.GET.get("event"))
    form = None
    if request.method == "POST":
        panel = Panel(recording, request.user, request.POST.dict())
        try:
            chosen, context["done"] = panel.act()
        except labelling.EditConflict as conflict:
            chosen, form = conflict.label, LabelForm.holding(recording, conflict.label, **conflict.mine)
            context["problem"] = f"Not saved: {conflict} Do it again to replace theirs."
        except InputError as error:
            chosen = panel.label or picked(recording.events, panel.sent.get("event"))
            form = LabelForm(initial=panel.sent)
            context |= {"problem": str(error), "built_on": isinstance(error, BuiltOn)}
    if form is None:
        chosen = chosen or open_suggestion(recording) or recording.present_labels.first()
        form = LabelForm.holding(recording, chosen)
    present = list(recording.present_labels)
    history = LabelChange.objects.filter(label__recording=recording).select_related("label", "user")
    context |= {
        "form": form,
        "chosen_label": chosen if isinstance(chosen, Label) else None,
        "chosen_event": chosen if isinstance(chosen, Event) else None,
        "labels": present,
        "disputed": labelling.disputed(present),
        "history": history[:SHOWN_CHANGES],
        "undoable": find_last_action(request.user, recording.project),
        "waiting": recording.project.recording_set.unlabelled().exclude(pk=pk).count(),
    }
    if request.htmx:
        return render(request, "library/label_panel.html", context)
    rank = chosen.rank if isinstance(chosen, Event) else 0
    context |= viewer_context(recording, next(iter(recording.found_events[rank:]), None))
    return render(request, "library/labelling.html", context)


@require_safe
def next_unlabelled(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    recordings = project.recording_set.all()
    if pk := labelling.next_unlabelled(recordings, picked(recordings, request.GET.get("after"))):
        return redirect("labels", pk)
    if not recordings.exists():
        return redirect(project)
    messages.success(request, "Every recording has a label. Next, open or create a dataset of them, and train on it.")
    return redirect("datasets", project.pk)


@require_safe
def download_labels(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    rows = Label.objects.filter(recording__project=project, deleted=False).select_related("recording")
    return export_labels(rows, request.GET.get("format", "csv"), for_spreadsheet=True)


@require_POST
def upload_labels(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    with reporting_errors(request):
        if "file" not in request.FILES:
            raise InputError("Choose a CSV or JSON file of labels.")
        imported = import_labels(project, request.user, request.FILES["file"])
        counts = listed([f"{imported.outcomes.count(outcome):,} {outcome}" for outcome in OUTCOMES])
        messages.success(request, f"Imported {counted(len(imported.labels), 'label')}: {counts}.")
        if imported.ignored_columns:
            messages.info(request, f"These columns were ignored: {', '.join(imported.ignored_columns)}.")
    return redirect(project)


@require_POST
def undo_labels(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    with reporting_errors(request):
        action = last_action(request.user, project)
        words, size = str(action), action.size
        if "leave" in request.POST:
            action.leave()
            messages.success(request, f"Left {words}. Undo now reaches the change before it.")
            return redirect(project)
        try:
            spared = size - len(action.undo())
        except BuiltOn as error:
            messages.warning(request, render_to_string("library/built_on.html", {"error": error}, request))
            return redirect(project)
        messages.success(request, f"Undid {words}{f', but for {spared:,} that others have changed' if spared else ''}.")
    return redirect(project)
