from typing import Any

from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from engine.errors import InputError
from oscweb.accounts.access import get_allowed, require_role
from oscweb.accounts.forms import RoleForm, SignUpForm
from oscweb.accounts.models import Invitation, Membership, Project, Role, digest_of
from oscweb.accounts.views.secrets import show_once


def members(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id, Role.OWNER if request.method == "POST" else Role.VIEWER)
    form = RoleForm(request.POST or None)
    if form.is_valid():
        invitation = Invitation.objects.create(project=project, created_by=request.user, **form.cleaned_data)
        link = request.build_absolute_uri(invitation.get_absolute_url())
        show_once(request, "This link lets one person join within seven days.", link)
        return redirect("members", project.pk)
    context = {
        "memberships": project.memberships.select_related("user"),
        "invitations": Invitation.still_open().filter(project=project).select_related("created_by"),
        "roles": Role.choices,
        "form": form,
    }
    return render(request, "accounts/members.html", context)


@require_POST
def change_member(request: Any, pk: int) -> HttpResponse:
    membership = get_allowed(request, Membership, pk, Role.VIEWER)
    leaving = "remove" in request.POST and membership.user == request.user
    if not leaving:
        require_role(request, membership, Role.OWNER)
    form = RoleForm(request.POST)
    try:
        if "remove" in request.POST:
            membership.change_role(None)
            if leaving:
                return redirect("projects")
            messages.success(request, f"{membership.user} is no longer a member.")
        elif form.is_valid():
            membership.change_role(form.cleaned_data["role"])
            messages.success(request, f"{membership.user} now has the {membership.get_role_display().lower()} role.")
    except InputError as error:
        messages.error(request, str(error))
    return redirect("members", membership.project_id)


@require_POST
def withdraw_invitation(request: Any, pk: int) -> HttpResponse:
    invitation = get_allowed(request, Invitation, pk, Role.OWNER)
    invitation.delete()
    return redirect("members", invitation.project_id)


@login_not_required
def join(request: Any, secret: str) -> HttpResponse:
    found = Invitation.still_open().filter(digest=digest_of(secret))
    invitation = found.first()
    if invitation is None:
        return render(request, "accounts/link_expired.html", status=404)
    membership = invitation.project.memberships.filter(user=request.user.pk).first()
    if membership and membership.role >= invitation.role:
        role = membership.get_role_display().lower()
        messages.info(request, f"You have the {role} role here already. The link still works for someone else.")
        return redirect(invitation.project)
    form = None if request.user.is_authenticated else SignUpForm(request.POST or None)
    if request.method != "POST" or (form and not form.is_valid()):
        return render(request, "accounts/join.html", {"invitation": invitation, "form": form, "membership": membership})
    with transaction.atomic():
        # Of two people who use one link at once, only one deletes it.
        if not found.delete()[0]:
            return render(request, "accounts/link_expired.html", status=404)
        user = form.save() if form else request.user
        Membership.objects.update_or_create(project=invitation.project, user=user, defaults={"role": invitation.role})
    if form:
        login(request, user, "django.contrib.auth.backends.ModelBackend")
    return redirect(invitation.project)
