"""Three people's work, from start to end."""

import csv
import re

import requests
from playwright.sync_api import expect

from benchmarks.trial.services import wait_until
from engine.cli import main
from tests.browser.actions import downloaded, drawn, drop, go_to, new_project
from tests.browser.cases import KUNDUR, contest_files, governor_event
from tests.browser.conftest import PASSWORD
from tests.browser.windows import profile, window
from tests.pmu import zipped


def simulated_recordings(folder, count):
    """The files, and the simulator's verdict on each by name."""
    sizes = ["--events", count, "--recordings", count, "--terminals", 5, "--grid", "kundur"]
    assert main(["simulate", *map(str, sizes), "--kinds", "governor", "weak_damping", "--out", str(folder)]) == 0
    with (folder / "events.csv").open() as file:
        verdicts = {row["recording"]: row["verdict"] for row in csv.DictReader(file)}
    return sorted((folder / "recordings").iterdir()), verdicts


def start_run(page, name, *datasets):
    for dataset in datasets:
        page.get_by_role("checkbox", name=dataset).check()
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".state-succeeded, .state-failed").first).to_have_class(re.compile("succeeded"))


def test_an_engineer_leaves_with_a_report_naming_the_source(page, check_page, tmp_path):
    event = governor_event()
    named = f"bus {event.truth.source_buses[0]}, governor"
    (tmp_path / "Case.zip").write_bytes(zipped(contest_files(event.recording)))
    new_project(page, "Planning")
    drop(page, tmp_path / "Case.zip", *KUNDUR)
    expect(page.locator(".answer-text")).to_contain_text(re.compile(f"Forced oscillation .* {named}"))
    drawn(page)
    check_page(page)

    heatmap = page.locator("figure[data-goes]")
    heatmap.scroll_into_view_if_needed()
    bus = heatmap.locator(".trace:has(.textpoint) .point").last
    bus.hover(force=True)
    expect(heatmap.locator(".hovertext")).to_contain_text("Source probability")
    bus.click(force=True)
    expect(page.locator("#waveforms .chart-caption")).to_contain_text("bus")
    page.get_by_role("link", name="Check how the meters match").click()
    check_page(page)
    page.go_back()

    page.get_by_label("Conclusions").fill("The plant was called.")
    page.get_by_role("button", name="Save conclusions").click()
    downloaded(page, page.get_by_role("link", name="Download report")).save_as(tmp_path / "report.html")
    page.context.set_offline(True)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".answer-text").first).to_contain_text(named)
    expect(page.get_by_text("The plant was called.")).to_be_visible()
    drawn(page)
    assert page.locator(".js-plotly-plot").count() >= 4


def test_a_public_contest_case_and_its_grid_name_the_source(shared_data, page):
    new_project(page, "Contest")
    drop(page, shared_data / "contest" / "Case1.zip", shared_data / "wecc240")
    expect(page.get_by_role("main")).to_contain_text("bus 1431, governor")


def test_a_researcher_labels_synthesizes_compares_and_promotes(page, server, browser, check_page, tmp_path):
    files, verdicts = simulated_recordings(tmp_path / "simulated", 10)
    project = new_project(page, "Research")
    page.set_input_files("#files", files)
    expect(page.locator("tbody .suggestion")).to_have_count(len(files))
    for verdict in ("forced", "natural"):
        for name in (name for name, truth in verdicts.items() if truth == verdict):
            page.get_by_label(f"Select {name}").check()
        page.get_by_label("Label to give").select_option(verdict)
        page.get_by_role("button", name="Label", exact=True).click()

    page.get_by_label("Select all on this page").check()
    page.get_by_label("Name of a new dataset").fill("Labelled")
    page.get_by_role("button", name="Add to dataset").click()
    page.get_by_role("link", name="Labelled", exact=True).click()
    page.get_by_role("main").get_by_role("link", name="Synthesize windows").first.click()
    page.goto(f"{page.url}&count=30&rounds=2&representation=tracks")
    start_run(page, "Synthetic")
    for name, more in {"Without": [], "With more": ["Synthetic"]}.items():
        go_to(page, "Datasets")
        page.get_by_role("link", name="Labelled").click()
        page.get_by_role("link", name="Train a detector").click()
        expect(page.get_by_label("Fine tune")).to_have_value("yes")
        page.goto(f"{page.url}&epochs=1")
        start_run(page, name, *more)

    go_to(page, "Runs")
    for name in ("Without", "With more"):
        page.get_by_role("row", name=name).get_by_role("checkbox").check()
    page.get_by_role("button", name="Compare the ticked runs").click()
    drawn(page)
    expect(page.get_by_text("different test sets")).to_have_count(0)
    comparison = page.url
    ranked = server.api("GET", "runs/", params={"project": project, "best": "event_accuracy"}).json()["results"]
    go_to(page, "Models")
    page.get_by_role("link", name=f"{ranked[0]['name']} v1").click()
    page.get_by_role("button", name="Make it the default").click()

    go_to(page, "Members")
    page.get_by_label("Role", exact=True).select_option("Viewer")
    page.get_by_role("button", name="Make an invitation link").click()
    check_page(page)
    with profile(browser, server.url) as theirs, window(theirs) as colleague:
        colleague.goto(page.locator("#shown-once").input_value())
        check_page(colleague)
        colleague.get_by_label("Username").fill("colleague")
        colleague.get_by_label("Password", exact=True).fill(PASSWORD)
        colleague.get_by_label("Password confirmation").fill(PASSWORD)
        colleague.get_by_role("button", name="Join the project").click()
        expect(colleague.locator("tbody .suggestion")).to_have_count(len(files))
        expect(colleague.locator("#files")).to_have_count(0)
        go_to(colleague, "Models")
        expect(colleague.get_by_role("row", name=f"{ranked[0]['name']} v1")).to_contain_text("Default")
        colleague.goto(comparison)
        expect(colleague.get_by_role("link", name="With more").first).to_be_visible()
        drawn(colleague)


def test_an_integrator_classifies_a_folder_from_a_script(page, server, check_page, tmp_path):
    files, verdicts = simulated_recordings(tmp_path / "simulated", 4)
    page.goto("/")
    check_page(page)
    page.get_by_text("admin", exact=True).click()
    page.get_by_role("link", name="API tokens").click()
    page.get_by_label("Name").fill("nightly")
    page.get_by_role("button", name="Make a token").click()
    check_page(page)
    script = requests.Session()
    script.headers["Authorization"] = f"Token {page.locator('#shown-once').input_value()}"
    page.get_by_role("main").get_by_role("link", name="API reference").click()
    page.locator("#operations-tag-classify").click()
    expect(page.get_by_text("/classify/").first).to_be_visible()

    uploads = [("files", (path.name, path.read_bytes())) for path in files]
    run = script.post(f"{server.url}/api/v1/runs/", data={"kind": "classify-batch"}, files=uploads).json()
    address = f"{server.url}/api/v1/runs/{run['id']}/"
    wait_until(lambda: script.get(address).json()["finished_at"])
    results = script.get(f"{address}files/results.json").json()
    assert [item["item"] for item in results] == list(verdicts)
    assert all(item["verdict"] in (verdicts[item["item"]], "inconclusive") for item in results)
    page.goto(f"/runs/{run['id']}/")
    drawn(page)
    check_page(page)
