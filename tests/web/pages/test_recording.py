from playwright.sync_api import expect

from oscweb.library.diagnoses import diagnose
from oscweb.library.models import Recording
from tests.browser.actions import downloaded
from tests.web.working import work


def test_conclusions_outlast_diagnoses_and_a_lost_server_and_reach_the_report(
    page, recording, owner, sign_in, network, tolerated
):
    tolerated += ["401"]
    diagnose(recording, owner, {"start_s": 10})
    page.goto(recording.get_absolute_url())
    conclusions = page.get_by_label("Conclusions")
    conclusions.fill("The governor")

    network.down = True
    expect(page.get_by_text("The server does not answer")).to_be_visible()
    page.context.clear_cookies(name="sessionid")
    network.down = False
    expect(page.get_by_text("You are signed out")).to_be_visible()
    expect(page.get_by_label("Password")).to_have_count(0)
    sign_in(page, owner)
    expect(page.locator("#connection")).to_be_hidden()

    work()
    expect(page.get_by_text("This diagnosis covers only")).to_be_visible()
    expect(conclusions).to_be_focused()
    page.keyboard.type(" hunts.")
    page.get_by_role("button", name="Diagnose all of it").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(conclusions).to_have_value("The governor hunts.")
    page.wait_for_load_state()
    report = downloaded(page, page.get_by_role("link", name="Download report"))
    assert "The governor hunts." in report.path().read_text()

    conclusions.fill("The governor hunts no more.")
    page.get_by_role("button", name="Save conclusions").dblclick()
    expect(page.get_by_text("Your conclusions are saved")).to_have_count(1)
    expect(page.get_by_text("Not saved yet")).to_be_hidden()
    assert Recording.objects.get().conclusions == "The governor hunts no more."
