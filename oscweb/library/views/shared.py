"""What the library's pages have in common."""

from collections.abc import Iterator, Sized
from contextlib import contextmanager
from typing import Any

from django.contrib import messages
from django.http import HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize

from engine.errors import InputError
from oscweb.library import deletion


def is_id(text: str | None) -> bool:
    return bool(text and text.isascii() and text.isdecimal() and len(text) < 19)


def picked(rows: Any, text: str | None) -> Any:
    """The row whose id a form gave, or None."""
    return rows.filter(pk=text).first() if is_id(text) else None


def ticked(rows: Any, texts: list[str]) -> Any:
    return rows.filter(pk__in=list(filter(is_id, texts)))


def counted(things: Sized, noun: str) -> str:
    return f"{len(things)} {noun}{pluralize(len(things))}"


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
        messages.success(request, f"Deleted {counted(rows, rows[0]._meta.verbose_name)}.")
        return redirect(then)
    return redirect(back)
