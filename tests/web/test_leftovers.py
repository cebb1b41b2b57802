"""Files that no row owns go, and no others."""

import uuid
from unittest import mock

import pytest
from django.core.files.base import ContentFile

from oscweb.accounts.models import Project
from oscweb.library import deletion
from oscweb.library.models import Dataset, Recording
from oscweb.library.uploads import add_uploads, read_again
from oscweb.runs import lifecycle, storage, sweeping
from oscweb.runs.models import Run
from oscweb.runs.submission import submit
from oscweb.runs.tasks import sweep_leftovers
from tests.pmu import pmu_csv, zipped
from tests.web.populated import populate, stored_state
from tests.web.working import work


@pytest.fixture(autouse=True)
def paired(db, files_dir):
    sweeping.pair_with_database(is_new=True)


@pytest.fixture
def recordings(project, owner):
    """In a test nothing commits, so every removal is skipped, just as a kill would skip it."""
    files = {f"{seed}.csv": pmu_csv("none", seed=seed, duration_s=5) for seed in range(3)}
    add_uploads(project, owner, [ContentFile(zipped(files), "three.zip")])
    work()
    return list(Recording.objects.order_by("pk"))


def left(path):
    path.mkdir(parents=True)
    (path / "half-written").touch()
    return path


def test_the_sweep_takes_what_kills_leave_and_nothing_else(project, owner, files_dir, settings):
    run = populate(project, owner)["runs"]
    left(files_dir / "uploads" / "put here by hand")
    before = stored_state(files_dir)
    for kind in ("uploads", "grids", "models", "runs"):
        left(files_dir / kind / str(uuid.uuid4()))
    left(run.checkpoints), left(run.home / "attempt-0")
    incoming = left(settings.FILE_UPLOAD_TEMP_DIR / "export")
    sweep_leftovers()
    assert stored_state(files_dir) == before
    assert not incoming.exists()


def test_a_deleted_or_replaced_recordings_folder_goes_once_no_run_reads_it(recordings, project, owner):
    deleted, replaced, kept = recordings
    dataset = Dataset.objects.create(project=project, name="One")
    dataset.recordings.add(replaced)
    training = submit(project, owner, "train-detector", {"datasets": [dataset.pk]})
    deletion.delete([deleted])
    read_again(replaced, owner, {"base_mva": 50})
    work()
    sweep_leftovers()
    assert [recording.path.exists() for recording in recordings] == [False, True, True]
    lifecycle.cancel(Run.objects.filter(pk=training.pk))
    sweep_leftovers()
    assert not replaced.path.exists()
    assert all(len(recording.signal.channels) for recording in Recording.objects.all())


def test_a_projects_deletion_that_was_killed_is_hidden_and_then_finished(recordings, project, owner, files_dir):
    with pytest.raises(KeyboardInterrupt), mock.patch("oscweb.long_writes.in_turns", side_effect=KeyboardInterrupt):
        project.delete()
    assert Recording.objects.exists()
    assert not Project.objects.allowed(owner).exists()
    sweep_leftovers()
    assert not Project.objects.exists()
    assert not list(files_dir.glob("*/*"))


def test_files_whose_row_is_not_yet_committed_are_spared(files_dir, monkeypatch):
    monkeypatch.setattr(sweeping, "PATIENCE_S", 0)
    with storage.adding():
        arriving = left(files_dir / "uploads" / str(uuid.uuid4()))
        sweep_leftovers()
        assert arriving.exists()
    sweep_leftovers()
    assert not arriving.exists()


@pytest.mark.parametrize("was_paired", [True, False], ids=["paired", "from an earlier release"])
def test_another_database_sweeps_nothing(files_dir, settings, monkeypatch, caplog, was_paired):
    theirs = left(files_dir / "uploads" / str(uuid.uuid4()))
    if not was_paired:
        (settings.DATA_DIR / "database-id").unlink()
    monkeypatch.setattr(sweeping, "_database_id", lambda: "a new one")
    for is_new in (True, False):
        sweeping.pair_with_database(is_new)
        sweep_leftovers()
    assert theirs.exists()
    assert "another database" in caplog.text
