"""The event log, and the report for a plant's owner."""

import csv
import io

import pytest

from oscweb.library.diagnoses import diagnose
from oscweb.library.models import Recording
from oscweb.monitoring import monitors, tasks
from oscweb.monitoring.models import LoggedEvent
from tests.pmu import ONSET_S, pmu_csv
from tests.web.monitoring.conftest import at, sighting, update
from tests.web.working import work


def on(day, **how):
    return pmu_csv(**how).replace(b"2024-03-05", day.encode())


def test_repeats_are_grouped_filtered_and_exported(uploaded, project, browser, api, owner):
    first = uploaded("=first.csv", on("2024-03-05")).recordings.get()
    uploaded("second.csv", on("2024-06-01", seed=1))
    uploaded("other.csv", on("2024-06-02", kind="natural", frequency_hz=0.4))
    entry = first.logged_events.get()
    assert abs((entry.start_time - at(ONSET_S)).total_seconds()) < 3
    assert "Seen 2 times since March 2024" in browser.get(entry.get_absolute_url()).text
    assert "Seen 2 times since March 2024" in browser.get(first.get_absolute_url()).text
    here = f"/projects/{project.pk}/events/"
    assert "3 events" in (page := browser.get(here).text) and "2 times" in page
    for query in ("verdict=natural", "since=2024-06-02", "until=2024-03-05", "max_frequency_hz=0,5"):
        assert "1 event." in browser.get(f"{here}?{query}").text
    assert "was not used" in browser.get(f"{here}?since=soon").text
    dots = browser.get(f"{here}charts/frequencies/").json()["data"]
    assert [(trace["name"], len(trace["x"])) for trace in dots] == [("forced", 2), ("natural", 1)]
    assert browser.get(f"{here}?{dots[0]['customdata'][1]}").url == entry.get_absolute_url()
    assert sum(sum(trace["y"]) for trace in browser.get(f"{here}charts/timeline/").json()["data"]) == 3
    rows = list(csv.DictReader(io.StringIO(browser.get(f"{here}export/?group={entry.group}").text)))
    assert [row["origin_name"] for row in rows] == ["second.csv", "'=first.csv"]
    assert [group["count"] for group in api(owner).get("/api/v1/logged-events/groups/").json()["results"]] == [2, 1]


def test_diagnosing_again_keeps_the_history_and_counts_once(uploaded, owner, api):
    recording = uploaded("a.csv", pmu_csv()).recordings.get()
    for scope in ({}, {"low_hz": 3}):
        diagnose(recording, owner, scope)
        work()
    assert list(LoggedEvent.objects.order_by("pk").values_list("superseded", flat=True)) == [True, False]
    counts = [api(owner).get(f"/api/v1/logged-events/{query}").json()["count"] for query in ("", "?history=true")]
    assert counts == [1, 2]


def test_recordings_from_before_the_log_are_entered(uploaded):
    uploaded("a.csv", pmu_csv())
    LoggedEvent.objects.all().delete()
    for _ in range(2):
        tasks.log_old_diagnoses()
    assert LoggedEvent.objects.get().verdict == "forced"


def test_an_episode_that_is_also_uploaded_counts_once(episodes, uploaded, owner, api):
    episodes.store_again(update(finished=[sighting(20, 70)]))
    found = LoggedEvent.objects.get()
    uploaded("a.csv", pmu_csv())
    assert list(LoggedEvent.objects.counted()) == [found]
    assert api(owner).delete(f"/api/v1/logged-events/{found.pk}/").status_code == 204
    assert LoggedEvent.objects.counted().get().origin == "upload" and not found.excerpt_path.exists()


def test_an_excerpt_opens_as_a_recording_and_outlives_its_monitor(episodes, monitor, browser, owner, api):
    episodes.store_again(update(finished=[sighting(20, 70)]))
    monitors.delete(monitor)
    entry = LoggedEvent.objects.get()
    assert len(browser.get(f"{entry.get_absolute_url()}chart/").json()["data"]) == 3
    browser.post(f"{entry.get_absolute_url()}open/")
    work()
    recording = Recording.objects.get()
    assert (recording.verdict, recording.start_time) == ("forced", at(0))
    assert api(owner).post(f"/api/v1/logged-events/{entry.pk}/open/").json()["id"] == recording.upload_id
    tasks.log_old_diagnoses()
    assert LoggedEvent.objects.count() == 1
    assert recording.get_absolute_url() in browser.get(entry.get_absolute_url()).text


@pytest.mark.parametrize(
    ("terminal", "words"), [("101-102-1", "a cause at your connection"), ("103-104-1", "do not point")]
)
def test_the_owner_s_report_holds_only_the_picked_terminals(terminal, words, uploaded, browser, viewer, api):
    content = pmu_csv()
    for bus in (b"101", b"102", b"103", b"104"):
        head, body = content.split(b"\n0.0,", 1)
        content = head.replace(bus, b"Z_q" + bus) + b"\n0.0," + body
    recording, terminal = uploaded("Z_q-plants.csv", content).recordings.get(), "Z_q" + terminal.replace("-", "-Z_q", 1)
    assert terminal in api(viewer).get(f"/api/v1/recordings/{recording.pk}/terminals/").json()
    form = f"/recordings/{recording.pk}/owner-report/"
    assert terminal in browser.get(form).text
    report = browser.get(form, {"event": 0, "terminals": [terminal], "note": "<b>By Friday</b>"}).text
    body = report[report.index("<main>") : report.index("</main>")]
    assert words in body and "&lt;b&gt;By Friday" in body and "2024-03-05 14:00:2" in body and " MW<" in body
    assert "Z_q" not in body.replace(terminal, "") and "West" not in body
    rest = f"/api/v1/recordings/{recording.pk}/owner-report/"
    assert words in api(viewer).get(rest, {"terminals": terminal}).text
    assert api(viewer).get(rest, {"terminals": "elsewhere"}).status_code == 400
