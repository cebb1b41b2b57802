from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from oscweb.accounts.access import get_allowed
from oscweb.accounts.forms import ProjectForm
from oscweb.accounts.models import Project, Role


def projects(request: Any) -> HttpResponse:
    memberships = request.user.memberships.select_related("project").order_by("project__is_demo", "project")
    return render(request, "accounts/projects.html", {"memberships": memberships})


def new_project(request: Any) -> HttpResponse:
    form = ProjectForm(request.POST or None)
    if form.is_valid():
        return redirect(form.save(commit=False).save_with_owner(request.user))
    return render(request, "accounts/form.html", {"form": form, "title": "New project", "action": "Create project"})


def project_settings(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id, Role.OWNER)
    form = ProjectForm(request.POST or None, instance=project)
    if form.is_valid():
        form.save()
        messages.success(request, "The project's settings are saved.")
        return redirect("project-settings", project.pk)
    return render(request, "accounts/project_settings.html", {"form": form})


@require_POST
def delete_project(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id, Role.OWNER)
    if request.POST.get("confirm") != project.name:
        messages.error(request, "Nothing was deleted: type the project's name exactly to confirm.")
        return redirect("project-settings", project.pk)
    project.delete()
    messages.success(request, f"“{project.name}” is deleted.")
    return redirect("projects")
