"""Builds the demo project from ordinary runs, which have no author."""

import csv
import math
from typing import Any, NamedTuple

from django.core.files.base import ContentFile
from django.db import transaction
from django.db.models import QuerySet

from engine.jobs.simulate_archive import FILES
from oscweb.accounts.models import Project, User
from oscweb.library.grids import built_in_grid
from oscweb.library.labelling import add_label
from oscweb.library.models import Dataset
from oscweb.library.uploads import add_uploads
from oscweb.monitoring import scans
from oscweb.monitoring.models import NamedMode, Scan
from oscweb.runs.models import Run, State
from oscweb.runs.storage import remove_on_commit
from oscweb.runs.submission import submit

EXAMPLES = "Simulated examples"
PRACTICE = "Simulated events to label"
TRAINING_EVENTS = "Simulated training events"
DAY = "A simulated day of PMU files"
CONVERTERS = "A converter-driven oscillation on IEEE 14"
WIND_FARM = "Simulated wind-farm oscillations"


class Step(NamedTuple):
    name: str
    kind: str
    settings: dict[str, Any]
    seed: int = 0
    # The name of the step whose samples it reads.
    data: str | None = None


# The grids of the examples, whose truth becomes their labels.
EXAMPLE_GRIDS = {EXAMPLES: "wecc179", CONVERTERS: "ieee14"}
_CONVERTER_EVENT = {
    "converters": ["3", "6", "8"],
    "fundamental_hz": 60,
    "kinds": ["voltage_loop"],
    "metered_share": 0.5,
}
STEPS = [
    # This seed draws examples that lie within the bundled localizer's band.
    Step(EXAMPLES, "simulate", {"events": 4, "recordings": 4, "terminals": 60, "kinds": ["governor", "ringdown"]}, 4),
    Step(PRACTICE, "simulate", {"events": 24, "recordings": 24, "terminals": 4}, 8),
    Step(CONVERTERS, "simulate-wideband", {"samples": 50, "recordings": 1, **_CONVERTER_EVENT}, 6),
    Step(DAY, "simulate-archive", {"events": 14, "rate_hz": 5, "file_s": 3600}, 1),
    Step(WIND_FARM, "simulate-wind", {"preset": "undamped", "count": 120}, 6),
    Step("BiLSTM-WGAN, adapted to the wind farm", "synthesize", {"count": 200}, data=WIND_FARM),
    Step("LCGS-Net, a short training on IEEE 14", "train-localizer", {"preset": "wideband-quick", "samples": 700}, 7),
    Step(TRAINING_EVENTS, "simulate", {"events": 120, "terminals": 8}, 5),
    Step("HKD-SVM, fine-tuned from the starter", "train-detector", {"fine_tune": True}, data=TRAINING_EVENTS),
]


@transaction.atomic
def start_demo(owner: User) -> Project:
    description = "Simulated recordings, with finished examples of detection, synthesis, localization and a scan."
    project = Project(name="Demo", description=description, is_demo=True).save_with_owner(owner)
    _submit(project, [step for step in STEPS if not step.data])
    return project


def continue_demo(run: Run) -> None:
    if not run.project.is_demo or run.created_by:
        return
    if run.kind == "ingest":
        _label_examples(run)
    elif run.name in (*EXAMPLE_GRIDS, PRACTICE):
        _upload_recordings(run)
    elif run.name == DAY:
        _scan_day(run)
    elif following := [step for step in STEPS if step.data == run.name]:
        _submit(run.project, following, datasets=[Dataset.objects.get(sample_sets__run=run).pk])


def demo_runs(project: Project) -> QuerySet[Run]:
    return Run.objects.filter(project=project, created_by=None)


def _submit(project: Project, steps: list[Step], **inputs: Any) -> None:
    for step in steps:
        submit(project, None, step.kind, step.settings | inputs, name=step.name, seed=step.seed)


def _scan_day(run: Run) -> None:
    if run.kind == "simulate-archive":
        scans.start(Scan(project=run.project, name=DAY), parts=1, folder=run.folder / FILES)
        NamedMode.objects.create(project=run.project, name="Inter-area", low_hz=0.25, high_hz=0.35)
    else:
        # The events keep their excerpts, and the day's files would be most of every backup.
        remove_on_commit(*run.stored_paths("folder"))


def _truths(run: Run) -> dict[str, dict[str, str]]:
    with (run.folder / "events.csv").open(encoding="utf-8") as file:
        return {row["recording"]: row for row in csv.DictReader(file)}


def _upload_recordings(run: Run) -> None:
    paths = [run.folder / "recordings" / name for name in run.result["recordings"]]
    choices: dict[str, Any] = {}
    if run.name in EXAMPLE_GRIDS:
        names = [f"example-{path.name}" for path in paths]
        choices = {"grid": built_in_grid(run.project, None, EXAMPLE_GRIDS[run.name])}
    else:
        # The simulator's file names give the answer away.
        names = [f"practice-{number:02}.csv" for number in range(1, len(paths) + 1)]
    files = [ContentFile(path.read_bytes(), name) for path, name in zip(paths, names, strict=True)]
    # The run's own samples are these events again, and would put them on both sides of a split.
    dataset = Dataset.objects.get(sample_sets__run=run)
    dataset.sample_sets.all().delete()
    add_uploads(run.project, None, files, dataset=dataset, **choices)


def _label_examples(ingest: Run) -> None:
    examples = demo_runs(ingest.project).filter(name__in=EXAMPLE_GRIDS, state=State.SUCCEEDED)
    truths = {name: truth for run in examples for name, truth in _truths(run).items()}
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
