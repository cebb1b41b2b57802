"""A recording's settings: how its files are read, and its channel map."""

import json
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render

from engine.errors import InputError
from engine.formats.channel_map import COLUMNS, DIRECTIONS, row_of
from engine.formats.options import CHANNEL_OPTIONS, MAX_MAP_CHARACTERS
from engine.formats.units import UNITS_OF
from engine.jobs import find_job
from engine.recording import PHASES, Quantity
from engine.signals.readiness import terminal_states
from engine.text import decode
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Role
from oscweb.library.channel_maps import check_map, map_in, map_response
from oscweb.library.forms import NameForm
from oscweb.library.models import Recording
from oscweb.library.uploads import checked_options, read_again
from oscweb.library.views.uploads import READING_OPTIONS
from oscweb.runs.forms import SettingsForm

CHANNELS_A_PAGE, TERMINALS_SHOWN = 100, 12
BASIC_OPTIONS = ["base_mva", "start_time", "time_zone"]
CHOICES = {
    "quantity": [quantity.value for quantity in Quantity],
    "phase": ["", *PHASES],
    "voltage": {"": "", "LN": "Phase to ground", "LL": "Line to line"},
    "direction": ["", *DIRECTIONS],
    "unit": list(dict.fromkeys(unit for units in UNITS_OF.values() for unit in units)),
}

# For each channel or pattern, the cells that differ from what is stored.
Edits = dict[str, dict[str, str]]


def _carried(posted: QueryDict) -> Edits:
    """The edits that were made on other pages of the table."""
    try:
        edits = json.loads(posted.get("edits") or "{}")
        return {name: {column: str(row[column]) for column in COLUMNS if column in row} for name, row in edits.items()}
    except (ValueError, TypeError, AttributeError, RecursionError):
        return {}


def _edits(stored: Edits, posted: QueryDict) -> tuple[Edits, dict[str, str]]:
    """Those of single channels, and the row that names many by a pattern."""
    edits, pattern = {name: row for name, row in _carried(posted).items() if name in stored}, dict[str, str]()
    cells = {column: posted.getlist(column) for column in COLUMNS}
    for at, name in enumerate(posted.getlist("channel")):
        row = {column: texts[at].strip() for column, texts in cells.items() if at < len(texts)}
        if at == 0 or name not in stored:
            pattern = pattern if pattern.get("channel") else {"channel": name.strip(), **row}
        else:
            edits[name] = {column: text for column, text in row.items() if text != stored[name][column]}
    return {name: row for name, row in edits.items() if row}, pattern


def _map_options(earlier: dict[str, Any], edits: Edits, pattern: dict[str, str]) -> dict[str, Any]:
    """The earlier corrections, then the pattern's, then one for each cell that was changed."""
    filled = {column: text for column, text in pattern.items() if text and column != "channel"}
    if filled and not pattern["channel"]:
        raise InputError("Say which channels the first row is for, with a pattern such as *VM.")
    rows = [(pattern.get("channel", ""), filled), *edits.items()]
    options = {"channel_map": earlier.get("channel_map")}
    for option, column in CHANNEL_OPTIONS.items():
        assigned = dict(text.rpartition("=")[::2] for text in earlier.get(option, []))
        for name, row in (one for one in rows if column in one[1]):
            if "=" in row[column]:
                raise InputError(f"{name}: a {column} cannot hold an equals sign")
            assigned.pop(name, None)
            assigned[name] = row[column]
        options[option] = [f"{name}={text}" for name, text in assigned.items()]
    return options


def _earlier(request: Any, recording: Recording) -> dict[str, Any]:
    """A table that is uploaded takes the place of all earlier corrections."""
    if file := request.FILES.get("map"):
        if file.size > MAX_MAP_CHARACTERS:
            raise InputError(f"{file.name}: it is over the limit of {MAX_MAP_CHARACTERS:,} bytes for a channel map")
        return {"channel_map": decode(file.read()) or " "}
    return {} if "forget" in request.POST else map_in(recording.options)


def settings(request: Any, pk: int) -> HttpResponse:
    if "download" in request.GET:
        return map_response(get_allowed(request, Recording, pk))
    recording = get_allowed(request, Recording, pk, Role.EDITOR)
    data = request.POST if request.method == "POST" else None
    offered = [name for name in READING_OPTIONS if name not in ("member", "join")]
    form = SettingsForm(find_job("ingest"), recording.project, data, only=offered, initial=recording.options)
    name_form = NameForm(data, initial={"name": recording.name})
    measured = {channel.name: channel for channel in recording.signal.channels if not channel.derived}
    stored = {name: row_of(channel) for name, channel in measured.items()}
    edits, pattern = _edits(stored, request.POST)
    if form.is_valid() and name_form.is_valid() and "turn_to" not in request.POST:
        try:
            options = checked_options(form.given | _map_options(_earlier(request, recording), edits, pattern))
            if "forget" not in request.POST:
                check_map(recording, options)
            Recording.objects.filter(pk=pk).update(**name_form.cleaned_data)
            if options != recording.options or "reread" in request.POST:
                read_again(recording, request.user, options)
            return redirect(recording)
        except InputError as error:
            form.add_error(None, str(error))
    number = request.POST.get("turn_to") or request.POST.get("page") or request.GET.get("page")
    page = Paginator(list(measured), CHANNELS_A_PAGE).get_page(number)
    terminals = sorted(terminal_states(recording.signal.channels), key=lambda one: not one["lacks_for_source"])
    context = {
        "recording": recording,
        "form": form,
        "name_form": name_form,
        "basic": BASIC_OPTIONS,
        "page": page,
        "pattern": pattern,
        "rows": [stored[name] | edits.get(name, {}) | {"edited": edits.get(name, {})} for name in page],
        "elsewhere": (elsewhere := {name: row for name, row in edits.items() if name not in page.object_list}),
        "edits": json.dumps(elsewhere),
        "choices": CHOICES,
        "terminals": terminals[:TERMINALS_SHOWN],
        "more_terminals": len(terminals[TERMINALS_SHOWN:]),
        "with_power": sum(not one["lacks_for_power"] for one in terminals),
        "with_source": sum(not one["lacks_for_source"] for one in terminals),
        "terminal_count": len(terminals),
        "assumptions": [one.message for one in recording.signal.findings if one.kind in ("assumed", "secondary")],
        "has_map": bool(map_in(recording.options)),
        "corrections": [text for option in CHANNEL_OPTIONS for text in recording.options.get(option, [])],
    }
    return render(request, "library/recording_settings.html", context)
