"""A real server follows a replayed recording, and scans an archive."""

import re

from playwright.sync_api import expect

from benchmarks.receivers import mail_server, webhook
from benchmarks.trial.services import wait_until
from engine.formats.csv_export import write_csv
from engine.signals.preparation import open_prepared
from engine.simulation.archive import Archive
from engine.streams.replay import Replay
from engine.streams.stations import as_stream
from tests.pmu import pmu_csv

PATIENCE_MS = 120_000


def open_new_project(page, server, name, section):
    project = server.api("POST", "projects/", json={"name": name}).json()
    page.goto(f"/projects/{project['id']}/{section}/")


def test_a_replayed_oscillation_is_mailed_posted_and_acknowledged(page, server, check_page, tmp_path):
    (tmp_path / "a.csv").write_bytes(pmu_csv(duration_s=600))
    configuration, values = as_stream(open_prepared([tmp_path / "a.csv"]))
    open_new_project(page, server, "Control room", "alerts")
    with mail_server() as mail, webhook() as hook, Replay(configuration, values[:, 300:]) as replay:
        for name, inbox in {"Desk": mail, "Pager": hook}.items():
            page.get_by_role("link", name="Add a destination").click()
            page.get_by_label("Name").fill(name)
            page.get_by_label("Address").fill(inbox.url)
            page.get_by_role("button", name="Add", exact=True).click()
        page.locator("main").get_by_role("link", name="Monitors").click()
        page.get_by_role("link", name="Add a monitor").click()
        page.get_by_label("Name").fill("West PDC")
        page.get_by_label("Stream or folder").fill(replay.address)
        page.get_by_role("button", name="Start following").click()
        expect(page.locator(".alert-link").first).to_be_visible(timeout=PATIENCE_MS)
        expect(page.locator(".js-plotly-plot").first).to_be_visible(timeout=PATIENCE_MS)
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


def test_a_scan_s_event_opens_as_a_recording_that_knows_its_repeats(page, server, check_page, tmp_path):
    for piece in Archive(2 * 3600, 3, 5, events=3).pieces(1800):
        write_csv(piece, tmp_path / f"{piece.start_time:%H%M}.csv")
    open_new_project(page, server, "Archive", "events")
    page.get_by_role("link", name="Scans of archives").first.click()
    page.get_by_label("Name").fill("Monday")
    page.get_by_label("Folder").fill(str(tmp_path))
    page.get_by_role("button", name="Scan", exact=True).click()
    expect(page.get_by_text("3 events and 2 modes in 4 files")).to_be_visible(timeout=PATIENCE_MS)
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    check_page(page)
    page.get_by_role("link", name="in the log").click()
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    check_page(page)
    page.get_by_role("link", name="2025-03-10").first.click()
    expect(page.locator(".js-plotly-plot")).to_have_count(1)
    check_page(page)
    page.get_by_role("button", name="Open as a recording").click()
    expect(page.get_by_role("link", name="Seen 3 times since March 2025")).to_be_visible(timeout=PATIENCE_MS)
    page.get_by_role("link", name="report for the plant’s owner").click()
    page.get_by_label("Plant1, Tie1").check()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the report").click()
    download.value.save_as(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".js-plotly-plot")).to_be_visible()
    assert "Plant2" not in page.locator("main").inner_html()
