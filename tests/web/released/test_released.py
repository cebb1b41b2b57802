"""What each release stored opens whole. `make.py` makes a release's fixture, with that release's code."""

import json
import re
import subprocess
import tarfile
from html import unescape
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import pytest
import requests
from django.core.files.base import ContentFile

from benchmarks.trial.server import OSCWEB, Server, environment_for
from benchmarks.trial.services import Service, wait_until
from oscweb.runs.model_files import unpack_model

RELEASES = sorted(Path(__file__).parent.glob("*.tar.xz"))
PASSWORD = "inter-area 0.37 Hz"
LINK = re.compile(r'\s(?:href|hx-get|data-[a-z-]+)="(/[^"]*)"')
# These show nothing that a release stored.
NOT_FOLLOWED = re.compile(r"/static/|/api/v1/(docs|schema)|/logout|/new/")
# What a click on a chart adds to the address of the chart that it opens.
CLICKS = {"samples": {"level": "windows", "truth": 0, "called": 0}, "one_event": {"index": 0}}


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(request.param) as tar:
        tar.extractall(folder, filter="data")
    return folder, json.loads((folder / "facts.json").read_text())


def differences(was, now, place=""):
    """Keys may have been added since."""
    if isinstance(was, dict) and isinstance(now, dict):
        return [one for key in was for one in differences(was[key], now.get(key, "missing"), f"{place}.{key}")]
    if isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        return [one for pair in zip(was, now, strict=True) for one in differences(*pair, f"{place}[]")]
    return [] if was == now else [f"{place}: {was!r:.80} is now {now!r:.80}"]


def check_rest(server, facts):
    server.token = facts["token"]
    found = []
    for path, was in facts["answers"].items():
        if not was_bundled(was):
            found += differences(was, json.loads(server.api("GET", path).text.replace(server.url, "")), path)
    assert found == []
    was, now = facts["classify"]["answer"], server.api("POST", "classify/", json=facts["classify"]["question"]).json()
    assert now["model_version"] == was["model_version"]
    assert now["p_forced"] == pytest.approx(was["p_forced"], abs=0.02)


def was_bundled(answer):
    return isinstance(answer, dict) and str(answer.get("name")).startswith("Bundled ")


def signed_in(server):
    session = requests.Session()
    form = session.get(server.first_link, timeout=60)
    fields = {"new_password1": PASSWORD, "new_password2": PASSWORD, "csrfmiddlewaretoken": session.cookies["csrftoken"]}
    assert "/login" not in session.post(form.url, fields, timeout=60).url
    return session


def crawl(server, starts):
    """Each page, chart and download that links lead to, once whatever its query, with its status."""
    session, waiting, statuses = signed_in(server), list(starts), {}
    while waiting:
        address = urljoin(server.url, waiting.pop())
        if (path := urlsplit(address).path) not in statuses and not NOT_FOLLOWED.search(path):
            response = session.get(address, params=CLICKS.get(path.rpartition("/charts/")[2][:-1]), timeout=120)
            statuses[path] = response.status_code
            if "html" in response.headers.get("Content-Type", ""):
                waiting += map(unescape, LINK.findall(response.text))
    return statuses


def finished(server, run):
    wait_until(lambda: server.api("GET", f"runs/{run}/").json()["finished_at"], timeout_s=600)
    found = server.api("GET", f"runs/{run}/").json()
    assert found["state"] == "succeeded", found["error"]
    return found


def rows(facts, collection):
    return [row for path, row in facts["answers"].items() if re.fullmatch(rf"{collection}/\d+/", path)]


def stored_files(data_dir):
    files = (path for path in (data_dir / "files").rglob("*") if path.is_file())
    return {path.relative_to(data_dir): path.read_bytes() for path in files}


def test_its_backup_restores_and_every_page_and_resource_opens(release):
    folder, facts = release
    restored = folder / "restored"
    subprocess.run([*OSCWEB, "restore", folder / "backup.tar"], env=environment_for(restored), check=True)
    with tarfile.open(folder / "backup.tar") as tar:
        held = {Path(one.name): tar.extractfile(one).read() for one in tar if one.isfile() and "/" in one.name}
    assert stored_files(restored) == held
    with Server(restored, "--no-demo", command="web") as server:
        check_rest(server, facts)
        pages = [f"/{kind}/{row['id']}/" for kind in ("recordings", "uploads", "runs") for row in rows(facts, kind)]
        statuses = crawl(server, ["/", *pages])
    # A page also names the addresses that its scripts post to.
    assert {path: status for path, status in statuses.items() if status not in (200, 204, 405)} == {}
    for part in ("/report/", "/heatmap/", "/charts/", "/files/", "/export/", "/download/", "/samples/", "/grids/1/"):
        assert any(part in path for path in statuses), part


def imported_labels(server, export):
    project = server.api("POST", "projects/", json={"name": export.name}).json()["id"]
    sent = {"files": (export.name, export.read_bytes())}
    (upload,) = server.api("POST", "uploads/", data={"project": project}, files=sent).json()["uploads"]
    wait_until(lambda: server.api("GET", f"uploads/{upload['id']}/").json()["finished"])
    assert len(server.api("GET", f"uploads/{upload['id']}/").json()["sample_sets"]) == 1
    labels = server.api("GET", "labels/", params={"project": project}).json()["results"]
    return {(row["verdict"], row["note"]) for row in labels}


def test_a_backup_that_was_made_without_a_file_is_restored_and_says_so(release, tmp_path):
    with tarfile.open(release[0] / "backup.tar") as whole, tarfile.open(tmp_path / "short.tar", "w") as short:
        for member in whole:
            if not member.name.endswith("/forced.csv"):
                short.addfile(member, whole.extractfile(member))
    command = [*OSCWEB, "restore", tmp_path / "short.tar"]
    done = subprocess.run(command, env=environment_for(tmp_path / "data"), capture_output=True, text=True)
    assert (done.returncode, "is restored" in done.stderr, "forced.csv" in done.stderr) == (2, True, True)


def test_its_data_folder_opens_and_its_models_exports_and_queued_run_still_work(release, tmp_path):
    folder, facts = release
    before = stored_files(folder / "data")
    models = {row["kind"]: row["id"] for row in rows(facts, "models") if not was_bundled(row)}
    with Server(folder / "data", "--no-demo", command="web") as server:
        check_rest(server, facts)
        with Service([*OSCWEB, "worker", "--queue", "quick"], server.environment):
            finished(server, facts["queued_run"])
            settings = {"files": rows(facts, "recordings")[-1]["id"], "detector": models["detector"]}
            finished(server, server.api("POST", "runs/", json={"kind": "diagnose", "settings": settings}).json()["id"])
            for export in ("dataset.parquet", "dataset.npz"):
                assert imported_labels(server, folder / export) == {("forced", "Seen by Zoë"), ("natural", "")}
        for kind in ("detector", "generator", "localizer"):
            (tmp_path / kind).mkdir()
            # This builds the model, and raises unless it works.
            packed = ContentFile(server.api("GET", f"models/{models[kind]}/download/").content, f"{kind}.zip")
            unpack_model(packed, tmp_path / kind)
    # The worker has swept as it started.
    assert before.items() <= stored_files(folder / "data").items()
