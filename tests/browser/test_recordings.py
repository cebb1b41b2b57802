import re

import pytest
from playwright.sync_api import expect

from benchmarks.trial.services import wait_until
from engine.formats.csv_export import write_csv
from tests.browser.actions import downloaded, drag, drop
from tests.browser.cases import contest_files, governor_event
from tests.pmu import pmu_csv, table_csv

HOSTILE = "=1+1<img src=x onerror=alert(1)>"


@pytest.fixture
def home(page, server, request):
    """Opens a new project's recordings, and gives the project's id."""
    project = server.api("POST", "projects/", json={"name": request.node.name[5:40]}).json()["id"]
    page.goto(f"/projects/{project}/recordings/")
    return project


def choose(page, files):
    page.set_input_files("#files", [{"name": name, "mimeType": "text/csv", "buffer": files[name]} for name in files])


def expect_view(page, start_s, end_s):
    def view():
        return [float(end) for end in page.locator("#viewer").get_attribute("data-view").split(",")]

    wait_until(lambda: view() == pytest.approx([start_s, end_s], abs=1), timeout_s=60)


def test_a_dropped_recording_is_diagnosed_and_can_be_explored(page, home, tmp_path):
    truth = governor_event().truth
    write_csv(governor_event().recording, tmp_path / "event.csv")
    drop(page, tmp_path / "event.csv")
    expect(page.locator(".answer-text")).to_contain_text(" Hz from ")
    answer = page.locator(".answer").inner_text()
    assert float(re.search(r"Frequency\s+([\d.]+) Hz", answer)[1]) == pytest.approx(truth.frequency_hz, abs=0.02)
    assert float(re.search(r"from ([\d.]+) s", answer)[1]) == pytest.approx(truth.start_s, abs=10)
    assert re.search(r"Verdict\s+(forced|natural|inconclusive)\s+Probability that it is forced\s+[\d.]+%", answer)

    drag(page, "#waveforms", 0.5, 0.7)
    expect_view(page, 45, 63)
    page.keyboard.press("ArrowLeft")
    expect_view(page, 39.6, 57.6)
    drag(page, "#overview", 0.1, 0.2)
    expect_view(page, 9, 18)
    page.keyboard.press("/")
    page.keyboard.type("reactive\n")
    page.get_by_text("Overlaid").click()
    expect(page.locator("#waveforms .ytitle")).to_contain_text("Δ Reactive power")
    table = downloaded(page, page.get_by_role("button", name="Download Waveforms as CSV")).path().read_text()
    assert table.count(" Q,") == pytest.approx(8 * 9 * 30, rel=0.05)

    page.get_by_role("link", name="Diagnose again").click()
    page.get_by_role("button", name="Take the span in view").click()
    page.get_by_role("button", name="Take the channels shown").click()
    page.get_by_role("button", name="Diagnose", exact=True).click()
    expect(page.get_by_text(re.compile("covers only .* on 8 channels"))).to_be_visible()


def test_a_folder_of_cases_is_dropped_or_chosen_with_a_grid_and_a_localizer(page, home, server, tmp_path):
    for seed in (1, 2):
        (tmp_path / "cases" / f"Case{seed}").mkdir(parents=True)
        for name, content in contest_files(governor_event(seed).recording).items():
            (tmp_path / "cases" / f"Case{seed}" / name).write_bytes(content)
    for name in ("README.txt", ".DS_Store"):
        (tmp_path / "cases" / name).write_text("Two cases.")
    page.get_by_text("Grid, localizer").click()
    page.get_by_label("Grid", exact=True).select_option("Kundur two-area")
    page.get_by_label("Localizer").select_option("Bundled localizer")
    drop(page, tmp_path / "cases")
    for seed in (1, 2):
        source = governor_event(seed).truth.source_buses[0]
        expect(page.get_by_role("row", name=f"Case{seed}")).to_contain_text(f"bus {source},")
    page.set_input_files("#folder", tmp_path / "cases")
    expect(page.get_by_text("Uploaded before, and not stored twice")).to_be_visible()
    assert server.api("GET", "uploads/", params={"project": home}).json()["count"] == 2

    # The bundled localizer is for another grid, which must be said and must not cost the answer.
    page.get_by_role("link", name="Case1").click()
    expect(page.get_by_text("LCGS-Net was not used")).to_be_visible()


def test_an_upload_can_be_refused_cancelled_and_sent_again(page, home, server):
    choose(page, {f"{number}.csv": b"1" for number in range(2001)})
    expect(page.get_by_text("2001 files are more than the limit of 2000")).to_be_visible()
    devtools = page.context.new_cdp_session(page)
    network = {"offline": False, "latency": 0, "downloadThroughput": -1}
    devtools.send("Network.enable")
    devtools.send("Network.emulateNetworkConditions", network | {"uploadThroughput": 20_000})
    choose(page, {"slow.csv": pmu_csv()})
    expect(page.get_by_text(re.compile("Sent .* of"))).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("The upload was cancelled.")).to_be_visible()
    assert server.api("GET", "uploads/", params={"project": home}).json()["count"] == 0

    devtools.send("Network.emulateNetworkConditions", network | {"uploadThroughput": -1})
    choose(page, {"slow.csv": pmu_csv()})
    expect(page.get_by_role("heading", name="slow.csv")).to_be_visible()


def test_unreadable_and_ambiguous_files_are_explained_and_their_text_stays_text(page, home, check_page):
    swings = table_csv(f"{HOSTILE},Q (Mvar)", [n * n % 7 for n in range(300)], [n * n % 5 for n in range(300)])
    choose(page, {"empty.csv": b"", "untimed.csv": swings})
    expect(page.get_by_text("empty.csv: the file is empty")).to_be_visible()
    expect(page.get_by_text("needs an answer")).to_be_visible()
    check_page(page)
    page.get_by_role("link", name="untimed.csv").click()
    expect(page.get_by_role("cell", name=HOSTILE)).to_be_visible()
    check_page(page)
    page.get_by_label("Rate (Hz)").fill("30")
    page.get_by_role("button", name="Read it").click()

    expect(page.get_by_role("link", name="Download report")).to_be_visible()
    expect(page.locator("#waveforms .annotation-text", has_text=HOSTILE)).to_have_count(1)
    assert (
        f"'{HOSTILE}"
        in downloaded(page, page.get_by_role("button", name="Download Waveforms as CSV")).path().read_text()
    )
    page.get_by_role("main").get_by_role("link", name="Settings").first.click()
    check_page(page)
    page.get_by_label(f"Unit of {HOSTILE}").fill("MW")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("#waveforms").get_by_text("(MW)")).to_be_visible()
