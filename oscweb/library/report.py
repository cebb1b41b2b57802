"""The event report: one HTML file that needs no server and no network."""

from pathlib import Path
from typing import Any

import plotly.graph_objects as go
from django.contrib.staticfiles import finders
from django.http import HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.safestring import mark_safe

from engine.diagnosis_results import DiagnosedEvent
from engine.errors import InputError
from oscweb.accounts.models import User
from oscweb.charts import Outcome
from oscweb.charts import recording as charts
from oscweb.charts.sources import energy_over_time
from oscweb.charts.topology import topology_figure
from oscweb.library.assessment import AssessedEvent, assessed_events, shown_time
from oscweb.library.diagnoses import grid_used, is_narrowed
from oscweb.library.files import download_name
from oscweb.library.models import Grid, Recording
from oscweb.library.quality import quality_of
from oscweb.library.viewer import View, figure_of, span_around, telling_channels
from oscweb.runs.models import Run

# The rest are listed in the table of events.
DETAILED_EVENTS = 5
LISTED_LINES, LISTED_FAULTS = 15, 12
STYLES = ["vendor/bootstrap.min.css", "oscweb.css", "runs/charts.css", "library/library.css"]
SCRIPTS = ["plotly/plotly.min.js", "runs/charts.js"]


def has_heatmap(grid: Grid | None, event: DiagnosedEvent) -> bool:
    """Not on a grid that has none of the buses that were scored."""
    buses = grid.topology["buses"] if grid and grid.topology else []
    return any(row["bus"] in event["localization"]["bus_scores"] for row in buses)


def heatmap_of(run: Run, event: DiagnosedEvent) -> go.Figure | None:
    grid, found = grid_used(run), event["localization"]
    if grid and grid.topology and has_heatmap(grid, event):
        return topology_figure(grid.topology, found["bus_scores"], found["flows"], found["metered_buses"])
    return None


def inlined(names: list[str]) -> list[str]:
    texts = (Path(str(finders.find(name))).read_text(encoding="utf-8") for name in names)
    return [mark_safe(text.replace("</script", r"<\/script")) for text in texts]


def _section(recording: Recording, run: Run, event: AssessedEvent) -> dict[str, Any]:
    outcome, rank = Outcome(run.folder), event["rank"]
    start_s, end_s = span_around(recording, event, 0.5)
    view = View(channels=telling_channels(recording, event), start_s=start_s, end_s=end_s, event=rank)
    return {
        "event": event,
        "waveforms": figure_of(recording, view),
        "tracks": charts.tracks(outcome, rank),
        "mode_shape": charts.mode_shape(outcome, rank) if len(event["mode_shape"]) > 1 else None,
        "heatmap": heatmap_of(run, event),
        "energy": energy_over_time(outcome, rank) if event["localization"].get("energy") else None,
        "modes": charts.modes(outcome, rank),
        "harmonics": charts.harmonics(outcome, rank),
        "lines": charts.line_swings(outcome, rank)[:LISTED_LINES],
    }


def report_response(recording: Recording, user: User) -> HttpResponse:
    if (run := recording.diagnosis) is None:
        raise InputError(f"{recording.name} has no diagnosis to report on yet.")
    events = assessed_events(recording)
    quality = quality_of(recording)
    context = {
        "recording": recording,
        "project": recording.project,
        "run": run,
        "result": run.result,
        "events": events,
        "narrowed": is_narrowed(run),
        "sections": [_section(recording, run, event) for event in events[:DETAILED_EVENTS]],
        "waveforms": None if events else figure_of(recording, View(channels=telling_channels(recording, None))),
        "spectrum": charts.spectrum(Outcome(run.folder)),
        "starts": shown_time(recording, recording.start_s),
        "labels": recording.present_labels,
        "quality": quality | {"rows": quality["rows"][:LISTED_FAULTS]},
        "author": user,
        "now": timezone.now(),
        "styles": inlined(STYLES),
        "scripts": inlined(SCRIPTS),
    }
    disposition = content_disposition_header(True, download_name(f"{recording.name} report", "html")) or ""
    return HttpResponse(render_to_string("library/report.html", context), headers={"Content-Disposition": disposition})
