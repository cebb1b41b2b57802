"""Builds the demo project from ordinary runs: each one that finishes starts the next."""

import csv
import math
from typing import Any

from django.core.files.base import ContentFile
from django.db import transaction

from oscweb.accounts.models import Project, User
from oscweb.library.grids import built_in_grid
from oscweb.library.labelling import add_label
from oscweb.library.models import Dataset
from oscweb.library.uploads import add_uploads
from oscweb.runs.models import Run, State, TrainedModel
from oscweb.runs.submission import submit

GRID = "wecc179"
# It draws examples that lie within the bundled localizer's band.
FIRST_SEED = 4
EXAMPLES = "Simulated examples"
PRACTICE = "Simulated events to label"
TRAINING_EVENTS = "Simulated training events"
WIND_FARM = "Simulated wind-farm oscillations"

# The runs that start it, by name: kind and settings.
FIRST_RUNS: dict[str, tuple[str, dict[str, Any]]] = {
    EXAMPLES: ("simulate", {"events": 4, "recordings": 4, "terminals": 60, "kinds": ["governor", "ringdown"]}),
    TRAINING_EVENTS: ("simulate", {"events": 120, "terminals": 8}),
    WIND_FARM: ("simulate-wind", {"preset": "undamped", "count": 120}),
    "LCGS-Net, a short training on IEEE 14": ("train-localizer", {"preset": "wideband-quick", "samples": 700}),
    PRACTICE: ("simulate", {"events": 24, "recordings": 24, "terminals": 4}),
}


@transaction.atomic
def start_demo(owner: User) -> Project:
    description = "Simulated recordings, with finished examples of detection, synthesis and localization."
    project = Project(name="Demo", description=description, is_demo=True).save_with_owner(owner)
    for seed, (name, (kind, settings)) in enumerate(FIRST_RUNS.items(), FIRST_SEED):
        submit(project, None, kind, settings, name=name, seed=seed)
    _leave_quick_queue(project)
    return project


def continue_demo(run: Run) -> None:
    if not run.project.is_demo or run.created_by:
        return
    if run.kind == "ingest":
        _label_examples(run)
    elif run.name in (EXAMPLES, PRACTICE):
        _upload_recordings(run)
    elif run.name == TRAINING_EVENTS:
        settings = {"datasets": [_dataset_of(run)], "fine_tune": True}
        submit(run.project, None, "train-detector", settings, name="HKD-SVM, fine-tuned from the starter")
    elif run.name == WIND_FARM:
        settings = {"datasets": [_dataset_of(run)], "count": 200}
        submit(run.project, None, "synthesize", settings, name="BiLSTM-WGAN, adapted to the wind farm")
    _leave_quick_queue(run.project)


def _leave_quick_queue(project: Project) -> None:
    """A first upload must not wait behind the demo."""
    Run.objects.filter(project=project, created_by=None, state=State.QUEUED).update(queue="training")


def _dataset_of(run: Run) -> int:
    return Dataset.objects.get(sample_sets__run=run).pk


def _truths(run: Run) -> dict[str, dict[str, str]]:
    with (run.folder / "events.csv").open(encoding="utf-8") as file:
        return {row["recording"]: row for row in csv.DictReader(file)}


def _upload_recordings(run: Run) -> None:
    paths = [run.folder / "recordings" / name for name in run.result["recordings"]]
    choices: dict[str, Any] = {}
    if run.name == EXAMPLES:
        names = [f"example-{path.name}" for path in paths]
        localizer = TrainedModel.objects.filter(project=run.project, kind="localizer", run=None).first()
        choices = {"grid": built_in_grid(run.project, None, GRID), "localizer": localizer}
    else:
        # The simulator's file names give the answer away.
        names = [f"practice-{number:02}.csv" for number in range(1, len(paths) + 1)]
    files = [ContentFile(path.read_bytes(), name) for path, name in zip(paths, names, strict=True)]
    dataset = Dataset.objects.create(project=run.project, name=f"{run.name}, as recordings")
    add_uploads(run.project, None, files, dataset=dataset, **choices)


def _label_examples(ingest: Run) -> None:
    examples = Run.objects.filter(project=ingest.project, name=EXAMPLES, state=State.SUCCEEDED).last()
    truths = _truths(examples) if examples else {}
    for recording in ingest.made_recordings.all():
        if truth := truths.get(recording.name.removeprefix("example-")):
            frequency_hz = float(truth["frequency_hz"])
            add_label(
                recording,
                None,
                start_s=max(float(truth["start_s"]), recording.start_s),
                end_s=min(float(truth["end_s"]), recording.end_s),
                verdict=truth["verdict"],
                source_bus=truth["source_bus"],
                frequency_hz=frequency_hz if math.isfinite(frequency_hz) else None,
            )
