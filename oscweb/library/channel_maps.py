"""A project remembers how channels were corrected, and corrects later files with the same channels alike."""

from collections.abc import Mapping
from typing import Any

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from engine.formats import ReadOptions
from engine.formats.channel_map import write_map
from engine.formats.options import CHANNEL_OPTIONS
from oscweb.accounts.models import Project, User
from oscweb.library.files import download_name
from oscweb.library.models import ChannelMap, Recording

MAP_OPTIONS = (*CHANNEL_OPTIONS, "channel_map")


def map_in(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in MAP_OPTIONS if options.get(name)}


def check_map(recording: Recording, options: Mapping[str, Any]) -> None:
    """Refuses at once what would fail when the recording is read again, such as a unit that is none."""
    ReadOptions.parse(map_in(options)).corrected([one for one in recording.signal.channels if not one.derived])


def remember(project: Project, user: User | None, layout: str, options: Mapping[str, Any]) -> None:
    """A map with nothing in it is forgotten."""
    if given := map_in(options):
        defaults = {"options": given, "created_by": user}
        ChannelMap.objects.update_or_create(project=project, layout=layout, defaults=defaults)
    else:
        ChannelMap.objects.filter(project=project, layout=layout).delete()


def remembered(project: Project, layout: str) -> dict[str, Any]:
    found = ChannelMap.objects.filter(project=project, layout=layout).first()
    return found.options if found else {}


def map_response(recording: Recording) -> HttpResponse:
    # With a byte-order mark, a spreadsheet takes it for UTF-8.
    response = HttpResponse("\ufeff" + write_map(recording.signal.channels), content_type="text/csv; charset=utf-8")
    name = download_name(f"{recording.name} channels", "csv")
    response["Content-Disposition"] = content_disposition_header(True, name) or ""
    return response
