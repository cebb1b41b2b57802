from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.html import format_html
from django.views.decorators.http import require_POST, require_safe

from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Project
from oscweb.library.views.shared import reporting_errors
from oscweb.monitoring import figures, scans
from oscweb.monitoring.forms import ScanForm
from oscweb.monitoring.models import Scan
from oscweb.monitoring.modes import tracks_of
from oscweb.monitoring.places import require_administrator
from oscweb.monitoring.views.shared import mode_rows, page_of, posted

_LISTED_EVENTS = 20


def listing(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    if request.method == "POST":
        require_administrator(request)
    form = ScanForm(posted(request), instance=Scan(project=project, created_by=request.user))
    if form.is_valid():
        with reporting_errors(request):
            return redirect(scans.start(form.instance))
    rows = Scan.objects.filter(project=project).prefetch_related("parts__run")
    return render(request, "monitoring/scans.html", {"page": page_of(request, rows), "form": form})


@require_safe
def scan(request: Any, pk: int) -> HttpResponse:
    scan = get_allowed(request, Scan.objects.prefetch_related("parts__run"), pk)
    modes = figures.main_modes(tracks_of(scan.project_id, scan.estimates.all())) if scan.finished_at else []
    context = {
        "scan": scan,
        "events": scan.events.defer("details")[:_LISTED_EVENTS],
        "event_count": scan.events.count(),
        "modes": mode_rows(modes),
        "trends": figures.mode_trends(modes, scan.project.damping_threshold_percent) if modes else None,
        "page": page_of(request, scan.problems.all()),
    }
    response = render(request, "monitoring/scan.html", context)
    if request.htmx and not scan.is_active:
        response["HX-Refresh"] = "true"
    return response


@require_POST
def open_events(request: Any, pk: int) -> HttpResponse:
    scan = get_allowed(request, Scan, pk)
    with reporting_errors(request):
        dataset, left = scans.open_events(scan, request.user)
        words = 'The scan’s events are recordings now. Label them, then train on their dataset, <a href="{}">{}</a>.'
        messages.success(request, format_html(words, dataset.get_absolute_url(), dataset))
        if left:
            messages.info(request, f"For the other {left:,}, choose “Label its events” on the scan’s page again.")
        return redirect(f"{scan.project.get_absolute_url()}?dataset={dataset.pk}")
    return redirect(scan)


@require_POST
def cancel(request: Any, pk: int) -> HttpResponse:
    scans.cancel(scan := get_allowed(request, Scan, pk))
    return redirect(scan)


@require_POST
def resume(request: Any, pk: int) -> HttpResponse:
    scan = get_allowed(request, Scan, pk)
    require_administrator(request)
    with reporting_errors(request):
        scans.resume(scan)
    return redirect(scan)


@require_POST
def delete(request: Any, pk: int) -> HttpResponse:
    scans.delete(scan := get_allowed(request, Scan, pk))
    messages.success(request, f"Deleted the scan “{scan}”. Its events are still in the log.")
    return redirect("scans", scan.project_id)
