"""The event log's pages."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from engine.errors import InputError
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Project
from oscweb.library.assessment import remedies_for, severity_of
from oscweb.library.ids import is_id
from oscweb.library.models import Recording
from oscweb.library.views.shared import reporting_errors
from oscweb.monitoring import figures, log
from oscweb.monitoring.filters import LogFilter
from oscweb.monitoring.forms import OwnerReportForm
from oscweb.monitoring.listing import groups_of, log_csv, seen_words
from oscweb.monitoring.models import Alert, LoggedEvent
from oscweb.monitoring.owner_report import owner_report_response, terminals_at_source, terminals_of
from oscweb.monitoring.views.shared import figure_or, page_of

FILTERS = ["since", "until", "min_frequency_hz", "max_frequency_hz", "verdict", "origin", "source"]
_CHARTS = {"timeline": figures.timeline, "frequencies": figures.frequencies}
_LISTED_GROUPS, _LISTED_REPEATS = 8, 10


def _narrowed(request: Any, project_id: int) -> LogFilter:
    project = get_allowed(request, Project, project_id)
    return LogFilter(request.GET, LoggedEvent.objects.filter(project=project))


@require_safe
def events(request: Any, project_id: int) -> HttpResponse:
    chosen = _narrowed(request, project_id)
    # A click on a figure's dot.
    if is_id(request.GET.get("open")):
        return redirect(get_allowed(request, LoggedEvent, int(request.GET["open"])))
    groups = list(groups_of(chosen.qs).filter(count__gt=1)[:_LISTED_GROUPS])
    latest = LoggedEvent.objects.defer("details").in_bulk([group["latest_entry"] for group in groups])
    context = {
        "fields": [chosen.form[name] for name in FILTERS],
        "others": {
            name: value for name in ("group", "scan", "monitor", "recording") if (value := request.GET.get(name))
        },
        "is_narrowed": any(value for name, value in request.GET.items() if name != "page"),
        "page": page_of(request, chosen.qs.defer("details")),
        "groups": [group | {"entry": latest[group["latest_entry"]]} for group in groups],
        "most_dots": figures.MOST_DOTS,
    }
    return render(request, "monitoring/events.html", context)


@require_safe
def chart(request: Any, project_id: int, name: str) -> HttpResponse:
    rows = _narrowed(request, project_id).qs
    if name not in _CHARTS:
        raise Http404
    return figure_or("No events.", _CHARTS[name](rows) if rows.exists() else None)


@require_safe
def download(request: Any, project_id: int) -> HttpResponse:
    return log_csv(_narrowed(request, project_id).qs)


@require_safe
def event(request: Any, pk: int) -> HttpResponse:
    entry = get_allowed(request, LoggedEvent, pk)
    history = entry.recording.logged_events.exclude(run=entry.run_id) if entry.recording else LoggedEvent.objects.none()
    found = entry.details
    context = {
        "entry": entry,
        "found": found,
        "severity": severity_of(found, entry.project),
        "remedies": remedies_for(found),
        "swings": [
            {"Channel": c["name"], "Peak to peak": 2 * c["amplitude"], "Unit": c["unit"]} for c in found["channels"]
        ],
        "seen": seen_words(entry),
        "repeats": entry.repeats.defer("details")[:_LISTED_REPEATS],
        "history": history.defer("details")[:_LISTED_REPEATS],
        "opened": entry.recording or (entry.upload and next(iter(entry.upload.all_recordings), entry.upload)),
        "alert": Alert.objects.filter(event=entry).first(),
    }
    return render(request, "monitoring/event.html", context)


@require_safe
def event_chart(request: Any, pk: int) -> HttpResponse:
    entry = get_allowed(request, LoggedEvent, pk)
    return figure_or("This event has no excerpt.", figures.excerpt(entry) if entry.excerpt else None)


@require_POST
def open_excerpt(request: Any, pk: int) -> HttpResponse:
    entry = get_allowed(request, LoggedEvent, pk)
    with reporting_errors(request):
        return redirect(log.open_excerpt(entry, request.user))
    return redirect(entry)


@require_safe
def excerpt(request: Any, pk: int) -> Any:
    entry = get_allowed(request, LoggedEvent, pk)
    with reporting_errors(request):
        return log.excerpt_response(entry)
    return redirect(entry)


@require_POST
def delete(request: Any, pk: int) -> HttpResponse:
    entry = get_allowed(request, LoggedEvent, pk)
    with reporting_errors(request):
        log.forget(entry)
        messages.success(request, "Deleted the event.")
        return redirect("events", entry.project_id)
    return redirect(entry)


@require_safe
def owner_report(request: Any, pk: int) -> HttpResponse:
    recording = get_allowed(request, Recording, pk)
    if not (found := recording.found_events):
        messages.error(request, f"{recording} has no event to report on.")
        return redirect(recording)
    summaries, asked = [one["summary"] for one in found], request.GET.get("event")
    rank = int(asked) if is_id(asked) and int(asked) < len(found) else 0
    initial = {"event": rank, "terminals": terminals_at_source(recording, found[rank])}
    given = request.GET if "note" in request.GET else None
    form = OwnerReportForm(summaries, list(terminals_of(recording)), given, initial=initial)
    if form.is_valid():
        try:
            return owner_report_response(
                recording, *(form.cleaned_data[name] for name in ("event", "terminals", "note"))
            )
        except InputError as error:
            form.add_error("terminals", str(error))
    return render(request, "monitoring/owner_report_form.html", {"recording": recording, "form": form})
