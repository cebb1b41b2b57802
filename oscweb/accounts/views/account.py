from typing import Any

from axes.utils import reset as reset_lockout
from django.contrib import messages
from django.contrib.auth.views import PasswordChangeView
from django.contrib.messages.views import SuccessMessageMixin
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse_lazy
from django.views.decorators.http import require_POST

from oscweb.accounts.administration import password_link
from oscweb.accounts.forms import TokenForm
from oscweb.accounts.models import Token, User
from oscweb.accounts.views.secrets import show_once


class ChangePassword(SuccessMessageMixin, PasswordChangeView):
    template_name = "accounts/form.html"
    extra_context = {"title": "Change your password", "action": "Change password"}
    success_url = reverse_lazy("projects")
    success_message = "Your password is changed."


def tokens(request: Any) -> HttpResponse:
    form = TokenForm(request.POST or None, instance=Token(user=request.user))
    if form.is_valid():
        show_once(request, "Your new token.", form.save().secret)
        return redirect("tokens")
    return render(request, "accounts/tokens.html", {"form": form, "tokens": request.user.tokens.all()})


@require_POST
def revoke_token(request: Any, pk: int) -> HttpResponse:
    token = get_object_or_404(request.user.tokens, pk=pk)
    token.delete()
    messages.success(request, f"“{token.name}” is revoked.")
    return redirect("tokens")


def _require_administrator(request: Any) -> None:
    if not request.user.is_superuser:
        raise PermissionDenied("Only an administrator can do that.")


def people(request: Any) -> HttpResponse:
    _require_administrator(request)
    return render(request, "accounts/people.html", {"people": User.objects.order_by("username")})


@require_POST
def reset_password(request: Any, pk: int) -> HttpResponse:
    _require_administrator(request)
    person = get_object_or_404(User, pk=pk)
    reset_lockout(username=person.username)
    link = request.build_absolute_uri(password_link(person))
    show_once(request, f"This link sets a new password for {person}, once, within three days.", link)
    return redirect("people")


@require_POST
def toggle_person(request: Any, pk: int) -> HttpResponse:
    _require_administrator(request)
    person = get_object_or_404(User.objects.exclude(pk=request.user.pk), pk=pk)
    person.is_active = not person.is_active
    person.save(update_fields=["is_active"])
    return redirect("people")
