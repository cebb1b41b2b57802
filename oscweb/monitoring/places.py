"""The server's folders and the network's addresses, which only an administrator may point OscWeb at."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.exceptions import PermissionDenied, ValidationError

from engine.errors import InputError
from engine.streams.client import ADDRESS_FORMS, Address


def require_administrator(request: Any) -> None:
    if not request.user.is_superuser:
        raise PermissionDenied("Only an administrator of this server may do that.")


def passing(check: Callable[[Any], Any], value: Any) -> Any:
    """For a form or a serializer, both of which show Django's error beside the field."""
    try:
        return check(value)
    except InputError as error:
        raise ValidationError(str(error)) from None


def site_of(request: Any) -> str:
    return request.build_absolute_uri("/").removesuffix("/")[:300]


def checked_folder(text: str) -> str:
    with suppress(OSError, ValueError, RuntimeError):
        folder, own = Path(text).resolve(), Path(settings.FILES_DIR).resolve().parent
        if text.startswith("/") and folder.is_dir():
            # Being an administrator opens no project.
            if folder.is_relative_to(own) or own.is_relative_to(folder):
                raise InputError("That would read OscWeb's own data folder, which holds other projects' files.")
            return text
    raise InputError("Give the full path of a folder on the server, starting with /.")


def checked_source(text: str) -> str:
    if text.startswith("/"):
        return checked_folder(text)
    try:
        Address.parse(text)
    except InputError:
        raise InputError(f"Give a folder's full path, or a stream's address: {ADDRESS_FORMS}.") from None
    return text
