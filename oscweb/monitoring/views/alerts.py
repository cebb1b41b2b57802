from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST, require_safe

from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Project, Role
from oscweb.library.ids import is_id
from oscweb.library.views.shared import reporting_errors
from oscweb.monitoring import alerts, delivery
from oscweb.monitoring.forms import DestinationForm
from oscweb.monitoring.models import Alert, Destination
from oscweb.monitoring.places import require_administrator, site_of
from oscweb.monitoring.views.shared import page_of, posted

_WITH_DETAILS = Alert.objects.select_related("monitor", "acknowledged_by").prefetch_related("deliveries__destination")


@require_safe
def listing(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    rows = _WITH_DETAILS.filter(project=project)
    context = {
        "page": page_of(request, rows),
        "latest_waiting": rows.unacknowledged().first(),
        "destinations": Destination.objects.filter(project=project),
    }
    return render(request, "monitoring/alerts.html", context)


@require_safe
def alert(request: Any, pk: int) -> HttpResponse:
    return render(request, "monitoring/alert.html", {"alert": get_allowed(request, _WITH_DETAILS.all(), pk)})


@require_POST
def acknowledge(request: Any, pk: int) -> HttpResponse:
    alert = get_allowed(request, Alert, pk)
    alerts.acknowledge(Alert.objects.filter(pk=pk), request.user)
    return redirect("alerts", alert.project_id) if "listed" in request.POST else redirect(alert)


@require_POST
def acknowledge_all(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    # Not those that came after the page was drawn, which nobody has seen.
    if is_id(latest := request.POST.get("latest")):
        alerts.acknowledge(Alert.objects.filter(project=project, pk__lte=latest), request.user)
    return redirect("alerts", project.pk)


@require_POST
def retry(request: Any, pk: int) -> HttpResponse:
    alert = get_allowed(request, Alert, pk)
    delivery.retry(alert.deliveries.all())
    return redirect(alert)


@sensitive_post_parameters("url")
def add_destination(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id, Role.EDITOR)
    require_administrator(request)
    new = Destination(project=project, created_by=request.user, site=site_of(request))
    form = DestinationForm(posted(request), instance=new)
    if form.is_valid():
        messages.success(request, f"Alerts will go to “{form.save()}”. Send a test to see that they arrive.")
        return redirect("alerts", project.pk)
    return render(request, "accounts/form.html", {"form": form, "title": "Add a destination", "action": "Add"})


@require_POST
def test_destination(request: Any, pk: int) -> HttpResponse:
    destination = get_allowed(request, Destination, pk)
    require_administrator(request)
    with reporting_errors(request):
        delivery.send_test(destination)
        messages.success(request, f"The test was delivered to “{destination}”.")
    return redirect("alerts", destination.project_id)


@require_POST
def delete_destination(request: Any, pk: int) -> HttpResponse:
    destination = get_allowed(request, Destination, pk)
    require_administrator(request)
    destination.delete()
    return redirect("alerts", destination.project_id)
