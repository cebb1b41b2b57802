"""The health check and the error pages."""

from collections.abc import Callable
from http import HTTPStatus

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import DisallowedHost, PermissionDenied, TooManyFilesSent
from django.db import DatabaseError, connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from oscweb.api_errors import error_body

EXPLANATIONS = {
    HTTPStatus.BAD_REQUEST: "The request could not be understood.",
    HTTPStatus.FORBIDDEN: "You are not allowed to do that.",
    HTTPStatus.NOT_FOUND: "There is nothing here, or it belongs to a project that you are not in.",
    HTTPStatus.INSUFFICIENT_STORAGE: "The server's disk is full, so nothing was stored. Tell its administrator.",
    HTTPStatus.INTERNAL_SERVER_ERROR: "Something went wrong on the server. Its log has the details.",
}


@login_not_required
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except DatabaseError:
        return JsonResponse({"status": "database unreachable"}, status=HTTPStatus.SERVICE_UNAVAILABLE)
    return JsonResponse({"status": "ok"})


def _explanation(status: HTTPStatus, exception: Exception | None) -> str:
    if isinstance(exception, PermissionDenied) and exception.args:
        return str(exception)
    if isinstance(exception, DisallowedHost):
        return "OscWeb was not told that it has this address. Its administrator must set OSCWEB_URL to it."
    if isinstance(exception, TooManyFilesSent):
        return f"At most {settings.DATA_UPLOAD_MAX_NUMBER_FILES:,} files can be sent at a time. A zip counts as one."
    return EXPLANATIONS[status]


def error_view(status: HTTPStatus) -> Callable[..., HttpResponse]:
    def view(request: HttpRequest, exception: Exception | None = None) -> HttpResponse:
        message = _explanation(status, exception)
        if request.path.startswith("/api/") or not request.accepts("text/html"):
            return JsonResponse(error_body(status.name.lower(), message), status=status)
        return render(request, "error.html", {"title": status.phrase.capitalize(), "message": message}, status=status)

    return view
