import csv
import io
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from oscweb.runs.models import Metric, Run, Sweep
from tests.web.working import drain

RUNS = "/api/v1/runs/"


@pytest.fixture
def rest(api, editor):
    return api(editor)


def trial(project, **more):
    return {"project": project.pk, "kind": "trial", **more}


def test_a_run_is_started_followed_and_read(rest, project):
    started = rest.post(RUNS, trial(project, settings={"preset": "long", "steps": 4}, name="first"))
    assert (started.status_code, started.json()["state"]) == (201, "queued")
    drain("training")
    url = f"{RUNS}{started.json()['id']}/"
    run = rest.get(url).json()
    assert (run["state"], run["created_by"]) == ("succeeded", "editor")
    assert (run["settings"]["steps"], run["settings"]["keep_model"]) == (4, True)
    assert run["metrics"]["accuracy"] == run["result"]["metrics"]["accuracy"]
    assert rest.get(f"/api/v1/models/{run['trained_model']}/").json()["name"] == "first"
    assert rest.get(url + "curves/").json()["train_loss"]["steps"] == [1, 2, 3, 4]
    assert b"Finished" in rest.get(url + "log/", HTTP_ACCEPT="text/plain").content
    assert rest.get(url + "files/predictions.csv").getvalue() == b"item,score\n'=SUM(A1),-0.5\n"
    assert rest.get(url + "files/../log.txt").status_code == 404


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"settings": {"stpes": 3}}, "stpes"),
        ({"settings": {"steps": 0}}, "steps"),
        ({"settings": {"step_s": "nan"}}, "step_s"),
        ({"settings": {"preset": "a\0"}}, "NUL"),
        ({"settings": {"detector": "/etc"}}, "detector"),
        ({"settings": {"detector": 10**30}}, "detector"),
        ({"settings": {"files": ["/etc/hostname"]}}, "uploaded file"),
        ({"settings": {"steps": 10**400}}, "steps"),
        ({"settings": []}, "settings"),
        ({"kind": "inspect"}, "kind"),
        ({"kind": "ingest"}, "kind"),
        ({"sede": 1}, "sede"),
        ({"device": "cuda"}, "GPU"),
    ],
)
def test_a_bad_request_names_its_cause_and_leaves_nothing(rest, project, files_dir, body, named):
    refused = rest.post(RUNS, trial(project) | body)
    assert refused.status_code == 400
    assert named in refused.json()["error"]["message"]
    assert not Run.objects.exists()
    assert not list(files_dir.glob("runs/*"))


def test_another_projects_model_cannot_be_an_input(finished, api, outsider):
    model = finished(keep_model=True).made_models.get()
    refused = api(outsider).post(RUNS, {"kind": "trial", "settings": {"detector": model.pk}})
    assert refused.status_code == 400
    assert model.name not in refused.json()["error"]["message"]


def test_uploads_reach_the_job_in_order_and_again_repeats_them(rest, project):
    files = [SimpleUploadedFile(name, text) for name, text in [("b.csv", b"1"), ("a.csv", b"2"), ("b.csv", b"3")]]
    first = rest.post(RUNS, trial(project, files=files, settings='{"steps": 1}', seed=5), format="multipart").json()
    second = rest.post(f"{RUNS}{first['id']}/again/").json()
    drain("training")
    results = [rest.get(f"{RUNS}{run['id']}/").json()["result"] for run in (first, second)]
    assert results[0]["read"] == ["1", "2", "3"]
    assert results[0] == results[1]


def test_an_idempotency_key_makes_a_retry_safe(rest, project):
    def send(content):
        body = trial(project, files=[SimpleUploadedFile("a.csv", content)])
        return rest.post(RUNS, body, format="multipart", HTTP_IDEMPOTENCY_KEY="night-42")

    assert send(b"1").json()["id"] == send(b"1").json()["id"]
    assert send(b"2").status_code == 409
    assert Run.objects.count() == 1


def test_a_sweep_queues_every_combination_or_none(rest, project, files_dir):
    assert rest.post("/api/v1/sweeps/", trial(project, grid={"steps": [1, 0]})).status_code == 400
    assert rest.post("/api/v1/sweeps/", trial(project, grid={"steps": [1] * 20, "seed": [1] * 20})).status_code == 400
    assert not (Run.objects.exists() or Sweep.objects.exists() or list(files_dir.glob("runs/*")))
    sweep = rest.post("/api/v1/sweeps/", trial(project, grid={"steps": [1, 2], "seed": [3, 4]})).json()
    runs = rest.get(RUNS, {"sweep": sweep["id"]}).json()["results"]
    assert {(run["settings"]["steps"], run["seed"]) for run in runs} == {(1, 3), (1, 4), (2, 3), (2, 4)}
    rest.post(f"/api/v1/sweeps/{sweep['id']}/cancel/")
    assert rest.get(RUNS, {"state": "cancelled"}).json()["count"] == 4


def test_a_ratio_is_best_near_one(rest, finished):
    runs = [finished(seed=seed) for seed in range(3)]
    metric = Metric.objects.create(project=runs[0].project, name="off_mode_ratio")
    for run, value in zip(runs, (4.5, 1.1, 0.5), strict=True):
        run.scores.create(metric=metric, value=value)
    listed = rest.get(RUNS, {"best": metric.name}).json()["results"]
    assert [run["metrics"][metric.name] for run in listed] == [1.1, 0.5, 4.5]


def test_runs_sort_by_best_value_filter_export_and_compare(rest, finished):
    runs = [finished(seed=seed, steps=steps, name="=1+1") for seed, steps in [(1, 1), (2, 4), (2, 2)]]
    ids = [run.pk for run in runs]

    def listed(**query):
        return [run["id"] for run in rest.get(RUNS, query).json()["results"]]

    assert listed(best="train_loss") == [ids[1], ids[2], ids[0]] == listed(best="-train_loss")[::-1]
    accuracies = [run["metrics"]["accuracy"] for run in rest.get(RUNS, {"best": "accuracy"}).json()["results"]]
    assert accuracies == sorted(accuracies, reverse=True)
    assert rest.patch(f"{RUNS}{ids[0]}/", {"tags": ["base", "base"]}).json()["tags"] == ["base"]
    assert listed(tag="base") == ids[:1]

    rows = list(csv.DictReader(io.StringIO(rest.get(RUNS + "export/", {"tag": "base"}).content.decode())))
    assert [(row["name"], row["settings.steps"], row["metrics.train_loss"]) for row in rows] == [("'=1+1", "1", "1.0")]

    comparison = rest.get(RUNS + "compare/", {"ids": ",".join(map(str, ids))}).json()
    assert comparison["differing_settings"] == ["steps", "seed"]
    assert comparison["test_sets"] == [ids[:1], ids[1:]]


def test_only_its_author_or_an_owner_deletes_a_comment(api, queued, owner, editor, viewer):
    body = {"run": queued().pk, "text": "Looks right."}
    assert api(viewer).post("/api/v1/comments/", body).status_code == 400
    url = f"/api/v1/comments/{api(owner).post('/api/v1/comments/', body).json()['id']}/"
    assert api(viewer).get(url).json()["created_by"] == "owner"
    assert api(editor).delete(url).status_code == 403
    assert api(owner).delete(url).status_code == 204


def test_a_run_is_deleted_only_after_what_it_made(rest, finished, django_capture_on_commit_callbacks):
    run = finished(keep_model=True)
    assert "Detector v1" in rest.delete(f"{RUNS}{run.pk}/").json()["error"]["message"]
    rest.delete(f"/api/v1/models/{run.made_models.get().pk}/")
    with django_capture_on_commit_callbacks(execute=True):
        assert rest.delete(f"{RUNS}{run.pk}/").status_code == 204
    assert not run.home.exists()


def test_no_job_takes_a_path_over_rest(rest):
    jobs = rest.get("/api/v1/jobs/").json()
    assert {"simulate", "train-detector"} <= {job["kind"] for job in jobs}
    assert '"format": "path"' not in json.dumps(jobs)


def test_the_status_counts_runs_and_names_none(api, outsider, queued):
    queued(name="secret")
    answer = api(outsider).get("/api/v1/status/")
    assert answer.json()["queues"][1] == {"name": "training", "workers": 0, "queued": 1, "running": 0}
    assert b"secret" not in answer.content
