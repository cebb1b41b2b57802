import re

from playwright.sync_api import expect

from tests.browser.actions import downloaded
from tests.engine.test_format_exports import AMPS, HZ, VOLTS, polar, table


def test_a_channel_map_survives_a_mistake_and_a_page_turn_and_gives_the_power(page, server, check_page, tmp_path):
    project = server.api("POST", "projects/", json={"name": "Channel map"}).json()["id"]
    names = ["Oak V", "Oak V angle", "Elm I", *(f"aux {number}" for number in range(97)), "Elm I angle"]
    (path,) = table(tmp_path, names, [*polar(VOLTS / 1000), abs(AMPS), *[HZ] * 97, polar(AMPS)[1]])
    page.goto(f"/projects/{project}/recordings/")
    page.set_input_files("#files", path)
    expect(page.locator(".answer-text")).to_be_visible()
    page.get_by_role("link", name="Settings", exact=True).last.click()
    expect(page.locator("#terminals")).to_contain_text("Needs a voltage magnitude at its bus")

    page.get_by_label("Unit of Oak V", exact=True).fill("kilo")
    page.get_by_label("Bus of Elm I", exact=True).fill("Oak")
    page.get_by_label("Direction of Elm I", exact=True).select_option("entering")
    page.get_by_role("button", name="Next").click()
    page.get_by_label("Bus of Elm I angle").fill("Oak")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("'kilo' is no unit of voltage; use V, kV, pu")
    expect(page.get_by_label("Bus of Elm I angle")).to_have_value("Oak")
    check_page(page)
    page.get_by_role("button", name="Previous").click()
    page.get_by_label("Unit of Oak V", exact=True).fill("KV")
    page.get_by_role("button", name="Save", exact=True).click()

    expect(page.locator(".answer-text")).to_contain_text(re.compile("(kV|MW|Mvar) peak"))
    page.get_by_role("link", name="Settings", exact=True).last.click()
    expect(page.locator("#terminals")).not_to_contain_text("Needs")
    exported = downloaded(page, page.get_by_role("link", name="Download the map")).path().read_text("utf-8-sig")
    assert "Elm I angle,current_angle,,Oak,none,,,entering" in exported
