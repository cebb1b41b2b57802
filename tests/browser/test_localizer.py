import pytest
from playwright.sync_api import expect

from engine.formats.csv_export import write_csv
from tests.browser.actions import drawn, drop
from tests.browser.cases import KUNDUR, governor_event

QUICK = {"preset": "wideband-quick", "samples": 200, "epochs": 2}


@pytest.fixture(scope="module")
def project(server):
    return server.api("POST", "projects/", json={"name": "Wideband"}).json()["id"]


def test_simulated_samples_train_a_localizer_from_the_browser(page, project, check_page):
    page.goto(f"/projects/{project}/runs/new/simulate-wideband/")
    page.get_by_label("Samples").fill("400")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("400 simulated samples on IEEE 14-bus")).to_be_visible()
    drawn(page)
    page.get_by_label("Open a part of Voltage swings").select_option(index=3)
    expect(page.get_by_text("Voltage at bus 3, sample 1")).to_be_visible()
    check_page(page)

    page.goto(f"/projects/{project}/runs/new/train-localizer/")
    page.get_by_role("checkbox", name="wideband").check()
    page.get_by_label("Epochs").fill("8")
    check_page(page)
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("names the right one of 5 buses of IEEE 14-bus")).to_contain_text(
        "of 40 held-out simulated"
    )
    drawn(page)
    expect(page.get_by_text("Local-contrast branch", exact=True)).to_be_visible()
    check_page(page)


def test_a_study_submitted_through_rest_shows_its_experiments(page, server, project, check_page):
    settings = QUICK | {"experiments": ["disturbances", "candidates"]}
    run = server.api("POST", "runs/", json={"project": project, "kind": "study-localizer", "settings": settings}).json()
    page.goto(f"/runs/{run['id']}/")
    expect(page.get_by_role("cell", name="Laplace noise, 30 dB")).to_be_visible()
    drawn(page)
    check_page(page)


def test_a_recording_that_matches_an_uploaded_grid_offers_to_train_a_localizer(
    page, server, project, check_page, tmp_path
):
    write_csv(governor_event().recording, tmp_path / "event.csv")
    page.goto(f"/projects/{project}/recordings/")
    drop(page, tmp_path / "event.csv")
    expect(page.get_by_text("Add a grid")).to_be_visible()
    drop(page, *KUNDUR)
    page.get_by_role("button", name="Train a localizer for this grid and these meters").click()
    expect(page.get_by_role("link", name="Train a localizer")).to_be_visible()

    # The button's training takes a minute, so a small one stands in for it.
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("“Train a localizer” was cancelled")).to_be_visible()
    settings = {"meters": int(page.url.split("/")[-2]), "samples": 600}
    run = server.api("POST", "runs/", json={"project": project, "kind": "train-localizer", "settings": settings}).json()
    page.reload()
    expect(page.get_by_role("columnheader", name="LCGS-Net")).to_be_visible()
    page.goto(f"/runs/{run['id']}/")
    expect(page.get_by_role("columnheader", name="None of these")).to_be_visible()
    check_page(page)
