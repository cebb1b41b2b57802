import io

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.trial.services import wait_until
from tests.browser.actions import drawn
from tests.engine.detection_data import labelled


@pytest.fixture(scope="module")
def new_run(server):
    """Addresses the form of a job kind, with a dataset of labelled windows chosen."""
    project = server.api("POST", "projects/", json={"name": "Detection"}).json()["id"]
    packed = io.BytesIO()
    np.savez(packed, **labelled(), rate_hz=15)
    server.api("POST", "uploads/", data={"project": project}, files={"files": ("events.npz", packed.getvalue())})
    [dataset] = wait_until(lambda: server.api("GET", "datasets/", params={"project": project}).json()["results"])
    return lambda kind, query="": f"/projects/{project}/runs/new/{kind}/?datasets={dataset['id']}&{query}"


def start(page, url, answer):
    page.goto(url)
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text(answer)).to_be_visible()
    drawn(page)


def test_a_cell_of_a_trainings_confusion_matrix_opens_its_windows(page, new_run, check_page):
    start(page, new_run("train-detector"), "The new detector is right on 100.0% of held-out events")
    cells = page.locator("figure[data-opens] .nsewdrag").first
    cells.click(position={"x": 30, "y": 20}, force=True)
    expect(page.get_by_text("12 of the 12 natural windows called natural")).to_be_visible()
    check_page(page)


@pytest.mark.parametrize(
    ("kind", "query", "answer"),
    [
        ("study-detector", "studies=heads&studies=noise&seeds=2&epochs=1", "HKD-SVM is right on"),
        ("evaluate-detector", "", "The candidate is right on"),
        ("classify-batch", "", "Of 96 items"),
    ],
)
def test_a_result_page_gives_the_answer_and_draws_its_charts(page, new_run, check_page, kind, query, answer):
    start(page, new_run(kind, query), answer)
    check_page(page)
