"""The labelling page, and labels as files."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from engine.errors import InputError
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Project
from oscweb.charts.wording import counted
from oscweb.library import labelling
from oscweb.library.forms import LabelForm
from oscweb.library.ids import picked
from oscweb.library.label_files import export_labels, import_labels
from oscweb.library.models import Event, Label, LabelChange, Recording
from oscweb.library.viewer import viewer_context
from oscweb.library.views.shared import reporting_errors

SHOWN_CHANGES = 200


def _form_for(recording: Recording, chosen: Label | Event | None) -> LabelForm:
    if isinstance(chosen, Label):
        return LabelForm.holding(chosen, chosen.content)
    if chosen:
        return LabelForm(initial=chosen.as_label() | {"event": chosen.pk})
    return LabelForm(initial={"start_s": recording.start_s, "end_s": recording.end_s})


def _open_suggestion(recording: Recording) -> Event | None:
    labels = list(recording.present_labels)
    return next((event for event in recording.events.all() if not any(label.overlaps(event) for label in labels)), None)


def _act(request: Any, recording: Recording, form: LabelForm) -> tuple[Label | None, str]:
    """Do what was pressed. Returns the label to keep in hand, and a few words on what was done."""
    action, user = request.POST.get("action"), request.user
    if action == "undo":
        undone = labelling.undo(user, Recording.objects.filter(pk=recording.pk))[0]
        return None if undone.deleted else undone, "Undone."
    if action == "accept":
        event = picked(recording.events, request.POST.get("event")) or _open_suggestion(recording)
        if event is None:
            raise InputError("No suggestion is left to accept.")
        return labelling.label_event(event, user), "Suggestion accepted."
    label = picked(recording.labels, request.POST.get("label"))
    if not form.is_valid():
        raise InputError(" ".join(f"{form[name].label}: {errors[0]}" for name, errors in form.errors.items()))
    version, content = form.cleaned_data["version"] or 0, form.content()
    if label and action == "delete":
        labelling.change_label(label, user, version, deleted=True)
        return None, "Label deleted. Undo brings it back."
    if label:
        return labelling.change_label(label, user, version, deleted=False, **content), "Label saved."
    if not content["verdict"]:
        raise InputError("Choose forced, natural or no oscillation.")
    return labelling.add_label(recording, user, **content), "Label saved."


def labels(request: Any, pk: int) -> HttpResponse:
    recording = get_allowed(request, Recording, pk)
    context: dict[str, Any] = {"recording": recording}
    chosen = picked(recording.labels, request.GET.get("label")) or picked(recording.events, request.GET.get("event"))
    form = None
    if request.method == "POST":
        try:
            chosen, context["done"] = _act(request, recording, LabelForm(request.POST))
        except labelling.EditConflict as conflict:
            chosen, context["problem"] = conflict.label, str(conflict)
            if conflict.merged:
                context["problem"] += " Yours is in the form, not yet saved: save again to replace theirs."
                form = LabelForm.holding(chosen, conflict.merged)
        except InputError as error:
            chosen, context["problem"] = picked(recording.labels, request.POST.get("label")), str(error)
            form = LabelForm(initial=request.POST.dict())
    if form is None:
        chosen = chosen or _open_suggestion(recording) or recording.present_labels.first()
        form = _form_for(recording, chosen)
    present = list(recording.present_labels)
    history = LabelChange.objects.filter(label__recording=recording).select_related("label", "user")
    context |= {
        "form": form,
        "chosen_label": chosen if isinstance(chosen, Label) else None,
        "chosen_event": chosen if isinstance(chosen, Event) else None,
        "labels": present,
        "disputed": labelling.disputed(present),
        "history": history[:SHOWN_CHANGES],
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
    return export_labels(rows, request.GET.get("format", "csv"))


@require_POST
def upload_labels(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    with reporting_errors(request):
        if "file" not in request.FILES:
            raise InputError("Choose a CSV or JSON file of labels.")
        imported = import_labels(project, request.user, request.FILES["file"])
        messages.success(request, f"Imported {counted(len(imported), 'label')}.")
    return redirect(project)


@require_POST
def undo_labels(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    with reporting_errors(request):
        undone = labelling.undo(request.user, project.recording_set.all())
        messages.success(request, f"Your last change to {counted(len(undone), 'label')} is undone.")
    return redirect(project)
