"""The button that trains a localizer for a recording's grid and meters."""

import pytest
from django.urls import reverse

from engine.context import Context
from engine.jobs import find_job
from engine.localization.lcgs.settings import LocalizerSettings
from oscweb.library.grids import add_grid
from oscweb.library.localizers import suitable_localizer
from oscweb.runs.models import Run, TrainedModel
from tests.pmu import pmu_csv
from tests.web.library.conftest import file
from tests.web.library.test_grids import CASES
from tests.web.working import work

BUTTON = "Train a localizer for this grid and these meters"


@pytest.fixture
def recordings(project, owner, uploaded, tmp_path, monkeypatch):
    """Uploads the next recording of an uploaded grid."""
    monkeypatch.setattr(LocalizerSettings, "preset_values", classmethod(small_presets))
    add_grid(project, owner, [file(name, (CASES / name).read_bytes()) for name in ("kundur.raw", "kundur_full.dyr")])
    work()
    job, asked = find_job("simulate"), {"grid": ["kundur"], "events": 3, "recordings": 3, "kinds": ["governor"]}
    job.execute(job.settings.parse(asked | {"duration_s": 40}), Context(tmp_path / "days"))
    paths = iter(sorted((tmp_path / "days/recordings").iterdir()))
    return lambda: uploaded((path := next(paths)).name, path.read_bytes()).recordings.get()


def small_presets(_, given, usual=LocalizerSettings.preset_values):
    return usual(given) | {"samples": 300}


def methods(recording):
    recording.refresh_from_db()
    return [method["name"] for method in recording.found_events[0]["localization"]["methods"]]


def test_one_press_trains_a_localizer_that_this_and_later_diagnoses_use(browser, recordings):
    first, earlier = recordings(), recordings()
    assert BUTTON in browser.get(first.get_absolute_url()).text and "lcgs_net" not in methods(first)

    for _ in range(2):
        page = browser.post(reverse("recording-localizer", args=[first.pk]), follow=True).text
    assert Run.objects.filter(kind="train-localizer").count() == 1 and BUTTON not in page and "Cancel" in page
    assert "Cancel" in browser.get(earlier.get_absolute_url()).text
    work("training")
    work()
    assert "lcgs_net" in methods(first) and "lcgs_net" in methods(recordings())
    assert "localizer/" not in browser.get(first.get_absolute_url()).text

    assert "Diagnose again with “Localizer for kundur v1”" in browser.get(earlier.get_absolute_url()).text
    browser.post(reverse("recording-localizer", args=[earlier.pk]))
    work()
    assert "lcgs_net" in methods(earlier) and Run.objects.filter(kind="train-localizer").count() == 1

    model = TrainedModel.objects.get(name="Localizer for kundur")
    assert "The bus that fits best" in browser.get(model.run.get_absolute_url()).text
    assert suitable_localizer(first.grid) == model


def test_rest_needs_only_the_recording(api, project, owner, recordings):
    recording = recordings()
    asked = {"project": project.pk, "kind": "train-localizer", "settings": {"meters": recording.pk}}
    used = api(owner).post("/api/v1/runs/", asked).json()["settings"]
    assert (used["grid"], used["preset"]) == (recording.grid_id, "electromechanical")


def test_a_recording_without_a_grid_is_offered_none(browser, uploaded):
    recording = uploaded("forced.csv", pmu_csv()).recordings.get()
    page = browser.post(reverse("recording-localizer", args=[recording.pk]), follow=True).text
    assert BUTTON not in page and "has no uploaded grid" in page and not Run.objects.filter(kind="train-localizer")
