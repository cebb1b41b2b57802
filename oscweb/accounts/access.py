"""Fetching an object on behalf of a request."""

from functools import reduce
from typing import Any, TypeVar

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404
from rest_framework.permissions import SAFE_METHODS

from oscweb.accounts.models import Membership, Project, Role, User

Row = TypeVar("Row", bound=Model)


def project_of(row: Any) -> Project:
    return row if isinstance(row, Project) else reduce(getattr, row.project_path.split("__"), row)


def require_role(request: Any, row: Model, role: Role) -> None:
    """Refuse the request unless its user has `role` in the row's project, which becomes the request's project."""
    project = project_of(row)
    membership = Membership.objects.filter(project=project, user=request.user).first()
    if membership is None:
        raise Http404
    request.project, request.role = project, membership.role
    if membership.role < role:
        raise PermissionDenied(f"This needs the {role.label.lower()} role in the project. Ask one of its owners.")


def get_allowed(request: Any, source: type[Row] | QuerySet[Row], pk: int, role: Role | None = None) -> Row:
    """404 for an outsider and 403 for too low a role. Reading needs a viewer and anything else an editor."""
    rows: Any = source if isinstance(source, QuerySet) else source._default_manager
    row = get_object_or_404(rows.allowed(request.user), pk=pk)
    require_role(request, row, role or (Role.VIEWER if request.method in SAFE_METHODS else Role.EDITOR))
    return row


@transaction.atomic
def default_project(user: Any) -> Project:
    """For calls that name no project. It never follows a role, so that nothing is shared by accident."""
    project = User.objects.select_for_update(no_key=True).get(pk=user.pk).default_project
    if project is None:
        return Project(name=f"{user.username}'s project"[:100]).save_with_owner(user)
    if not Project.objects.allowed(user, Role.EDITOR).contains(project):
        raise PermissionDenied("You may no longer change your default project. Name another with `project`.")
    return project


def template_context(request: HttpRequest) -> dict[str, Any]:
    role = getattr(request, "role", 0)
    return {
        "project": getattr(request, "project", None),
        "can_edit": role >= Role.EDITOR,
        "is_owner": role >= Role.OWNER,
    }
