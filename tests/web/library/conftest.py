import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction

from oscweb.library.models import Upload
from oscweb.library.uploads import add_uploads
from tests.pmu import pmu_csv
from tests.web.working import work


def file(name, content):
    return SimpleUploadedFile(name, content)


@pytest.fixture(autouse=True)
def commit_hooks_run_at_once(monkeypatch):
    """A test is one transaction that never commits, and files are removed on commit."""
    monkeypatch.setattr(transaction, "on_commit", lambda hook: hook())


@pytest.fixture
def uploaded(project, owner):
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
