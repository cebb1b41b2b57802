import io

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from engine.datasets import Manifest
from engine.detection.detector import load_detector
from engine.samples import SampleSet
from oscweb.runs.api import classify
from oscweb.runs.models import Run, TrainedModel
from tests.web.working import drain

URL = "/api/v1/classify/"
TIME_S = np.arange(1200) / 30
WINDOWS = np.round(
    np.exp(-np.outer([0, 0.15, 0.3], TIME_S)) * np.sin(5 * TIME_S)
    + np.random.default_rng(0).normal(0, 0.01, (3, 1200)),
    5,
)


@pytest.fixture
def rest(api, viewer):
    return api(viewer, read_only=True)


def npy(array):
    packed = io.BytesIO()
    np.save(packed, array)
    return packed.getvalue()


def lines(separator=",", point="."):
    return "\r\n".join(separator.join(str(value).replace(".", point) for value in row) for row in WINDOWS)


def test_every_form_of_request_answers_as_the_engine_does(rest, project):
    expected = load_detector().report(WINDOWS, 30)
    bodies = [
        (npy(WINDOWS), "application/x-npy"),
        (npy(np.asfortranarray(WINDOWS)), "application/octet-stream"),
        (lines().encode("utf-8-sig"), "text/csv"),
        (lines(";", ",").encode("utf-16"), "text/csv"),
        (lines("\t").encode(), "text/csv"),
    ]
    answers = [rest.post(f"{URL}?rate_hz=30", body, content_type=kind) for body, kind in bodies]
    answers.append(rest.post(URL, {"rate_hz": 30, "windows": WINDOWS.tolist(), "project": project.pk}))
    answers.append(rest.post(URL, {"rate_hz": 30, "windows": SimpleUploadedFile("w.npy", npy(WINDOWS))}, "multipart"))
    for answer in answers:
        assert answer.json() == expected | {"p_forced": pytest.approx(expected["p_forced"], abs=1e-4)}


def test_a_bad_window_spoils_only_itself(rest):
    good = WINDOWS[0].tolist()
    answer = rest.post(URL, {"rate_hz": 30, "windows": [[1, 2], good, ["x"], [None] * 1200, good[:900], 7]}).json()
    assert [problem["row"] for problem in answer["problems"]] == [0, 2, 3, 5]
    assert answer["p_forced"][1] == pytest.approx(load_detector().classify(WINDOWS[:1], 30)[0], abs=1e-4)
    assert answer["verdict"][3] == "inconclusive"


def test_a_csv_row_of_missing_samples_keeps_its_place(rest):
    first, second, _ = lines().split()
    body = "\n".join([first, "," * 1199, second, "," * 1199])
    answer = rest.post(f"{URL}?rate_hz=30", body, content_type="text/csv").json()
    assert (len(answer["verdict"]), [problem["row"] for problem in answer["problems"]]) == (3, [1])


@pytest.mark.parametrize(
    ("body", "kind", "named"),
    [
        ('{"windows": [[1]]}', "application/json", "rate_hz"),
        ('{"rate_hz": NaN, "windows": [[1]]}', "application/json", "rate_hz"),
        ('{"rate_hz": 30, "windows": []}', "application/json", "windows"),
        ('{"rate_hz": 30, "windows": [[1, 2, 3]]}', "application/json", "needs at least"),
        ('{"rate_hz": 30, "windows": [[1]], "modle": 1}', "application/json", "modle"),
        ("[1, 2]", "application/json", "object"),
        (npy(WINDOWS)[:-9], "application/x-npy", "complete .npy"),
        (npy(np.array([{}], dtype=object)), "application/x-npy", "of numbers"),
        (npy(np.float32(1)), "application/x-npy", "shape"),
        (",".join(map(str, range(1200))) + "\n" + lines(), "text/csv", "header"),
        ("\n".join(f"{row},{line}" for row, line in enumerate(lines().split())), "text/csv", "index column"),
    ],
    ids=range(11),
)
def test_a_bad_request_names_its_cause(rest, body, kind, named):
    refused = rest.post(URL if "json" in kind else f"{URL}?rate_hz=30", body, content_type=kind)
    assert refused.status_code == 400
    assert named in refused.json()["error"]["message"]


def test_too_much_is_refused_before_it_is_read(rest, monkeypatch):
    monkeypatch.setattr(classify, "MAX_BODY_BYTES", 100)
    assert rest.post(f"{URL}?rate_hz=30", npy(WINDOWS), content_type="application/x-npy").status_code == 413


def test_another_projects_detector_is_out_of_reach(api, outsider, project):
    model = TrainedModel.objects.get(project=project, kind="detector")
    for choice in ({"model": model.pk}, {"project": project.pk}):
        assert api(outsider).post(URL, {"rate_hz": 30, "windows": WINDOWS.tolist(), **choice}).status_code == 404


def test_a_batch_of_files_runs_in_order_with_an_error_for_the_bad_one(api, owner, tmp_path):
    # An upload is never read as a manifest, which could name another project's files.
    SampleSet(WINDOWS, np.zeros(3), np.arange(3), 30, "recorded").save(tmp_path)
    manifest = Manifest(sample_sets=[{"name": "theirs", "folder": str(tmp_path), "sha256": ""}]).model_dump_json()
    files = [SimpleUploadedFile("bad.json", manifest.encode()), SimpleUploadedFile("good.npy", npy(WINDOWS))]
    body = {"kind": "classify-batch", "files": files, "settings": '{"rate_hz": 30}'}
    run = api(owner).post("/api/v1/runs/", body, format="multipart").json()
    drain("quick")
    assert Run.objects.get().error == ""
    rows = api(owner).get(f"/api/v1/runs/{run['id']}/files/results.csv").getvalue().decode().splitlines()[1:]
    assert [row.split(",")[0] for row in rows] == ["bad.json"] + ["good.npy"] * 3
    assert all(load_detector().version in row for row in rows)
