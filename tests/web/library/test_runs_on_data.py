from django.db import connection
from django.urls import reverse

from engine.detection.detector import load_detector
from oscweb.library import labelling
from oscweb.library.diagnoses import diagnose
from oscweb.library.grids import add_grid
from oscweb.library.models import Recording, SampleSet
from oscweb.runs.models import Run, TrainedModel
from tests.pmu import BRANCH_LIST, pmu_csv
from tests.web.library.conftest import file
from tests.web.populated import windows_npz
from tests.web.runs.test_pages import untouched
from tests.web.working import work


def test_a_dataset_offers_only_runs_that_its_contents_can_serve(browser, uploaded):
    dataset = uploaded("windows.npz", windows_npz()).dataset

    def offered():
        context = browser.get(dataset.get_absolute_url()).context
        return [{link.title: link.url for link in context[group]} for group in ("featured_runs", "other_runs")]

    featured, _ = offered()
    assert list(featured) == ["Synthesize windows", "Train a detector"]
    assert not browser.get(featured["Synthesize windows"]).context["form"]["label"].value()
    SampleSet.objects.update(forced=48, natural=0)
    assert list(offered()[0]) == ["Synthesize windows"]
    SampleSet.objects.update(origin="synthetic")
    assert list(map(list, offered())) == [[], ["Classify a batch"]]
    SampleSet.objects.update(origin="simulated", layout="buses")
    assert list(map(list, offered())) == [["Train a localizer"], ["Study a localizer"]]


def test_a_new_run_diagnoses_with_the_recordings_own_grid(browser, api, project, owner, uploaded):
    grid = add_grid(project, owner, [file("chain.csv", BRANCH_LIST)])
    recording = uploaded("forced.csv", pmu_csv(), grid=grid).recordings.get()
    Recording.objects.update(matches={"101": "105"})
    address = reverse("run-new", args=[project.pk, "diagnose"])
    browser.post(address, untouched(browser.get(address).context["form"]) | {"files": recording.pk})
    api(owner).post("/api/v1/runs/", {"project": project.pk, "kind": "diagnose", "settings": {"files": recording.pk}})
    started = Run.objects.filter(state="queued")
    assert [(run.settings["grid"], run.settings["matches"]) for run in started] == [(grid.pk, ["101=105"])] * 2


def test_a_page_opened_just_as_its_diagnosis_ends_shows_the_answer_or_the_progress(browser, recording, owner):
    run, ended = diagnose(recording, owner, {"start_s": 10}), []

    def end_it_once_the_recording_is_read(execute, sql, *arguments):
        if read and not ended:
            ended.append(True)
            work()
        read.extend([sql] * ('FROM "library_recording"' in sql))
        return execute(sql, *arguments)

    read = []
    with connection.execute_wrapper(end_it_once_the_recording_is_read):
        page = browser.get(recording.get_absolute_url()).text
    assert ended and (reverse("run-progress", args=[run.pk]) in page or "This diagnosis covers only" in page)


def test_a_detectors_page_shows_the_version_that_its_results_give(browser, project):
    assert load_detector(None).version in browser.get(TrainedModel.objects.get(kind="detector").get_absolute_url()).text


def test_late_times_keep_their_decimals(browser, recording, owner):
    Recording.objects.update(end_s=2000)
    labelling.add_label(Recording.objects.get(), owner, start_s=1200.5, end_s=1260.25, verdict="forced")
    assert "1200.5 to 1260.25" in browser.get(recording.get_absolute_url()).text


def test_a_grid_that_matches_no_meter_leaves_the_energy_chart(browser, project, owner, uploaded):
    grid = add_grid(project, owner, [file("other.csv", b"from,to\nA,B\nB,C\n")])
    page = browser.get(uploaded("forced.csv", pmu_csv(), grid=grid).recordings.get().get_absolute_url()).text
    assert "/charts/energy_" in page and "/heatmap/" not in page
