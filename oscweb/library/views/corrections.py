"""Correcting a recording after its upload: how its files are read, and how its meters match the grid."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render

from engine.errors import InputError
from engine.formats.options import CHANNEL_OPTIONS
from engine.jobs import find_job
from engine.recording import Quantity
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Role
from oscweb.library.diagnoses import choose_models
from oscweb.library.forms import NameForm
from oscweb.library.grids import checked_matches, match_rows
from oscweb.library.models import Recording
from oscweb.library.uploads import checked_options, read_again
from oscweb.library.views.uploads import READING_OPTIONS
from oscweb.runs.forms import SettingsForm

CHANNELS_A_PAGE = 100
BASIC_OPTIONS = ["base_mva", "start_time", "time_zone"]
FACTS = dict([*CHANNEL_OPTIONS.items()][:4])


def _channel_options(recording: Recording, posted: Any) -> dict[str, list[str]]:
    """The earlier corrections, then one for each cell that was changed. A row may also name channels by a pattern."""
    channels = {channel.name: channel for channel in recording.signal.channels}
    options = {}
    for option, fact in FACTS.items():
        earlier = [] if "forget" in posted else recording.options.get(option, [])
        assigned = dict(text.rpartition("=")[::2] for text in earlier)
        for name, value in zip(posted.getlist("channel"), map(str.strip, posted.getlist(fact)), strict=False):
            if name and value != (getattr(channels.get(name), fact, None) or ""):
                assigned.pop(name, None)
                assigned[name] = value
        options[option] = [f"{name}={value}" for name, value in assigned.items()]
    return options


def settings(request: Any, pk: int) -> HttpResponse:
    recording = get_allowed(request, Recording, pk, Role.EDITOR)
    data = request.POST if request.method == "POST" else None
    offered = [name for name in READING_OPTIONS if name != "member"]
    form = SettingsForm(find_job("ingest"), recording.project, data, only=offered, initial=recording.options)
    name_form = NameForm(data, initial={"name": recording.name})
    if form.is_valid() and name_form.is_valid():
        try:
            options = checked_options(form.given | _channel_options(recording, request.POST))
            Recording.objects.filter(pk=pk).update(**name_form.cleaned_data)
            if options != recording.options:
                read_again(recording, request.user, options)
            return redirect(recording)
        except InputError as error:
            form.report(error)
    measured = [channel for channel in recording.signal.channels if not channel.derived]
    context = {
        "recording": recording,
        "form": form,
        "name_form": name_form,
        "basic": BASIC_OPTIONS,
        "page": Paginator(measured, CHANNELS_A_PAGE).get_page(request.GET.get("page")),
        "quantities": [quantity.value for quantity in Quantity],
        "corrections": [text for option in CHANNEL_OPTIONS for text in recording.options.get(option, [])],
    }
    return render(request, "library/recording_settings.html", context)


def match(request: Any, pk: int) -> HttpResponse:
    recording = get_allowed(request, Recording, pk)
    if not (grid := recording.grid) or not grid.topology:
        messages.info(request, "Choose a grid for this recording first, under “Diagnose again”.")
        return redirect(recording)
    rows = match_rows(recording, grid, recording.matches)
    if request.method == "POST":
        posted = dict(zip(request.POST.getlist("meter"), map(str.strip, request.POST.getlist("match")), strict=False))
        shown = {row["meter"]: row["match"] or "" for row in rows}
        edits = {meter: to for meter, to in posted.items() if to != shown.get(meter)}
        try:
            matches = {} if "forget" in request.POST else checked_matches(recording, grid, recording.matches | edits)
            choose_models(recording, request.user, matches=matches)
            return redirect(recording)
        except InputError as error:
            messages.error(request, str(error))
            rows = [row | {"match": posted.get(row["meter"])} for row in rows]
    context = {
        "recording": recording,
        "grid": grid,
        "rows": sorted(rows, key=lambda row: (row["kind"] != "bus", bool(row["match"]))),
        "matched": sum(bool(row["match"]) for row in rows),
    }
    return render(request, "library/match.html", context)
