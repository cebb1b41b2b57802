"""A project that holds one of everything, each with SECRET in its name."""

import io
import shutil

import numpy as np
from django.apps import apps
from django.core.files.base import ContentFile

from oscweb.accounts.models import Invitation, Role, Token
from oscweb.library.grids import add_grid
from oscweb.library.labelling import add_label
from oscweb.library.uploads import add_uploads
from oscweb.monitoring import log
from oscweb.monitoring.models import Alert, Destination, Monitor, NamedMode, Scan
from oscweb.runs.models import Comment, Run, State, TrainedModel
from oscweb.runs.submission import submit_sweep
from tests.pmu import BRANCH_LIST, pmu_csv
from tests.web.working import work

SECRET = "zq7confidential"


def windows_npz():
    chance = np.random.default_rng(0)
    y, time_s = np.arange(48) % 2, np.arange(300) / 30
    x = np.exp(-np.outer(0.4 * (1 - y), time_s)) * np.sin(np.outer(chance.uniform(3, 9, len(y)), time_s))
    packed = io.BytesIO()
    np.savez(packed, x=x + chance.normal(0, 0.1, x.shape), y=y, event=np.arange(len(y)) % 24, rate_hz=30)
    return packed.getvalue()


def _monitoring(project, recording):
    own = {"project": project, "name": SECRET}
    entry, monitor = recording.logged_events.first(), Monitor.objects.create(**own, source=f"/{SECRET}", enabled=False)
    with log.new_excerpt(lambda path: shutil.copy(recording.upload.paths[0], path)) as entry.excerpt:
        entry.save()
    scan = Scan.objects.create(**own, folder=f"/{SECRET}", finished_at=recording.created_at)
    return {
        "events/logged": entry,
        "logged-events": entry,
        "events/scans": scan,
        "scans": scan,
        "monitors": monitor,
        "named-modes": NamedMode.objects.create(**own, low_hz=0.2, high_hz=0.3),
        "alerts": Alert.objects.create(project=project, monitor=monitor, kind="silence", title=SECRET, text=SECRET),
        # It leads nowhere.
        "destinations": Destination.objects.create(**own, url=SECRET),
    }


def populate(project, owner):
    """The objects, by the word that their addresses begin with."""
    project.name = project.description = SECRET
    project.save()
    grid = add_grid(project, owner, [ContentFile(BRANCH_LIST + f"105,{SECRET}\n".encode(), f"{SECRET}.csv")])
    files = [ContentFile(pmu_csv(), f"{SECRET}.csv"), ContentFile(windows_npz(), f"{SECRET}.npz")]
    uploads = {upload.file_names[0][-3:]: upload for upload in add_uploads(project, owner, files, grid=grid)[0]}
    work()
    recording, sample_set = uploads["csv"].recordings.get(), uploads["npz"].sample_sets.get()
    label = add_label(recording, owner, start_s=15, end_s=55, verdict="forced", note=SECRET)
    dataset = sample_set.datasets.get()
    sweep = submit_sweep(project, owner, "train-detector", {"datasets": [dataset.pk]}, {"epochs": [1]}, name=SECRET)
    work("training")
    assert list(Run.objects.exclude(state=State.SUCCEEDED).values_list("kind", "error")) == []
    run = sweep.runs.get()
    return {
        "projects": project,
        "members": project.memberships.get(user=owner),
        "invitations": Invitation.objects.create(project=project, created_by=owner, role=Role.VIEWER),
        "tokens": Token.objects.create(user=owner, name=SECRET),
        "people": owner,
        "uploads": uploads["csv"],
        "recordings": recording,
        "events": recording.events.first(),
        "labels": label,
        "datasets/samples": sample_set,
        "sample-sets": sample_set,
        "datasets": dataset,
        "grids": grid,
        "runs": run,
        "sweeps": sweep,
        "comments": Comment.objects.create(run=run, created_by=owner, text=SECRET),
        "models": TrainedModel.objects.get(run=run),
        **_monitoring(project, recording),
    }


def stored_state(files_dir):
    """Every row and file, for telling whether anything changed."""
    rows = {
        model._meta.label: list(model._base_manager.order_by("pk").values())
        for model in apps.get_models(include_auto_created=True)
        if model._meta.app_config.name.startswith("oscweb.")
    }
    for token in rows["accounts.Token"]:
        del token["last_used_on"]
    files = {str(path.relative_to(files_dir)): path.read_bytes() for path in files_dir.rglob("*") if path.is_file()}
    return rows, files
