import pytest
from playwright.sync_api import expect

from tests.browser.actions import drawn


@pytest.fixture(scope="module")
def project(server):
    return server.api("POST", "projects/", json={"name": "Wind farm"}).json()["id"]


def test_simulated_windows_become_a_synthetic_dataset(page, server, project, check_page):
    page.goto(f"/projects/{project}/runs/new/simulate-wind/?preset=undamped&count=40")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("Simulated 40 windows of the undamped case")).to_be_visible()
    drawn(page)
    check_page(page)

    dataset = server.api("GET", "datasets/", params={"project": project}).json()["results"][0]["id"]
    page.goto(f"/projects/{project}/runs/new/synthesize/?datasets={dataset}&count=100&rounds=2")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("Made 100 synthetic windows from 40 simulated natural windows")).to_be_visible()
    expect(page.get_by_role("cell", name="Share that a classifier tells apart")).to_be_visible()
    drawn(page)
    check_page(page)
    origins = [
        found["origin"] for found in server.api("GET", "sample-sets/", params={"project": project}).json()["results"]
    ]
    assert sorted(origins) == ["simulated", "synthetic"]

    page.locator(".made a").first.click()
    page.get_by_role("link", name="Sample a generator").click()
    page.get_by_label("Count").fill("1")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("Made 1 synthetic window of natural oscillations.")).to_be_visible()
    drawn(page)
    check_page(page)
