"""The grid and localizer that a recording is diagnosed with, wherever its diagnosis is started."""

from collections.abc import Mapping
from typing import Any

from oscweb.accounts.models import Project
from oscweb.library.grids import ENDED_BADLY
from oscweb.library.ids import picked


def implied_settings(project: Project, given: Mapping[str, Any]) -> dict[str, Any]:
    """The recording's own. A grid that could not be read is left out, so that it does not cost the rest."""
    if (recording := picked(project.recording_set, str(given.get("files")))) is None:
        return {}
    own: dict[str, Any] = {"localizer": recording.localizer_id}
    if (grid := recording.grid) and not (grid.run and grid.run.state in ENDED_BADLY):
        own["grid"] = key = grid.built_in or grid.pk
        if str(given.get("grid", key)) == str(key):
            own["matches"] = [f"{meter}={to}" for meter, to in recording.matches.items()]
    return own
