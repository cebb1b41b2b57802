"""`wait_s` holds a call until its work has ended. Here a pause stands for a worker, which does one thing in each."""

import threading

import pytest
from django.core.files.base import ContentFile

from oscweb.monitoring import scans
from oscweb.monitoring.models import Scan
from oscweb.runs import lifecycle, waiting
from oscweb.runs.models import Run
from tests.pmu import pmu_csv
from tests.web.working import work


@pytest.fixture
def pauses(monkeypatch):
    left = []
    monkeypatch.setattr(waiting, "sleep", lambda _: left.pop(0)())
    return left


def test_an_upload_answers_once_it_is_read_and_diagnosed(project, owner, api, pauses):
    client = api(owner)
    sent = client.post("/api/v1/uploads/", {"files": ContentFile(pmu_csv(), "a.csv")}, format="multipart").json()
    address = f"/api/v1/uploads/{sent['uploads'][0]['id']}/"
    assert not client.get(address).json()["finished"]
    pauses += [lambda: work(until=Run.objects.filter(kind="diagnose").exists), work]
    assert client.get(address, {"wait_s": 30}).json()["finished"] and not pauses


def test_a_scan_answers_once_it_is_gathered(project, owner, api, pauses, tmp_path):
    (tmp_path / "a.csv").write_bytes(pmu_csv("none"))
    scan = scans.start(Scan(project=project, name="Monday", folder=str(tmp_path)))
    pauses += [lambda: work("training"), scans.gather_finished]
    assert api(owner).get(f"/api/v1/scans/{scan.pk}/?wait_s=30").json()["state"] == "succeeded"


def test_nobody_waits_for_anothers_run_or_past_the_limits(queued, owner, outsider, api, pauses, monkeypatch):
    address = f"/api/v1/runs/{queued().pk}/"
    assert api(outsider).get(address, {"wait_s": 30}).status_code == 404
    assert api(owner).get(address, {"wait_s": 31}).status_code == 400
    with monkeypatch.context() as patch:
        patch.setattr(waiting, "_places", threading.Semaphore(0))
        assert api(owner).get(address, {"wait_s": 30}).json()["state"] == "queued"
    pauses += [lambda: lifecycle.cancel(Run.objects.all())]
    assert api(owner).get(address, {"wait_s": 30}).json()["state"] == "cancelled"
