"""Long work leaves SQLite's one write lock to others in between. `benchmarks/accuracy_data.py` does it at full size."""

import threading

import pytest
from django.core.files.base import ContentFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

from oscweb import backup, long_writes
from oscweb.accounts.models import Project
from oscweb.library import arrivals, deletion
from oscweb.library.models import Dataset, Recording, Upload
from oscweb.library.tasks import store_large_archives
from oscweb.library.uploads import add_uploads
from oscweb.runs import sweeping
from oscweb.runs.models import Run
from tests.pmu import pmu_csv, zipped
from tests.web.working import work

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def archive(project, owner, monkeypatch):
    """Of five recordings, just as its run has finished."""
    monkeypatch.setattr(arrivals, "STORED_AT_ONCE", 2)
    files = {f"{seed}.csv": pmu_csv("none", seed=seed, duration_s=3) for seed in range(5)}
    dataset = Dataset.objects.create(project=project, name="All")
    add_uploads(project, owner, [ContentFile(zipped(files), "five.zip")], dataset=dataset)
    work(until=Recording.objects.exists)
    return Upload.objects.get()


def most_in_one_transaction(action, statement):
    with CaptureQueriesContext(connection) as queries:
        action()
    transactions = "\n".join(query["sql"] for query in queries).split("COMMIT")
    lines = [[line for line in text.splitlines() if line.startswith(statement)] for text in transactions]
    return max(sum(line.count(",") + 1 if "DELETE" in line else 1 for line in found) for found in lines)


def test_a_large_archive_is_stored_a_few_at_a_time_and_survives_a_kill_between(archive, api, owner, monkeypatch):
    assert (Recording.objects.count(), archive.status) == (2, "reading")
    Run.objects.filter(kind="diagnose").update(state="cancelled")
    assert not api(owner).get(f"/api/v1/uploads/{archive.pk}/").json()["finished"]
    assert sweeping.orphans() == set()
    monkeypatch.setattr("oscweb.library.tasks.AT_ONCE", 2)
    assert most_in_one_transaction(store_large_archives, 'INSERT INTO "library_recording"') == 2
    archive.refresh_from_db()
    assert (archive.status, archive.settled, archive.dataset.recordings.count()) == ("read", True, 5)
    assert Run.objects.filter(kind="diagnose").count() == 5


@pytest.mark.parametrize("what", ["project", "recordings"])
def test_a_large_deletion_goes_a_few_rows_at_a_time(archive, project, files_dir, monkeypatch, what):
    store_large_archives()
    monkeypatch.setattr(long_writes, "DELETED_AT_ONCE", 2)
    monkeypatch.setattr(deletion, "DELETED_AT_ONCE", 2)
    action = project.delete if what == "project" else lambda: deletion.delete(list(Recording.objects.all()))
    assert most_in_one_transaction(action, 'DELETE FROM "library_recording"') == 2
    assert not Run.objects.exists()
    assert not list(files_dir.glob("*/*"))


def test_others_write_while_a_backup_reads_the_rows_and_it_sees_none_of_that(project, tmp_path, monkeypatch):
    def rename():
        Project.objects.update(name="Renamed")
        connection.close()

    def write_rows(file):
        assert Project.objects.get().name == "West"
        (colleague := threading.Thread(target=rename)).start()
        colleague.join(20)
        assert not colleague.is_alive()
        assert Project.objects.get().name == "West"

    monkeypatch.setattr(backup, "_write_rows", write_rows)
    backup.back_up(tmp_path / "backup.tar")
    assert Project.objects.get().name == "Renamed"


def test_a_waiting_writer_gets_a_pause_between_turns(monkeypatch, db):
    pauses = []
    monkeypatch.setattr(long_writes, "TURN_S", -1)
    monkeypatch.setattr(long_writes.time, "sleep", pauses.append)
    assert list(long_writes.in_turns(range(3), 2)) == [[0, 1], [2]]
    assert len(pauses) == (2 if connection.vendor == "sqlite" else 0)
