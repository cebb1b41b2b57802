"""What the library's pages have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib import messages
from django.http import HttpResponse, JsonResponse
from django.shortcuts import redirect, render

from engine.errors import InputError
from oscweb.charts.wording import counted
from oscweb.library import deletion


@contextmanager
def reporting_errors(request: Any) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        messages.error(request, str(error))


def after_upload(request: Any, url: str) -> HttpResponse:
    """The upload script would swallow a redirect, and the messages with it, so it is told where to go."""
    return redirect(url) if request.accepts("text/html") else JsonResponse({"next": url})


def confirm_deletion(request: Any, rows: list[Any], back: str, then: str) -> HttpResponse:
    """Asks first, and deletes when the answer comes back."""
    if "confirmed" not in request.POST:
        context = {"rows": rows, "back": back, "noun": rows[0]._meta.verbose_name, **deletion.consequences(rows)}
        return render(request, "library/confirm_deletion.html", context)
    with reporting_errors(request):
        deletion.delete(rows)
        messages.success(request, f"Deleted {counted(len(rows), rows[0]._meta.verbose_name)}.")
        return redirect(then)
    return redirect(back)
