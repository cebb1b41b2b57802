"""What happens to a request that needs a sign-in and has none."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.http import HttpResponse


class SignInRequired(LoginRequiredMiddleware):
    def handle_no_permission(self, request: Any, view_func: Callable[..., Any]) -> Any:
        if request.htmx:
            # A script would follow a redirect, and put the sign-in page inside its own.
            return HttpResponse(status=HTTPStatus.UNAUTHORIZED)
        if request.method == "POST":
            # Back to the form's page: the address that it posts to may have none.
            return redirect_to_login(
                urlsplit(request.headers.get("Referer", ""))._replace(scheme="", netloc="").geturl()
            )
        return super().handle_no_permission(request, view_func)
