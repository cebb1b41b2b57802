from playwright.sync_api import expect

from tests.browser.actions import drawn, drop
from tests.browser.cases import KUNDUR


def test_a_dyr_dropped_on_a_grids_page_gives_its_swing_modes(page, server, check_page):
    project = server.api("POST", "projects/", json={"name": "Grids"}).json()["id"]
    page.goto(f"/projects/{project}/grids/")
    drop(page, KUNDUR[0])
    expect(page.get_by_role("heading", name="Add machine data")).to_be_visible()
    drop(page, KUNDUR[1])
    expect(page.get_by_text("4 were read exactly")).to_be_visible()
    expect(page.get_by_role("region", name="Swing modes").get_by_role("row")).to_have_count(4)
    drawn(page)
    check_page(page)
