import io
import json

import numpy as np
import pytest
from django.urls import reverse
from django.utils.html import escape

from engine.cli import main
from oscweb.library.models import Dataset, Event, Grid, Recording, SampleSet, Upload
from oscweb.runs.models import Run
from tests.pmu import BRANCH_LIST, ONSET_S, SWING_MW, pmu_csv, table_csv, zipped
from tests.web.library.conftest import file
from tests.web.working import work

WAVE = np.sin(np.arange(600) / 5).round(4)
NO_TIMES = table_csv("P (MW),Q (Mvar)", WAVE, -WAVE)


def drop(browser, project, *files, **fields):
    return browser.post(reverse("upload-files", args=[project.pk]), {"files": list(files), **fields}, follow=True)


def test_page_rest_and_command_give_one_answer(browser, project, owner, api, tmp_path, capsys):
    content = pmu_csv(frequency_hz=0.8)
    waiting = drop(browser, project, file("event.csv", content))
    assert 'role="progressbar"' in waiting.text
    work()

    page = browser.get(waiting.request["PATH_INFO"], follow=True)
    recording = Recording.objects.get()
    over_rest = api(owner).get(f"/api/v1/recordings/{recording.pk}/diagnosis/").json()
    (tmp_path / "event.csv").write_bytes(content)
    main(["diagnose", str(tmp_path / "event.csv"), "--json"])
    assert json.loads(capsys.readouterr().out)["events"] == over_rest["events"]

    event = over_rest["events"][0]
    assert escape(event["summary"]) in page.text
    assert event["frequency_hz"] == pytest.approx(0.8, abs=0.005)
    assert event["start_s"] == pytest.approx(ONSET_S, abs=5)
    assert 2 * event["amplitude"] == pytest.approx(SWING_MW, rel=0.1)
    assert recording.upload.paths[0].read_bytes() == content


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("empty.csv", b"", "empty"),
        ("letter.csv", b"Dear Sir,we regret\nto say,that\nthere is,nothing\n", "num"),
        ("cut.zip", zipped({"event.csv": NO_TIMES})[:-40], "cut short"),
    ],
    ids=["empty", "non-numeric", "truncated"],
)
def test_a_bad_file_is_named_and_kept_and_nothing_is_made(browser, project, name, content, cause):
    drop(browser, project, file(name, content))
    work()
    upload = Upload.objects.get()
    (problem,) = upload.problems
    assert problem.startswith(name) and cause in problem
    for url in (upload.get_absolute_url(), project.get_absolute_url()):
        assert cause in browser.get(url).text
    assert b"".join(browser.get(reverse("upload-file", args=[upload.pk, 0])).streaming_content) == content
    assert not (Recording.objects.exists() or Event.objects.exists() or SampleSet.objects.exists())


def test_an_ambiguous_file_asks_and_one_answer_serves_its_like(browser, project):
    drop(browser, project, file("a.csv", NO_TIMES), file("b.csv", NO_TIMES + b"\n1,1"))
    work()
    asking = Upload.objects.get(name="a.csv")
    page = browser.get(asking.get_absolute_url()).text
    assert "P (MW)" in page and 'name="rate_hz"' in page and not Recording.objects.exists()

    assert "greater than" in browser.post(asking.get_absolute_url(), {"rate_hz": "-1"}).text
    browser.post(asking.get_absolute_url(), {"rate_hz": "50", "alike": "on"})
    work()
    assert list(Recording.objects.values_list("rate_hz", flat=True)) == [50, 50]


def test_a_question_is_answered_over_rest(api, owner):
    client = api(owner)
    sent = client.post("/api/v1/uploads/", {"files": [file("a.csv", NO_TIMES)]}, format="multipart")
    url = f"/api/v1/uploads/{sent.json()['uploads'][0]['id']}/"
    assert not client.get(url).json()["finished"]
    work()
    assert client.get(url).json()["question"]["option"] == "rate_hz"
    assert client.post(f"{url}read/", {"options": {"rate": 50}}).status_code == 400
    assert client.post(f"{url}read/", {"options": {"rate_hz": 50}}).status_code == 202
    work()
    done = client.get(url).json()
    assert (done["status"], done["finished"], len(done["recordings"])) == ("read", True, 1)


def test_a_repeat_is_recognized_under_another_name_and_takes_the_new_choices(browser, project, recording):
    dataset = Dataset.objects.create(project=project, name="Spring")
    page = drop(browser, project, file("copy.csv", pmu_csv()), dataset=dataset.pk)
    assert "Uploaded before" in page.text and page.redirect_chain[-1][0] == recording.get_absolute_url()
    assert (Upload.objects.count(), Run.objects.count(), list(dataset.recordings.all())) == (1, 2, [recording])


def test_the_same_data_in_a_zip_makes_no_second_recording(browser, project, recording, api, owner, stored_files):
    dataset = Dataset.objects.create(project=project, name="Spring")
    nearly = pmu_csv().replace(b"101 VM", b"101 V")
    drop(browser, project, file("same.zip", zipped({"a/same.csv": pmu_csv()})), dataset=dataset.pk)
    drop(browser, project, file("renamed.csv", nearly))
    work()
    again = Upload.objects.get(name="same.zip")
    assert sorted(Recording.objects.values_list("name", flat=True)) == ["forced.csv", "renamed.csv"]
    assert list(dataset.recordings.all()) == [recording]
    assert api(owner).get(f"/api/v1/uploads/{again.pk}/").json()["recordings"] == [recording.pk]
    assert "holds the same measurements" in browser.get(again.get_absolute_url(), follow=True).text

    browser.post(reverse("recordings-act", args=[project.pk]), {"action": "delete", "all": "on", "confirmed": ""})
    assert (stored_files(), Upload.objects.count()) == ([], 0)


def test_a_folders_files_are_told_apart_by_where_they_lay_and_its_paperwork_is_left(browser, project):
    names = {"all/May": "event.csv", "all/June": "event.csv", "all/July": "other.csv", "all": "README.txt"}
    files = [file(name, pmu_csv("none", seed=seed, duration_s=5)) for seed, name in enumerate(names.values())]
    drop(browser, project, *files, folders=list(names))
    assert sorted(map(str, Upload.objects.all())) == ["all/June/event.csv", "all/May/event.csv", "other.csv"]
    assert "holds no recording" in drop(browser, project, file("plot.png", b"1"), folders=["all"]).text


def test_a_grid_in_a_zip_is_found(browser, project):
    def packed(number, **others):
        return zipped({f"{number}/net.RAW": b"%d" % number, "net.dyr": b"1", "__MACOSX/._net.dyr": b"", **others})

    drop(browser, project, file("event.csv", NO_TIMES), file("grid.zip", packed(1, README=b"")))
    drop(browser, project, file("both.zip", packed(2, event=NO_TIMES)))
    browser.post(reverse("grid-add", args=[project.pk]), {"files": file("grid.zip", packed(3))})
    grids = list(Grid.objects.order_by("pk"))
    assert [[path.read_bytes() for path in grid.sources] for grid in grids] == [[b"%d" % n, b"1"] for n in (1, 2, 3)]
    assert {upload.name: upload.grid for upload in Upload.objects.all()} == {
        "event.csv": grids[0],
        "both.zip": grids[1],
    }


def test_what_could_not_be_read_is_deleted_at_once_and_a_question_is_kept(browser, project):
    drop(browser, project, file("a.csv", b""), file("b.csv", b"words"), file("asks.csv", NO_TIMES))
    assert "3 uploads left to read" in browser.get(project.get_absolute_url()).text
    work()
    assert "Delete the 2 that were not read" in browser.get(project.get_absolute_url()).text
    url = reverse("uploads-clear", args=[project.pk])
    assert "Delete 2 uploads?" in browser.post(url).text
    browser.post(url, {"confirmed": "", "chosen": list(Upload.objects.values_list("pk", flat=True))})
    assert Upload.objects.get().name == "asks.csv"


def test_another_project_does_not_learn_of_an_earlier_upload(api, outsider, recording):
    sent = api(outsider).post("/api/v1/uploads/", {"files": [file("forced.csv", pmu_csv())]}, format="multipart")
    (upload,) = sent.json()["uploads"]
    assert not upload["repeated"] and upload["project"] != recording.project_id


def test_an_archive_gives_what_can_be_read_and_names_the_rest(uploaded, browser, files_dir):
    members = {"../../one.csv": pmu_csv("none"), "two.csv": pmu_csv("none", seed=1), "bad.csv": NO_TIMES, "0.csv": b""}
    upload = uploaded("many.zip", zipped(members))
    assert sorted(upload.recordings.values_list("name", flat=True)) == ["one.csv", "two.csv"]
    assert "bad.csv" in browser.get(upload.get_absolute_url()).text
    assert not list(files_dir.parent.rglob("one.csv"))

    browser.post(upload.get_absolute_url(), {"member": "bad.csv", "rate_hz": "50"})
    work()
    assert dict(upload.recordings.values_list("name", "rate_hz")) == {"one.csv": 30, "two.csv": 30, "bad.csv": 50}
    upload.refresh_from_db()
    assert (upload.problems, upload.settled) == (["0.csv: the file is empty"], False)


def test_an_answer_for_one_member_does_not_misread_another(uploaded, recording, browser):
    upload = uploaded("mixed.zip", zipped({"copy.csv": pmu_csv(), "untimed.csv": NO_TIMES}))
    browser.post(upload.get_absolute_url(), {"rate_hz": "50"})
    work()
    assert dict(Recording.objects.values_list("name", "rate_hz")) == {"forced.csv": 30, "untimed.csv": 50}
    assert Upload.objects.get(pk=upload.pk).settled


def test_an_array_of_windows_becomes_a_dataset_and_is_not_diagnosed(uploaded, browser):
    packed = io.BytesIO()
    np.savez(packed, x=np.random.default_rng(0).normal(size=(6, 90)), y=[1, 1, 0, 0, 0, 0], event=[1, 1, 2, 2, 3, 3])
    upload = uploaded("windows.npz", packed.getvalue(), options={"rate_hz": 30})
    samples = upload.dataset.sample_sets.get()
    assert (samples.forced, samples.natural, samples.events, samples.duration_s) == (2, 4, 3, 3)
    assert not Run.objects.filter(kind="diagnose").exists()
    assert "6 recorded samples" in browser.get(samples.get_absolute_url()).text
    assert len(browser.get(reverse("sample-set-chart", args=[samples.pk])).json()["data"]) == 5


def test_a_grid_that_cannot_be_read_does_not_cost_the_diagnosis(browser, project):
    drop(browser, project, file("event.csv", pmu_csv()), file("machines.dyr", b"nonsense"))
    work()
    page = browser.get(Recording.objects.get().get_absolute_url()).text
    assert Grid.objects.get().run.error and "The grid could not be read" in page and "at 0.8 Hz" in page


@pytest.mark.parametrize(
    "files, message",
    [([], "at least one file"), (["a.csv", "a.csv"], "Two files are called a.csv"), (["я" * 200], "longer than")],
)
def test_a_refused_drop_leaves_nothing(browser, project, stored_files, files, message):
    assert message in drop(browser, project, *(file(name, BRANCH_LIST) for name in files)).text
    assert not Upload.objects.exists() and not stored_files()


def test_too_many_files_are_refused(browser, project, settings):
    settings.DATA_UPLOAD_MAX_NUMBER_FILES = 2
    assert "up to 2 files" in browser.get(project.get_absolute_url()).text
    files = [file(f"{n}.csv", b"1") for n in range(3)]
    as_script = {"Accept": "application/json"}
    refusal = browser.post(reverse("upload-files", args=[project.pk]), {"files": files}, headers=as_script)
    assert refusal.status_code == 400 and "At most 2 files" in refusal.json()["error"]["message"]
