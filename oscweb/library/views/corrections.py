"""Correcting how a recording's meters match its grid."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from engine.errors import InputError
from oscweb.accounts.access import get_allowed
from oscweb.library.diagnoses import choose_models
from oscweb.library.grids import checked_matches, match_rows
from oscweb.library.models import Recording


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
