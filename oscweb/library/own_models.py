"""The grid and localizer that a recording is diagnosed with, wherever its diagnosis is started."""

from collections.abc import Mapping
from typing import Any

from oscweb.accounts.models import Project
from oscweb.library.grids import ENDED_BADLY, stored_grid
from oscweb.library.ids import picked
from oscweb.library.localizers import suitable_localizer
from oscweb.library.models import Recording


def for_diagnosis(project: Project, given: Mapping[str, Any]) -> dict[str, Any]:
    """The recording's own grid and localizer. Without a localizer of its own, one that suits it."""
    if (recording := picked(project.recording_set, str(given.get("files")))) is None:
        return {}
    own = _own_grid(recording, given)
    return own | {"localizer": recording.localizer_id or _localizer_id(project, {**own, **given}, recording)}


def for_scan(project: Project, given: Mapping[str, Any]) -> dict[str, Any]:
    """A localizer that suits the scan's grid."""
    return {"localizer": _localizer_id(project, given)}


def for_localizer_training(project: Project, given: Mapping[str, Any]) -> dict[str, Any]:
    """The grid of the recording that says where the meters are."""
    recording = picked(project.recording_set, str(given.get("meters")))
    return _own_grid(recording, given) if recording else {}


def _own_grid(recording: Recording, given: Mapping[str, Any]) -> dict[str, Any]:
    """A grid that could not be read is left out, so that it does not cost the rest."""
    own: dict[str, Any] = {}
    if (grid := recording.grid) and not (grid.run and grid.run.state in ENDED_BADLY):
        own["grid"] = key = grid.built_in or grid.pk
        if str(given.get("grid", key)) == str(key):
            own["matches"] = [f"{meter}={to}" for meter, to in recording.matches.items()]
    return own


def _localizer_id(project: Project, settings: Mapping[str, Any], recording: Recording | None = None) -> int | None:
    grid = stored_grid(project.pk, str(settings.get("grid")))
    model = suitable_localizer(grid, recording) if grid else None
    return model.pk if model else None
