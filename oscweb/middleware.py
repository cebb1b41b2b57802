"""What holds for every request and response."""

from collections.abc import Callable
from http import HTTPStatus

from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from oscweb.disk import is_full_disk
from oscweb.runs import storage
from oscweb.views import error_view

# Plotly styles its SVG inline, and saves images through data: and blob: addresses.
POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)

Handler = Callable[[HttpRequest], HttpResponse]


def content_security_policy(get_response: Handler) -> Handler:
    def add_policy(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return add_policy


def refuse_nul_characters(get_response: Handler) -> Handler:
    """PostgreSQL cannot compare text that holds one."""

    def check(request: HttpRequest) -> HttpResponse:
        if "%00" in request.get_full_path():
            raise BadRequest
        return get_response(request)

    return check


def hold_off_the_sweep(get_response: Handler) -> Handler:
    """A request may store files before it commits the rows that own them."""

    def respond(request: HttpRequest) -> HttpResponse:
        with storage.adding():
            return get_response(request)

    return respond


class ExplainFullDisk(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if is_full_disk(error):
            return error_view(HTTPStatus.INSUFFICIENT_STORAGE)(request)
        return None
