from django.core.files.base import ContentFile
from django.urls import reverse
from playwright.sync_api import expect

from oscweb.library import labelling
from oscweb.library.grids import add_grid
from oscweb.library.models import Dataset, Label
from oscweb.runs.models import Run
from tests.browser.actions import downloaded
from tests.pmu import BRANCH_LIST, pmu_csv
from tests.web.working import work


def start(page):
    with page.expect_event("load"):
        page.get_by_role("button", name="Start").click()


def test_a_diagnosis_keeps_its_grid_and_its_repeats_are_checked_and_named(page, project, owner, uploaded):
    grid = add_grid(project, owner, [ContentFile(BRANCH_LIST, "chain.csv")])
    recording = uploaded("forced.csv", pmu_csv(), grid=grid)
    page.goto(reverse("run-new", args=[project.pk, "diagnose"]))
    start(page)
    assert Run.objects.get(state="queued").settings["grid"] == grid.pk

    page.goto(f"{reverse('run-new', args=[project.pk, 'diagnose'])}?again={recording.diagnosis_id}")
    page.get_by_label("Low (Hz)", exact=True).fill("0,2")
    page.get_by_text("Sweep", exact=True).click()
    page.get_by_label("Its values").nth(1).fill("1, 2")
    start(page)
    expect(page.get_by_label("Setting to vary").nth(1)).to_have_accessible_description(
        "Choose the setting that takes these values."
    )
    page.get_by_label("Its values").nth(1).clear()
    start(page)
    expect(page.get_by_role("heading", level=1)).to_have_text("forced.csv: low_hz=0.2")


def test_corrected_labels_are_scored_and_a_cell_links_its_recordings(page, project, owner, uploaded):
    dataset = Dataset.objects.create(project=project, name="Ours")
    for kind in ("forced", "natural"):
        dataset.recordings.add(recording := uploaded(f"{kind}.csv", pmu_csv(kind)))
        labelling.add_label(recording, owner, start_s=20, end_s=65, verdict="forced")
    page.goto(project.get_absolute_url())
    page.locator("summary", has_text="Labels").click()
    exported = downloaded(page, page.get_by_role("link", name="Export as CSV")).path().read_bytes()
    corrected = exported.replace(b"natural.csv,20.0,65.0,forced", b"natural.csv,20,65,natural")
    page.get_by_label("Import CSV").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": corrected})
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_text("0 new, 1 changed and 1 unchanged")).to_be_visible()
    assert [label.verdict for label in Label.objects.all()] == ["forced", "natural"]

    page.goto(dataset.get_absolute_url())
    expect(page.get_by_role("link", name="Train a detector")).to_have_count(0)
    page.get_by_text("Other runs").click()
    page.get_by_role("link", name="Compare detectors").click()
    start(page)
    work("training")
    called = Run.objects.get(kind="evaluate-detector").result["event_confusion"]["counts"][0].index(1)
    page.get_by_label("Open a part of Events").select_option(index=1 + called)
    expect(page.get_by_role("link", name="natural.csv, from 20 s")).to_have_attribute(
        "href", recording.get_absolute_url()
    )


def test_no_page_scrolls_sideways_on_a_phone(page, project, recording, owner, editor):
    labelling.add_label(recording, owner, start_s=20, end_s=65, verdict="forced", note="Governor hunting")
    page.set_viewport_size({"width": 360, "height": 740})
    # Figures take their width from the page, and drawing them is most of the cost.
    page.route("**/plotly.min.js", lambda route: None)
    lists = [reverse(name, args=[project.pk]) for name in ("recordings", "datasets", "runs", "models", "members")]
    own = [reverse(name, args=[recording.pk]) for name in ("recording", "labels", "recording-settings")]
    for address in [*lists, *own, reverse("tokens")]:
        page.goto(address, wait_until="domcontentloaded")
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address
