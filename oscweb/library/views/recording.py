"""One recording's page: the answer, then the evidence."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import Http404, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from engine.diagnosis_results import DiagnosedEvent
from engine.errors import InputError
from engine.jobs import find_job
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Role
from oscweb.charts.theme import figure_response
from oscweb.library import labelling, uploads
from oscweb.library.assessment import assessed_events, shown_time
from oscweb.library.diagnoses import SCOPE, choose_models, grid_used, is_narrowed, last_scope
from oscweb.library.forms import ConclusionsForm, ModelsForm
from oscweb.library.grids import add_grid, fitting_grid
from oscweb.library.ids import is_id
from oscweb.library.localizers import offer_for, take_offer
from oscweb.library.models import Recording
from oscweb.library.quality import quality_of
from oscweb.library.report import has_heatmap, heatmap_of, report_response
from oscweb.library.viewer import View, figure_of, viewer_context
from oscweb.library.views.shared import after_upload, confirm_deletion, reporting_errors
from oscweb.runs.forms import SettingsForm
from oscweb.runs.models import Run

LISTED_DIAGNOSES = 10


def _chosen_event(request: Any, events: Sequence[DiagnosedEvent]) -> DiagnosedEvent | None:
    given = request.GET.get("event")
    return events[int(given) if is_id(given) and int(given) < len(events) else 0] if events else None


def _scope_form(recording: Recording, data: Any = None) -> SettingsForm:
    initial = last_scope(recording)
    return SettingsForm(find_job("diagnose"), recording.project, data, only=[*SCOPE, "detector"], initial=initial)


def _page(request: Any, recording: Recording, **forms: Any) -> HttpResponse:
    run, events = recording.diagnosis, assessed_events(recording)
    event = _chosen_event(request, events)
    labels, grid = list(recording.present_labels), grid_used(run) if run else None
    context = {
        "recording": recording,
        "run": run,
        "result": run.result if run else {},
        "events": events,
        "event": event,
        "grid": grid,
        "has_heatmap": event and has_heatmap(grid, event),
        "fitting_grid": fitting_grid(recording) if event and not recording.grid else None,
        "localizer_offer": offer_for(recording),
        "has_buses": any(channel.bus for channel in recording.signal.channels),
        "narrowed": run and is_narrowed(run),
        "starts": shown_time(recording, recording.start_s),
        "labels": labels,
        "disputed": labelling.disputed(labels),
        "quality": quality_of(recording),
        "diagnoses": Run.objects.made_from("recording", recording.pk).filter(kind="diagnose")[:LISTED_DIAGNOSES],
        "limits": uploads.limits(),
        "scope_form": _scope_form(recording),
        "models_form": ModelsForm.of(recording),
        "conclusions_form": ConclusionsForm(initial=dict.fromkeys(["conclusions", "based_on"], recording.conclusions)),
    }
    context |= viewer_context(recording, event, request.GET.get("bus", "")[:100])
    return render(request, "library/recording.html", context | forms)


@require_safe
def recording(request: Any, pk: int) -> HttpResponse:
    # In one query: a diagnosis that ended between two would show as finished beside a row that lacks its answer.
    return _page(request, get_allowed(request, Recording.objects.select_related("latest_run", "diagnosis"), pk))


@require_safe
def waveforms(request: Any, pk: int) -> HttpResponse:
    recording = get_allowed(request, Recording, pk)
    given = {name: request.GET[name] for name in View.model_fields if name in request.GET}
    try:
        return figure_response(figure_of(recording, View.parse(given | {"channels": request.GET.getlist("channels")})))
    except InputError as error:
        return JsonResponse({"message": str(error)})


@require_safe
def heatmap(request: Any, pk: int) -> HttpResponse:
    recording = get_allowed(request, Recording, pk)
    event = _chosen_event(request, recording.found_events)
    if not (recording.diagnosis and event and (figure := heatmap_of(recording.diagnosis, event))):
        raise Http404
    return figure_response(figure)


@require_POST
def diagnose_again(request: Any, pk: int) -> HttpResponse:
    recording = get_allowed(request, Recording, pk)
    scope, models = _scope_form(recording, request.POST), ModelsForm.of(recording, request.POST)
    if scope.is_valid() and models.is_valid():
        try:
            with transaction.atomic():
                chosen = {name: value for name, value in models.chosen(request.user).items() if name in request.POST}
                choose_models(recording, request.user, scope.given, **chosen)
            return redirect(recording)
        except InputError as error:
            scope.report(error)
    messages.error(request, "The diagnosis was not started: see “Diagnose again” below.")
    return _page(request, recording, scope_form=scope, models_form=models)


@require_POST
def train_localizer(request: Any, pk: int) -> HttpResponse:
    recording = get_allowed(request, Recording, pk)
    with reporting_errors(request):
        take_offer(recording, request.user)
    return redirect(f"{recording.get_absolute_url()}#source")


@require_POST
def upload_grid(request: Any, pk: int) -> HttpResponse:
    recording = get_allowed(request, Recording, pk)
    with reporting_errors(request):
        choose_models(
            recording, request.user, grid=add_grid(recording.project, request.user, request.FILES.getlist("files"))
        )
    return after_upload(request, recording.get_absolute_url())


@transaction.atomic
def _store_conclusions(recording: Recording, conclusions: str, based_on: str) -> bool:
    """Not over a text that the writer has not seen."""
    row = Recording.objects.select_for_update().filter(pk=recording.pk)
    recording.conclusions = row.values_list("conclusions", flat=True).get()
    return recording.conclusions.split() in (based_on.split(), conclusions.split()) and bool(
        row.update(conclusions=conclusions)
    )


@require_POST
def conclude(request: Any, pk: int) -> HttpResponse:
    recording, form = get_allowed(request, Recording, pk), ConclusionsForm(request.POST)
    saved = form.is_valid() and _store_conclusions(recording, **form.cleaned_data)
    if request.htmx:
        return HttpResponse(status=HTTPStatus.NO_CONTENT if saved else HTTPStatus.CONFLICT)
    if saved:
        messages.success(request, "Your conclusions are saved, and will be in the report.")
        return redirect(recording)
    if form.is_valid():
        messages.warning(request, "Not saved yet: a colleague changed the conclusions meanwhile. Both texts are below.")
        both = f"{recording.conclusions}\n\n{form.cleaned_data['conclusions']}"
        form = ConclusionsForm(initial={"conclusions": both, "based_on": recording.conclusions})
    return _page(request, recording, conclusions_form=form)


@require_safe
def report(request: Any, pk: int) -> HttpResponse:
    recording = get_allowed(request, Recording, pk)
    with reporting_errors(request):
        return report_response(recording, request.user)
    return redirect(recording)


def delete(request: Any, pk: int) -> HttpResponse:
    recording = get_allowed(request, Recording, pk, Role.EDITOR)
    return confirm_deletion(request, [recording], recording.get_absolute_url(), recording.project.get_absolute_url())
