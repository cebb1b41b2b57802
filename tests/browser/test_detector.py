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


@pytest.mark.parametrize(
    ("kind", "query", "answer"),
    [
        ("study-detector", "studies=heads&studies=noise&seeds=2&epochs=1", "HKD-SVM is right on"),
        ("evaluate-detector", "", "The candidate, Bundled detector, is right on"),
        ("study-augmentation", "folds=2&rounds=1", "Doubling the training data"),
        ("classify-batch", "", "Of 96 items"),
    ],
)
def test_a_result_page_gives_the_answer_and_draws_its_charts(page, new_run, check_page, kind, query, answer):
    page.goto(new_run(kind, query))
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text(answer)).to_be_visible()
    drawn(page)
    check_page(page)
