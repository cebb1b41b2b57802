import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction

from engine.context import Context
from engine.errors import InputError
from engine.jobs import find_job
from oscweb.library.models import Upload
from oscweb.library.uploads import add_uploads
from oscweb.runs import lifecycle
from oscweb.runs.models import Worker
from oscweb.runs.submission import job_values
from tests.pmu import pmu_csv


def file(name, content):
    return SimpleUploadedFile(name, content)


@pytest.fixture(autouse=True)
def commit_hooks_run_at_once(monkeypatch):
    """A test is one transaction that never commits, and files are removed on commit."""
    monkeypatch.setattr(transaction, "on_commit", lambda hook: hook())


@pytest.fixture
def work(db):
    """Does what a worker does, without a process for each job."""

    def until_done(queue="quick"):
        while run := lifecycle.claim(Worker(name="tests", queue=queue), {"oscweb": "0.test"}):
            job = find_job(run.kind)
            try:
                job.execute(job.settings.parse(job_values(run)), Context(run.folder))
                lifecycle.succeed(run)
            except InputError as error:
                lifecycle.fail(run, str(error))

    return until_done


@pytest.fixture
def uploaded(project, owner, work):
    def upload(name, content, **choices):
        (made,), _ = add_uploads(project, owner, [file(name, content)], **choices)
        work()
        return Upload.objects.get(pk=made.pk)

    return upload


@pytest.fixture
def recording(uploaded):
    return uploaded("forced.csv", pmu_csv()).recordings.get()


@pytest.fixture
def browser(client, owner):
    client.force_login(owner)
    return client


@pytest.fixture
def stored_files(files_dir):
    return lambda: sorted(path for path in files_dir.rglob("*") if path.is_file())
