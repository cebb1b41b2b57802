import pytest
from django.urls import reverse
from playwright.sync_api import expect

from oscweb.accounts.models import Invitation, Membership, Project, Role, Token
from oscweb.library.models import Dataset
from oscweb.runs.models import Run
from oscweb.runs.submission import submit
from oscweb.runs.views import table


@pytest.fixture
def click_twice(page, network):
    """Both clicks come before the first one's answer, as they do on a slow network."""
    twice = "async (button) => { button.click(); await new Promise((done) => setTimeout(done, 50)); button.click(); }"

    def click(name):
        network.held = []
        with page.expect_event("load"):
            page.get_by_role("button", name=name, exact=True).evaluate(twice)
            while not network.held:
                page.wait_for_timeout(10)
            (only,), network.held = network.held, None
            only.continue_()

    return click


def test_a_double_click_or_a_reload_does_a_thing_once(page, project, owner, outsider, sign_in, click_twice):
    page.goto(reverse("run-new", args=[project.pk, "simulate-wind"]))
    click_twice("Start")
    page.goto(reverse("datasets", args=[project.pk]))
    page.get_by_label("Name", exact=True).fill("Ours")
    click_twice("Create dataset")
    page.goto(reverse("tokens"))
    page.get_by_label("Name").fill("nightly")
    click_twice("Make a token")
    page.reload()
    page.goto(reverse("members", args=[project.pk]))
    click_twice("Make an invitation link")
    link = page.locator("#shown-once").input_value()
    page.reload()
    assert [model.objects.count() for model in (Run, Dataset, Token, Invitation)] == [1] * 4

    page.goto(link)
    expect(page.get_by_text("The link still works for someone else")).to_be_visible()
    sign_in(page, outsider)
    page.goto(link)
    click_twice("Join the project")
    assert project.memberships.get(user=outsider).role == Role.EDITOR

    sign_in(page, owner)
    page.goto(reverse("members", args=[project.pk]))
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="Remove").click()
    assert Membership.objects.filter(project=project).count() == 2
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_text("outsider is no longer a member")).to_be_visible()

    page.goto(reverse("project-settings", args=[project.pk]))
    page.get_by_label("Damping threshold").clear()
    page.keyboard.type("2,5\n")
    expect(page.get_by_text("settings are saved")).to_be_visible()
    assert Project.objects.get(pk=project.pk).damping_threshold_percent == 2.5


def test_ticks_are_kept_between_pages_of_runs(page, project, owner, monkeypatch):
    monkeypatch.setattr(table, "PAGE_SIZE", 1)
    runs = [submit(project, owner, "simulate-wind", name=name) for name in ("First", "Second")]
    page.goto(reverse("runs", args=[project.pk]))
    page.get_by_label(f"Tick run {runs[1].pk}").check()
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_text("1 ticked, 1 of them not on this page")).to_be_visible()
    page.get_by_label(f"Tick run {runs[0].pk}").check()
    page.get_by_role("button", name="Compare the ticked runs").click()
    expect(page.get_by_role("rowheader")).to_have_count(2)
