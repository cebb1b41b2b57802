import pytest
from django.urls import reverse
from playwright.sync_api import expect

from oscweb.library import labelling
from oscweb.library.models import Label
from tests.browser.actions import drag, drawn
from tests.pmu import pmu_csv


@pytest.fixture
def following(uploaded, recording):
    return uploaded("natural.csv", pmu_csv("natural"))


def stored(*fields):
    return list(Label.objects.filter(deleted=False).order_by("pk").values_list(*fields))


def says(page, text):
    expect(page.locator("#label-form")).to_contain_text(text)


def type_ahead(page, keys):
    """All before any answer can come, which real key presses do not guarantee."""
    press = "key => document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
    page.evaluate(f"keys => [...keys].forEach({press})", keys)


def test_what_is_typed_or_dragged_is_saved_and_chosen_and_undone(page, recording, following):
    recording.events.update(verdict="forced")
    page.goto(reverse("labels", args=[recording.pk]))
    page.keyboard.type("e101")
    page.get_by_label("Frequency (Hz)").fill("65")
    page.keyboard.press("Escape")
    page.keyboard.press("a")
    says(page, "the highest is 15 Hz")
    page.get_by_label("Frequency (Hz)").clear()
    page.keyboard.type("0,79")
    drag(page, "#waveforms", 0.5, 0.9)
    page.keyboard.press("a")
    says(page, "Suggestion accepted")
    assert stored("source_bus", "frequency_hz", "origin") == [("101", 0.79, "suggestion")]
    assert stored("start_s", "end_s")[0] == pytest.approx((35, 63), abs=0.5)

    page.keyboard.press("n")
    expect(page.get_by_role("cell", name="owner", exact=True).first).to_be_visible()
    drag(page, "#waveforms", 0.02, 0.12)
    page.keyboard.type("e102\n")
    says(page, "choose forced, natural or no oscillation")
    page.keyboard.press("o")
    says(page, "Label saved")
    assert stored("verdict", "source_bus", "origin") == [("natural", "101", "person"), ("none", "102", "person")]

    page.keyboard.press("[")
    says(page, "Suggested: forced")
    page.keyboard.type("]]")
    expect(page.get_by_label("Source bus")).to_have_value("101")
    drag(page, "#waveforms", 0.07, 0.07)
    expect(page.get_by_label("Source bus")).to_have_value("102")

    # Without waiting for any answer, and with commands' letters in the note.
    page.keyboard.type("fe")
    page.get_by_label("Note").focus()
    page.keyboard.type("found on a fan\nj")
    expect(page.get_by_role("heading", name="natural.csv")).to_be_visible()
    assert stored("verdict", "note")[1] == ("forced", "found on a fan")
    page.wait_for_load_state()
    page.keyboard.press("u")
    says(page, "Undid your change to the")
    says(page, "on forced.csv")
    assert stored("note") == [("",), ("",)]


def test_a_save_that_fails_or_conflicts_keeps_the_page(page, recording, following, owner, editor, network):
    label = labelling.add_label(recording, owner, start_s=20, end_s=60, verdict="forced")
    page.goto(reverse("labels", args=[recording.pk]))
    drawn(page)
    labelling.change_label(label, editor, 1, verdict="natural")
    type_ahead(page, "fj")
    says(page, "editor set the verdict to “natural”")
    assert stored("verdict") == [("natural",)]

    network.down = True
    type_ahead(page, "oj")
    says(page, "the server did not take it")
    expect(page.get_by_text("The server does not answer")).to_be_visible()
    network.down = False
    page.keyboard.type("oj")
    expect(page.get_by_role("heading", name="natural.csv")).to_be_visible()
    assert stored("recording", "verdict") == [(recording.pk, "none")]
