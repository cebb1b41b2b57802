"""Starts a recording's diagnosis, and keeps what it finds."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction

from engine.jobs.diagnose import DiagnoseSettings
from oscweb.accounts.models import User
from oscweb.library.grids import built_in_grid, stored_grid
from oscweb.library.models import Event, Grid, Recording
from oscweb.runs.models import Run
from oscweb.runs.submission import submit

# What an engineer may choose when running a diagnosis again.
SCOPE = ("start_s", "end_s", "low_hz", "high_hz", "channels")
EVENT_FIELDS = [field.name for field in Event._meta.fields if field.name not in ("id", "recording", "rank")]


def input_id(run: Run, kind: str) -> str:
    """Empty if the run read nothing of that kind."""
    return next((used.object_id for used in run.inputs.all() if used.kind == kind), "")


def grid_used(run: Run) -> Grid | None:
    return stored_grid(run.project_id, input_id(run, "grid"))


def is_narrowed(run: Run) -> bool:
    """Whether it looked at less than a diagnosis does by default."""
    return any((run.settings[name] or None) != (DiagnoseSettings.model_fields[name].default or None) for name in SCOPE)


def last_scope(recording: Recording) -> dict[str, Any]:
    """The span, band and channels of its diagnosis."""
    before = recording.diagnosis.settings if recording.diagnosis else {}
    return {name: before[name] for name in SCOPE if name in before}


@transaction.atomic
def diagnose(recording: Recording, user: User | None, settings: Mapping[str, Any] | None = None) -> Run:
    recording.channel_numbers((settings or {}).get("channels") or [])
    recording.latest_run = submit(
        recording.project, user, "diagnose", {"files": recording.pk, **(settings or {})}, name=recording.name[:200]
    )
    recording.save(update_fields=["latest_run"])
    return recording.latest_run


@transaction.atomic
def choose_models(
    recording: Recording, user: User | None, settings: Mapping[str, Any] | None = None, **chosen: Any
) -> Run | None:
    """Set the recording's `grid`, `localizer` or `matches`; diagnose it again if one changed, or given `settings`."""
    changed = {name: value for name, value in chosen.items() if getattr(recording, name) != value}
    if "grid" in changed:
        changed["matches"] = chosen.get("matches", {})
    for name, value in changed.items():
        setattr(recording, name, value)
    recording.save(update_fields=list(changed))
    if changed and settings is None:
        settings = last_scope(recording)
    return None if settings is None else diagnose(recording, user, settings)


def store_diagnosis(run: Run) -> None:
    recording = Recording.objects.select_for_update().filter(pk=input_id(run, "recording") or 0).first()
    if (grid_key := input_id(run, "grid")) and not grid_key.isdecimal():
        # The heatmap needs the built-in grid's topology.
        built_in_grid(run.project, run.created_by, grid_key)
    if recording is None or run.pk < (recording.diagnosis_id or 0):
        return
    recording.events.all().delete()
    events = Event.objects.bulk_create(
        Event(recording=recording, rank=rank, **{name: found[name] for name in EVENT_FIELDS})
        for rank, found in enumerate(run.result["events"])
    )
    recording.diagnosis = run
    recording.latest_run_id = max(run.pk, recording.latest_run_id or 0)
    recording.verdict, recording.frequency_hz = (
        (events[0].verdict, events[0].frequency_hz) if events else ("none", None)
    )
    recording.certainty = min(map(_certainty, events), default=1.0)
    recording.save(update_fields=["diagnosis", "latest_run", "verdict", "frequency_hz", "certainty"])


def _certainty(event: Event) -> float:
    return 0.0 if event.p_forced is None else abs(2 * event.p_forced - 1)
