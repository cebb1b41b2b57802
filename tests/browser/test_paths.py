"""The four things that a newcomer comes to do, each from an empty project to its end."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.converters.records import write_event
from benchmarks.receivers import mail_server, webhook
from benchmarks.trial.services import wait_until
from engine.formats.csv_export import write_csv
from engine.signals.preparation import open_prepared
from engine.simulation.archive import Archive
from engine.streams.replay import Replay
from engine.streams.stations import as_stream
from tests.browser.actions import downloaded, drag, drawn, drop, go_to, new_project
from tests.browser.cases import vendor_export
from tests.pmu import pmu_csv


def test_a_vendors_export_is_corrected_once_and_gives_the_plant_and_its_report(page, check_page, tmp_path):
    new_project(page, "Operations")
    check_page(page)
    drop(page, vendor_export(tmp_path / "monday.csv", seed=1))
    expect(page.locator(".answer-text")).to_contain_text("Forced oscillation at 0.7 Hz")
    expect(page.get_by_text("1 of 3 terminals could not be used: CT2 needs")).to_be_visible()
    page.get_by_role("link", name="Correct the channels").click()
    expect(page.locator("#terminals")).to_contain_text("Needs a voltage magnitude at its bus")

    # The corrections outlast a mistake and a turn of the page.
    page.get_by_label("Unit of Birch V", exact=True).fill("kilo")
    page.get_by_label("Bus of CT2 I", exact=True).fill("Birch")
    page.get_by_label("Direction of CT2 I", exact=True).select_option("entering")
    page.get_by_role("button", name="Next").click()
    page.get_by_label("Bus of CT2 I angle").fill("Birch")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("'kilo' is no unit of voltage; use V, kV, pu")
    expect(page.get_by_label("Bus of CT2 I angle")).to_have_value("Birch")
    check_page(page)
    page.get_by_role("button", name="Previous").click()
    page.get_by_label("Unit of Birch V", exact=True).fill("KV")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".answer-text")).to_contain_text(re.compile("MW peak.*Birch"))
    page.get_by_role("main").get_by_role("link", name="Settings", exact=True).click()
    expect(page.locator("#terminals")).not_to_contain_text("Needs")
    exported = downloaded(page, page.get_by_role("link", name="Download the map")).path().read_text("utf-8-sig")
    assert "CT2 I angle,current_angle,,Birch,none,,,entering" in exported

    go_to(page, "Recordings")
    drop(page, vendor_export(tmp_path / "tuesday.csv", seed=2))
    expect(page.get_by_role("heading", name="tuesday.csv")).to_be_visible()
    expect(page.locator(".answer-text")).to_contain_text(re.compile("MW peak.*Birch"))
    drawn(page)
    check_page(page)
    page.get_by_role("link", name="report for the plant’s owner").click()
    expect(page.get_by_role("checkbox", name="Birch").first).to_be_checked()
    check_page(page)
    downloaded(page, page.get_by_role("button", name="Download the report")).save_as(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".js-plotly-plot")).to_be_visible()
    expect(page.get_by_role("main")).to_contain_text("a cause at your connection")
    assert "Alder" not in page.locator("main").inner_html()


def test_four_plants_waveform_records_give_the_one_at_fault(page, check_page, tmp_path):
    truth = write_event(1, tmp_path)
    new_project(page, "Wind farms")
    drop(page, *tmp_path.glob("*.cfg"), *tmp_path.glob("*.dat"))
    expect(page.locator(".answer-text")).to_contain_text(f"An unstable control at {truth['source']} feeds it")
    hertz = re.search(r"at ([\d.]+) Hz in the waveforms", page.locator(".answer-text").inner_text())[1]
    assert float(hertz) == pytest.approx(truth["waveform_hz"], abs=1)
    expect(page.locator("[data-csv^='Each plant'] tbody tr")).to_have_count(4)
    drawn(page)
    check_page(page)


def label_by_keyboard(page, check_page):
    """The recording in hand gets a wrong label, which is corrected, described, deleted and brought back."""
    key = page.locator("[data-target]").inner_text().removeprefix("Suggested: ")[0]
    drag(page, "#waveforms", 0.2, 0.8)
    page.keyboard.type(f"o{key}e")
    expect(page.get_by_label("Source bus")).to_be_focused()
    page.keyboard.type("101\n")
    expect(page.get_by_role("cell", name="101", exact=True)).to_be_visible()
    page.keyboard.press("Delete")
    expect(page.get_by_text("None yet.")).to_be_visible()
    page.keyboard.press("u")
    expect(page.get_by_role("cell", name="101", exact=True)).to_be_visible()
    check_page(page)
    page.keyboard.press("j")


def test_a_scans_events_are_labelled_and_train_the_projects_detector(page, server, check_page, tmp_path):
    archive = Archive(4 * 3600, plants=3, rate_hz=5, events=12)
    for piece in archive.pieces(3600):
        write_csv(piece, tmp_path / f"{piece.start_time:%H%M}.csv")
    project = new_project(page, "Archive")
    go_to(page, "Events")
    page.get_by_role("link", name="Scans of archives").first.click()
    page.get_by_label("Name").fill("Monday")
    page.get_by_label("Folder").fill(str(tmp_path))
    page.get_by_role("button", name="Scan", exact=True).click()
    expect(page.get_by_text("12 events and 2 modes in 4 files")).to_be_visible()
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    check_page(page)
    page.get_by_role("link", name="in the log").click()
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    check_page(page)
    page.get_by_role("link", name="2025-03-10").first.click()
    expect(page.locator(".js-plotly-plot")).to_have_count(1)
    check_page(page)
    page.get_by_role("button", name="Open as a recording").click()
    expect(page.get_by_role("link", name="Seen 3 times since March 2025")).to_be_visible()
    page.go_back()
    page.get_by_role("link", name="Monday").first.click()

    page.get_by_role("button", name="Label its events").click()
    expect(page.locator("tbody .suggestion")).to_have_count(12)
    page.get_by_label("Select all on this page").check()
    check_page(page)
    page.get_by_label("Select 0.").first.uncheck()
    page.get_by_label("Select 0.").last.uncheck()
    page.get_by_role("button", name="Label", exact=True).click()
    page.get_by_role("link", name="Label, least certain first").click()
    expect(page.get_by_role("link", name="(1 left)")).to_be_visible()
    label_by_keyboard(page, check_page)
    expect(page.get_by_role("link", name="Finish")).to_be_visible()
    drawn(page)
    page.keyboard.type("aj")
    expect(page.get_by_text("Every recording has a label.")).to_be_visible()
    labels = server.api("GET", "labels/", params={"project": project}).json()["results"]
    assert sorted(label["verdict"] for label in labels) == sorted(episode.verdict for episode in archive.episodes)
    (dragged,) = (label for label in labels if label["source_bus"] == "101")
    recording = server.api("GET", f"recordings/{dragged['recording']}/").json()
    shares = np.interp([dragged["start_s"], dragged["end_s"]], [recording["start_s"], recording["end_s"]], [0, 1])
    assert shares == pytest.approx([0.2, 0.8], abs=0.01)

    go_to(page, "Datasets")
    check_page(page)
    page.get_by_role("link", name="Events of Monday").click()
    expect(page.get_by_text("9 forced")).to_be_visible()
    check_page(page)
    page.get_by_role("link", name="Train a detector").click()
    page.get_by_label("Name", exact=True).fill("Ours")
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".state-succeeded")).to_be_visible()
    page.get_by_role("link", name="Ours v1").first.click()
    page.get_by_role("button", name="Make it the default").click()

    go_to(page, "Recordings")
    (tmp_path / "new.csv").write_bytes(pmu_csv("natural", 0.75, seed=99))
    drop(page, tmp_path / "new.csv")
    expect(page.locator(".answer-text")).to_contain_text("Natural oscillation at 0.75 Hz")
    page.get_by_text("Files, method and earlier diagnoses").click()
    expect(page.get_by_text("detector “Ours v1”")).to_be_visible()


def test_a_replayed_oscillation_is_mailed_posted_and_acknowledged(page, check_page, tmp_path):
    (tmp_path / "a.csv").write_bytes(pmu_csv(duration_s=600))
    configuration, values = as_stream(open_prepared([tmp_path / "a.csv"]))
    new_project(page, "Control room")
    go_to(page, "Alerts")
    with mail_server() as mail, webhook() as hook, Replay(configuration, values[:, 300:]) as replay:
        for name, inbox in {"Desk": mail, "Pager": hook}.items():
            page.get_by_role("link", name="Add a destination").click()
            page.get_by_label("Name").fill(name)
            page.get_by_label("Address").fill(inbox.url)
            page.get_by_role("button", name="Add", exact=True).click()
        go_to(page, "Monitors")
        page.get_by_role("link", name="Add a monitor").click()
        page.get_by_label("Name").fill("West PDC")
        page.get_by_label("Stream or folder").fill(replay.address)
        check_page(page)
        page.get_by_role("button", name="Start following").click()
        expect(page.locator(".alert-link").first).to_be_visible()
        expect(page.locator(".js-plotly-plot").first).to_be_visible()
        check_page(page)
        wait_until(lambda: mail.messages and hook.messages)
        page.goto(re.search(r"http\S+", mail.messages[0].text)[0])
        page.get_by_role("button", name="Acknowledge").click()
        expect(page.get_by_text("by admin")).to_be_visible()
        check_page(page)
        page.get_by_role("link", name="The monitor").click()
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Pause").click()
        wait_until(lambda: len(mail.messages) == len(hook.messages) == 2)
    assert ["cleared" in title for title in mail.titles + hook.titles] == [False, True] * 2
