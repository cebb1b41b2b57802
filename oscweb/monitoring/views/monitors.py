from typing import Any

from django.contrib import messages
from django.db.models import Count, Q
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from engine.errors import InputError
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Project, Role
from oscweb.library.ids import is_id
from oscweb.library.views.shared import reporting_errors
from oscweb.monitoring import figures, monitors
from oscweb.monitoring.forms import MonitorForm, NamedModeForm
from oscweb.monitoring.models import Destination, Monitor, NamedMode
from oscweb.monitoring.modes import tracks_of
from oscweb.monitoring.places import require_administrator
from oscweb.monitoring.views.shared import figure_or, mode_rows, posted

DAYS = (1, 7, 30, 365)
_LISTED = 10


def _days(request: Any) -> int:
    return next((days for days in DAYS if str(days) == request.GET.get("days")), DAYS[0])


@require_safe
def listing(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    raised = Count("alerts", Q(alerts__cleared_at=None))
    rows = Monitor.objects.filter(project=project).annotate(open_alerts=raised).order_by("name", "pk")
    return render(request, "monitoring/monitors.html", {"monitors": rows})


def _edit(request: Any, monitor: Monitor) -> HttpResponse:
    require_administrator(request)
    title = f"Settings of {monitor}" if monitor.pk else "Add a monitor"
    form = MonitorForm(posted(request), instance=monitor)
    if form.is_valid():
        try:
            return redirect(monitors.save(form.instance))
        except InputError as error:
            form.add_error(None, str(error))
    return render(request, "monitoring/monitor_form.html", {"form": form, "title": title})


def add(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id, Role.EDITOR)
    return _edit(request, Monitor(project=project, created_by=request.user))


def settings(request: Any, pk: int) -> HttpResponse:
    return _edit(request, get_allowed(request, Monitor, pk, Role.EDITOR))


@require_safe
def monitor(request: Any, pk: int) -> HttpResponse:
    monitor = get_allowed(request, Monitor, pk)
    context = {
        "monitor": monitor,
        "glance": monitor.glance,
        "alerts": monitor.alerts.open()[:_LISTED],
        "events": monitor.events.defer("details")[:_LISTED],
        "problems": monitor.problems.order_by("-pk")[:_LISTED],
        "has_destinations": Destination.objects.filter(project=monitor.project_id).exists(),
        "days": _days(request),
        "spans": DAYS,
    }
    return render(request, "monitoring/monitor.html", context)


@require_safe
def trends(request: Any, pk: int) -> HttpResponse:
    """A part of the monitor's page, which changes slowly and costs more."""
    monitor, days = get_allowed(request, Monitor, pk), _days(request)
    modes = figures.main_modes(tracks_of(monitor.project_id, monitors.last_days(monitor.estimates.all(), days)))
    minutes = list(monitors.last_days(monitor.minutes.all(), days))
    context = {
        "modes": mode_rows(modes),
        "trends": figures.mode_trends(modes, monitor.project.damping_threshold_percent) if modes else None,
        "band_trend": figures.band_trend(minutes) if minutes else None,
    }
    return render(request, "monitoring/monitor_trends.html", context)


@require_safe
def chart(request: Any, pk: int, name: str) -> HttpResponse:
    glance = get_allowed(request, Monitor, pk).glance
    if (draw := {"last-minutes": figures.last_minutes, "band-rms": figures.band_rms}.get(name)) is None:
        raise Http404
    return figure_or("No data has come yet.", draw(glance) if glance else None)


@require_POST
def switch(request: Any, pk: int) -> HttpResponse:
    monitor = get_allowed(request, Monitor, pk)
    monitor.enabled = "resume" in request.POST
    with reporting_errors(request):
        monitors.save(monitor)
    return redirect(monitor)


@require_POST
def delete(request: Any, pk: int) -> HttpResponse:
    monitor = get_allowed(request, Monitor, pk)
    require_administrator(request)
    monitors.delete(monitor)
    messages.success(request, f"Deleted the monitor “{monitor}”. Its events are still in the log.")
    return redirect("monitors", monitor.project_id)


def named_modes(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    rows, chosen = NamedMode.objects.filter(project=project), request.GET.get("change")
    mode = rows.filter(pk=chosen).first() if is_id(chosen) else None
    initial = {name: request.GET[name] for name in ("low_hz", "high_hz") if name in request.GET}
    new = NamedMode(project=project, created_by=request.user)
    form = NamedModeForm(posted(request), instance=mode or new, initial=initial)
    if form.is_valid():
        messages.success(request, f"Scans and monitors now call the mode in that band “{form.save()}”.")
        return redirect("named-modes", project.pk)
    return render(request, "monitoring/named_modes.html", {"modes": rows, "form": form})


@require_POST
def delete_named_mode(request: Any, pk: int) -> HttpResponse:
    (mode := get_allowed(request, NamedMode, pk)).delete()
    return redirect("named-modes", mode.project_id)
