import io
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.trial.services import wait_until
from tests.browser.actions import downloaded, drawn


@pytest.fixture(scope="module")
def project(server):
    """Holds one dataset, of steady and decaying swings."""
    project = server.api("POST", "projects/", json={"name": "Experiments"}).json()["id"]
    chance = np.random.default_rng(0)
    y, time_s = np.arange(96) % 2, np.arange(300) / 30
    x = np.exp(-np.outer(0.4 * (1 - y), time_s)) * np.sin(np.outer(chance.uniform(3, 9, len(y)), time_s))
    packed = io.BytesIO()
    np.savez(packed, x=x + chance.normal(0, 0.1, x.shape), y=y, event=np.arange(len(y)) % 24, rate_hz=30)
    server.api("POST", "uploads/", data={"project": project}, files={"files": ("swings.npz", packed.getvalue())})
    wait_until(lambda: server.api("GET", "datasets/", params={"project": project}).json()["count"])
    return project


def open_form(page, project):
    page.goto(f"/projects/{project}/runs/new/train-detector/")
    expect(page.get_by_label("swings")).to_be_checked()
    page.get_by_text("Advanced").click()


def saved(page, button):
    return downloaded(page, page.get_by_role("button", name=button)).path().read_bytes()


def test_a_sweep_is_trained_compared_and_its_model_promoted(page, project, check_page):
    page.goto(f"/projects/{project}/runs/")
    page.get_by_role("link", name="New run").click()
    check_page(page)
    open_form(page, project)
    page.get_by_label("Epochs").fill("0")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("greater than or equal to 1")).to_be_visible()
    page.get_by_label("Epochs").fill("3")
    page.get_by_label("Name", exact=True).fill("<b>West</b>")
    page.get_by_text("Sweep", exact=True).click()
    page.get_by_label("Setting to vary").first.select_option("Seed")
    page.get_by_label("Its values").first.fill("1, 2")
    check_page(page)
    page.get_by_role("button", name="Start").click()

    page.get_by_label("Tick every run").check()
    expect(page.locator("tbody .state-succeeded")).to_have_count(2)
    check_page(page)
    page.get_by_role("button", name="Compare the ticked runs").click()
    expect(page.get_by_text("2 different test sets")).to_be_visible()
    drawn(page)
    expect(page.locator(".legendtext").first).to_contain_text("<b>West</b>")
    assert b"Run,Seed" in saved(page, "Download Comparison as CSV")
    check_page(page)

    page.get_by_role("link", name=re.compile("seed=1")).click()
    page.get_by_text("along the way").click()
    drawn(page)
    assert saved(page, "Download Metrics by step as PNG").startswith(b"\x89PNG")
    assert b"Loss,Step,1,Loss," in saved(page, "Download Metrics by step as CSV")
    # The menu appears when the figure starts to take clicks.
    expect(page.get_by_label("Open a part of Events")).to_be_visible()
    page.locator("figure[data-opens] .nsewdrag").first.click(position={"x": 40, "y": 40})
    expect(page.locator(".chart-opened")).to_contain_text("natural events called natural")
    page.get_by_label("Open a part of Windows").press("End")
    expect(page.locator(".chart-opened")).to_contain_text("forced windows called forced")
    expect(page.locator(".chart-opened .scatterlayer .trace").first).to_be_attached()
    page.get_by_label("Your comment").fill("Good enough.")
    page.get_by_role("button", name="Add the comment").click()
    expect(page.locator(".comment")).to_contain_text("Good enough.")
    drawn(page)
    check_page(page)
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete the comment").click()
    expect(page.locator(".comment")).to_have_count(0)

    page.locator(".made a").click()
    expect(page.get_by_text("for the current default")).to_be_visible()
    check_page(page)
    page.get_by_role("button", name="Make it the default").click()
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_role("row", name=re.compile("seed=1"))).to_contain_text("Default")
    check_page(page)


def test_a_training_shows_its_progress_and_curves_until_it_is_cancelled(page, project, check_page):
    open_form(page, project)
    page.get_by_label("Epochs").fill("1000")
    page.get_by_label("Altered copies").fill("16")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.locator("#live-curves .scatterlayer .trace").first).to_be_attached()
    check_page(page)
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("was cancelled")).to_be_visible()
    # Its setting called `matches` must raise no script error.
    page.goto(f"/projects/{project}/runs/new/diagnose/")
    page.goto("/status/")
    expect(page.get_by_text("Idle")).to_have_count(2)
    check_page(page)


def test_the_api_reference_makes_calls_and_sends_files_as_its_reader(page, check_page):
    page.goto("/api/v1/docs/")
    for name, status in {"projects": "201", "uploads": "202", "runs": "201"}.items():
        heading, call = page.locator(f"#operations-tag-{name}"), page.locator(f"#operations-{name}-{name}_create")
        heading.click()
        if name == "projects":
            check_page(page)
        call.locator(".opblock-summary-control").click()
        call.locator(".try-out__btn").click()
        if name == "projects":
            call.locator("textarea").fill('{"name": "From the reference"}')
        else:
            files = call.locator("tr[data-property-name=files]")
            if name == "runs":
                files.get_by_role("button", name="Add string item").click()
            files.locator("[type=file]").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": b"1,2"})
        call.locator(".execute").click()
        expect(call.locator(".live-responses-table tbody .response-col_status")).to_have_text(status)
        heading.click()
