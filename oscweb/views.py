"""The health check and the error pages."""

from collections.abc import Callable
from http import HTTPStatus

from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError, connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from oscweb.api_errors import error_body

EXPLANATIONS = {
    HTTPStatus.BAD_REQUEST: "The request could not be understood.",
    HTTPStatus.FORBIDDEN: "Your role in this project does not allow that. Ask one of its owners.",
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


def error_view(status: HTTPStatus) -> Callable[..., HttpResponse]:
    def view(request: HttpRequest, exception: Exception | None = None) -> HttpResponse:
        if request.path.startswith("/api/"):
            return JsonResponse(error_body(status.name.lower(), EXPLANATIONS[status]), status=status)
        return render(request, "error.html", {"title": status.phrase, "message": EXPLANATIONS[status]}, status=status)

    return view
