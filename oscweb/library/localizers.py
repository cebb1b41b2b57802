"""Which of a project's localizers suits a recording, and the offer to train one where none does."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from django.db import transaction

from engine.errors import InputError
from engine.localization.lcgs.layout import Layout, read_design
from oscweb.accounts.models import User
from oscweb.library.diagnoses import diagnose, input_id, last_scope
from oscweb.library.grids import FITTING_BUSES, match_rows
from oscweb.library.models import Grid, Recording
from oscweb.runs.models import Run, TrainedModel
from oscweb.runs.submission import submit

# A localizer is for "those meters" if this share of the buses that either it or the recording has is common to both.
SAME_METERS_SHARE = 0.6
# Until a diagnosis says what a recording holds: no PMU reports this often.
WAVEFORMS_FROM_HZ = 400
# A model for fault records needs more samples the larger the grid, and each takes longer. These keep it to minutes.
MOST_BUSES_FOR_WAVEFORMS, SAMPLES_TIMES_BUSES, MOST_SAMPLES = 60, 4_000_000, 250_000


@dataclass(frozen=True)
class Offer:
    """What a recording's page says about a localizer that its diagnosis lacks."""

    # One that suits it and was trained since.
    ready: TrainedModel | None
    # A training for its grid that is under way, or its own last one.
    training: Run | None


def suitable_localizer(grid: Grid, recording: Recording | None = None) -> TrainedModel | None:
    """The project's default if it suits the grid and the recording's meters, or else the newest that does."""
    if not (topology := grid.topology):
        return None
    trained = TrainedModel.objects.filter(project_id=grid.project_id, kind="localizer")
    for model in trained.exclude(path="", is_default=False).order_by("-is_default", "-pk"):
        with suppress(InputError):
            design = read_design(model.folder)
            is_usable = design.layout.fingerprint == topology["fingerprint"] and design.network.encoding == "tones"
            # A trial of an ablation or of the paper's task is used only by a project that chooses it.
            is_trial = design.network.variant != "lcgs" or design.layout.domain == "wideband"
            if is_usable and (model.is_default or not is_trial) and _reads(design.layout, grid, recording):
                return model
    return None


def offer_for(recording: Recording) -> Offer | None:
    """None where a localizer was asked already, or none could be trained."""
    grid, run = recording.grid, recording.diagnosis
    if not (run and grid and grid.topology) or grid.built_in or recording.localizer_id:
        return None
    ready = suitable_localizer(grid, recording)
    if ready and str(ready.pk) == input_id(run, "localizer"):
        return None
    is_small = len(grid.topology["buses"]) <= MOST_BUSES_FOR_WAVEFORMS
    is_trainable = is_small if _holds_waveforms(recording) else grid.topology["has_dynamics"]
    if not is_trainable or len(_metered_buses(recording, grid)) < FITTING_BUSES:
        return None
    trainings = Run.objects.made_from("grid", grid.pk).filter(kind="train-localizer")
    under_way = next((training for training in trainings if training.is_active), None)
    return Offer(ready, under_way or trainings.made_from("recording", recording.pk).first())


@transaction.atomic
def take_offer(recording: Recording, user: User) -> None:
    """Train a localizer for the recording's grid and meters, or use the one that there is. Safe to repeat."""
    grid = Grid.objects.select_for_update().filter(pk=recording.grid_id or 0).first()
    if not grid or not grid.topology or not (offer := offer_for(recording)):
        raise InputError("This recording needs no localizer, or has no uploaded grid that one can be trained for.")
    if offer.ready:
        diagnose(recording, user, last_scope(recording))
    elif not (offer.training and offer.training.is_active):
        samples = min(MOST_SAMPLES, SAMPLES_TIMES_BUSES // len(grid.topology["buses"]))
        asked = {"data": "converters", "samples": samples} if _holds_waveforms(recording) else {}
        settings = {"meters": recording.pk, **asked}
        submit(recording.project, user, "train-localizer", settings, name=f"Localizer for {grid.name}"[:200])


def diagnose_with_new_localizer(run: Run) -> None:
    """When a training ends, the recording that gave it the meters gets the benefit."""
    if run.kind != "train-localizer":
        return
    recording = Recording.objects.filter(pk=input_id(run, "recording") or 0).first()
    if recording and (offer := offer_for(recording)) and offer.ready:
        # The model is worth keeping even if the recording can no longer be diagnosed as it was.
        with suppress(InputError):
            diagnose(recording, run.created_by, last_scope(recording))


def _reads(layout: Layout, grid: Grid, recording: Recording | None) -> bool:
    if recording is None:
        return layout.domain == "electromechanical"
    if _holds_waveforms(recording) == (layout.domain == "electromechanical"):
        return False
    trained = {layout.buses[bus] for bus in layout.channel_bus}
    metered = _metered_buses(recording, grid)
    is_for_any = len(trained) == len(layout.buses)
    return is_for_any or len(trained.intersection(metered)) >= SAME_METERS_SHARE * len(trained.union(metered))


def _metered_buses(recording: Recording, grid: Grid) -> Collection[str]:
    rows = match_rows(recording, grid, recording.matches if grid.pk == recording.grid_id else None)
    return {row["match"] for row in rows if row["kind"] == "bus" and row["match"]}


def _holds_waveforms(recording: Recording) -> bool:
    events = recording.found_events
    return bool(events[0].get("waveform")) if events else recording.rate_hz >= WAVEFORMS_FROM_HZ
