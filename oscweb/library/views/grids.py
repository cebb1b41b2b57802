"""A project's grids."""

from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from engine.errors import InputError
from engine.grids import BUILT_IN
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Project, Role
from oscweb.charts.theme import figure_response
from oscweb.charts.topology import topology_figure
from oscweb.library import uploads
from oscweb.library.drops import MAX_GRID_BYTES
from oscweb.library.grids import add_grid, choose_grid, fits, read_again
from oscweb.library.models import Grid
from oscweb.library.views.shared import after_upload, confirm_deletion, reporting_errors

# Trying a recording against the grid means reading its header.
TRIED_RECORDINGS = 50


@require_safe
def grids(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    stored = list(project.grid_set.select_related("run"))
    context = {
        "grids": stored,
        "unopened": {name: title for name, title in BUILT_IN.items() if name not in {grid.built_in for grid in stored}},
        "limits": uploads.limits() | {"bytes": MAX_GRID_BYTES},
    }
    return render(request, "library/grids.html", context)


@require_POST
def add(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    with reporting_errors(request):
        if name := request.POST.get("built_in"):
            return redirect(choose_grid(project, request.user, name))
        return after_upload(request, add_grid(project, request.user, request.FILES.getlist("files")).get_absolute_url())
    return after_upload(request, reverse("grids", args=[project.pk]))


@require_safe
def grid(request: Any, pk: int) -> HttpResponse:
    grid = get_allowed(request, Grid, pk)
    without = grid.project.recording_set.filter(grid=None)[:TRIED_RECORDINGS]
    context = {"grid": grid, "topology": grid.topology, "fitting": [one for one in without if fits(one, grid)]}
    return render(request, "library/grid.html", context | {"limits": uploads.limits() | {"bytes": MAX_GRID_BYTES}})


@require_POST
def read(request: Any, pk: int) -> HttpResponse:
    grid = get_allowed(request, Grid, pk, Role.EDITOR)
    with reporting_errors(request):
        if len(files := request.FILES.getlist("files")) > 1:
            raise InputError("Give one PSS/E .dyr file.")
        grid = read_again(grid, request.user, *files)
    return after_upload(request, grid.get_absolute_url())


@require_safe
def diagram(request: Any, pk: int) -> HttpResponse:
    if not (topology := get_allowed(request, Grid, pk).topology):
        raise Http404
    return figure_response(topology_figure(topology))


def delete(request: Any, pk: int) -> HttpResponse:
    grid = get_allowed(request, Grid, pk, Role.EDITOR)
    return confirm_deletion(request, [grid], grid.get_absolute_url(), reverse("grids", args=[grid.project_id]))
