import base64
import html
import re

import numpy as np
import pytest
from django.urls import reverse

from benchmarks.trial.services import wait_until
from oscweb.library.assessment import severity_of
from oscweb.library.labelling import add_label
from oscweb.library.models import Recording
from oscweb.library.quality import quality_of
from oscweb.library.viewer import View, figure_of, viewer_context
from tests.pmu import BRANCH_LIST, pmu_csv, table_csv
from tests.web.library.conftest import file
from tests.web.working import work

HOSTILE = "=1+1<img src=x onerror=alert(1)></script>"


def numbers(array):
    return np.frombuffer(base64.b64decode(array["bdata"]), array["dtype"]) if "bdata" in array else np.array(array)


def waveforms(browser, recording, **view):
    return browser.get(reverse("waveforms", args=[recording.pk]), view).json()


def fresh(recording):
    return Recording.objects.get(pk=recording.pk)


def test_every_figure_of_the_page_and_of_the_run_draws(browser, recording):
    for url in (recording.get_absolute_url(), recording.diagnosis.get_absolute_url()):
        charts = re.findall(r'class="chart" data-url="([^"]+)"', browser.get(url).text)
        assert len(charts) >= 4
        assert all(browser.get(html.unescape(chart)).json()["data"] for chart in charts)
    assert "18 channels" in browser.get(recording.ingest.get_absolute_url()).text


def test_a_quiet_recording_says_so_on_its_page_and_in_its_report(browser, uploaded):
    quiet = uploaded("quiet.csv", pmu_csv("none")).recordings.get()
    assert quiet.verdict == "none"
    for route in ("recording", "report"):
        assert quiet.diagnosis.result["summary"] in browser.get(reverse(route, args=[quiet.pk])).text


def test_the_viewer_keeps_extremes_refines_on_zoom_and_marks_what_was_filled(browser, uploaded):
    values = np.random.default_rng(0).normal(size=30_000).round(3)
    cells = [*values[:9000], *[""] * 4, *values[9004:]]
    recording = uploaded("long.csv", table_csv("Time (s),P (MW)", np.arange(30_000) / 50, cells)).recordings.get()

    whole = numbers(waveforms(browser, recording, channels=0)["data"][0]["y"])
    assert len(whole) <= 2002 and (whole.min(), whole.max()) == (values.min(), values.max())
    close = waveforms(browser, recording, channels=0, start_s=100, end_s=102)["data"]
    assert len(close) == 1 and list(numbers(close[0]["y"])) == list(values[5000:5101])
    _, filled = waveforms(browser, recording, channels=0, start_s=179, end_s=181)["data"]
    assert numbers(filled["x"]) == pytest.approx([180, 180.02, 180.04, 180.06])
    assert "Bridged 4 missing samples" in browser.get(recording.get_absolute_url()).text


def test_caveats_are_the_diagnosis_own_and_do_not_repeat_the_quality_panel(uploaded):
    values = np.random.default_rng(0).normal(size=400).round(3)
    # Every channel has its own dropout, but for two that share one.
    columns = [[*values[:at], "", *values[at + 1 :]] for at in (20, *range(20, 320, 15))]
    header = ",".join(["Time (s)", *(f"P{number} (MW)" for number in range(len(columns)))])
    quality = quality_of(uploaded("scada.csv", table_csv(header, np.arange(400) * 10, *columns)).recordings.get())
    (caveat,) = quality["caveats"]
    assert "verdict" in caveat and ("Dropouts", len(columns) - 1) in quality["counts"]
    assert quality["rows"][0]["Channels"] == "P0 (MW), P1 (MW)"


def test_a_brief_event_is_zoomed_to_and_no_longer_one_hides_it(browser, recording):
    event = recording.events.get()
    event.pk, event.rank, event.start_s, event.end_s, event.verdict = None, 1, 30, 32, "natural"
    event.save()
    shown, strip = waveforms(browser, recording, channels=0, event=1)["layout"]["shapes"]
    assert (shown["x0"], shown["y1"], strip["ysizemode"]) == (30, 1, "pixel")
    brief = recording.found_events[0] | {"start_s": 30, "end_s": 32}
    assert viewer_context(recording, brief)["first_span_s"] == (26, 36)


def test_the_viewer_overlays_by_unit_and_explains_a_bad_view(browser, recording, api, owner):
    figure = waveforms(browser, recording, channels=[0, 4, 1], mode="overlaid")
    assert [trace["yaxis"] for trace in figure["data"]] == ["y", "y", "y2"]
    assert figure["layout"]["shapes"][0]["x0"] == recording.events.first().start_s
    for view in ({"channels": 99}, {"channels": 0, "start_s": "nan"}, {"channels": 0, "start_s": 5, "end_s": 1}, {}):
        assert waveforms(browser, recording, **view)["message"]
        assert api(owner).get(f"/api/v1/recordings/{recording.pk}/waveforms/", view).status_code == 400
    assert len(waveforms(browser, recording, channels=0, start_s=1e9, mode="overlaid")["data"]) == 1


def test_diagnosing_a_span_replaces_the_events_and_keeps_the_labels(browser, recording, owner):
    add_label(recording, owner, start_s=20, end_s=60, verdict="forced")
    url = reverse("recording-diagnose", args=[recording.pk])
    assert "no channel called" in browser.post(url, {"channels": "nonesuch"}).text
    assert "must end after" in browser.post(url, {"start_s": 9, "end_s": 2}).text
    browser.post(url, {"end_s": 18, "channels": "101 VA, 102 VA"})
    work()
    assert not recording.events.exists() and recording.labels.count() == 1
    assert "covers only" in browser.get(recording.get_absolute_url()).text

    browser.post(url)
    work()
    assert recording.events.exists() and "covers only" not in browser.get(recording.get_absolute_url()).text


def test_a_request_that_began_before_a_rereading_still_finds_its_files(browser, recording):
    browser.post(reverse("recording-settings", args=[recording.pk]), {"name": "Renamed", "base_mva": 200})
    work()
    assert fresh(recording).path != recording.path
    assert figure_of(recording, View(channels=[0])).data


def test_settings_reread_the_upload_and_a_wrong_one_changes_nothing(browser, recording, monkeypatch):
    monkeypatch.setattr("oscweb.runs.storage.GRACE_S", 1)
    url, amplitude, old_folder = (
        reverse("recording-settings", args=[recording.pk]),
        recording.events.first().amplitude,
        recording.path,
    )
    rows = {
        "channel": ["", "101 VM"],
        "quantity": ["", "voltage"],
        "unit": ["", "pu"],
        "bus": ["", "101"],
        "branch": ["", ""],
    }
    browser.post(
        url, {"name": "Renamed", "base_mva": 200, "start_time": "2020-07-01 12:00", "time_zone": "Europe/Paris", **rows}
    )
    work()
    changed = fresh(recording)
    assert changed.name == "Renamed" and changed.start_time.hour == 10
    wait_until(lambda: not old_folder.exists(), 30)
    assert changed.events.first().amplitude == pytest.approx(2 * amplitude, rel=0.01)
    assert "buses" not in changed.options

    refused = browser.post(url, {"name": "Renamed", **rows, "channel": ["nonesuch*", "101 VM"], "unit": ["kV", "pu"]})
    assert "no channel is called" in refused.text
    browser.post(url, {"name": "Renamed", "time_column": "nonesuch"})
    work()
    assert "no column of times" in browser.get(recording.get_absolute_url()).text
    assert fresh(recording).folder == changed.folder and changed.path.exists()

    browser.post(url, {"name": "Renamed", **rows, "channel": ["103 V*", "101 VM"], "bus": ["Hilltop", "101"]})
    work()
    assert [channel.name for channel in fresh(recording).signal.channels if channel.bus == "Hilltop"] == [
        "103 VM",
        "103 VA",
    ]


def test_a_grid_gives_a_heatmap_whose_buses_open_their_waveforms(browser, recording):
    browser.post(reverse("recording-grid", args=[recording.pk]), {"files": file("chain.csv", BRANCH_LIST)})
    work()
    assert recording.events.first().sources[0]["bus"] == "101"
    assert "bus=105" in str(browser.get(reverse("heatmap", args=[recording.pk])).json())

    def shown(bus):
        return re.findall(
            r'data-name="(\d+)[^"]*" checked', browser.get(recording.get_absolute_url(), {"bus": bus}).text
        )

    assert set(shown("102")) == {"102"}
    assert set(shown("105")) == {"103"}
    report = browser.get(reverse("report", args=[recording.pk])).text
    assert "Source probability" in report and "Likely sources" in report


def test_only_a_grid_that_fits_is_used_unasked_and_its_match_can_be_corrected(browser, project, uploaded):
    add = reverse("grid-add", args=[project.pk])
    browser.post(add, {"files": file("other.csv", b"from,to\n101,7\n7,8\n8,9\n")})
    work()
    before = uploaded("before.csv", pmu_csv(seed=1)).recordings.get()
    grid_url = browser.post(add, {"files": file("chain.csv", BRANCH_LIST)}).url
    work()
    recording = uploaded("after.csv", pmu_csv()).recordings.get()
    assert (before.grid, recording.grid.name) == (None, "chain")
    assert "It fits before.csv" in browser.get(grid_url).text
    assert "chain" in browser.get(reverse("grids", args=[project.pk])).text

    url = reverse("recording-match", args=[recording.pk])
    assert "6 of the recording’s 6" in browser.get(url).text
    assert "has no bus called" in browser.post(url, {"meter": "103", "match": "999"}).text
    browser.post(url, {"meter": ["102", "103"], "match": ["102", ""]})
    work()
    assert fresh(recording).matches == {"103": ""}
    assert fresh(recording).diagnosis.settings["matches"] == ["103="]


def test_the_report_stands_alone_and_uses_the_projects_thresholds(browser, project, recording):
    browser.post(reverse("recording-conclude", args=[recording.pk]), {"conclusions": "Called the plant."})
    project.amplitude_threshold_mw = 35
    project.save()
    response = browser.get(reverse("report", args=[recording.pk]))
    body = re.sub(r"(?s)<(script|style).*?</\1>", "", response.text)
    assert "attachment" in response["Content-Disposition"] and not re.search(r"\b(src|href)=", body)
    expected = ["Called the plant.", "2024-03-05 14:00:", "above the 35 MW threshold", "101-102-1", "oscweb 0.test"]
    assert [text for text in [*expected, "usual remedy", "TLS-ESPRIT", "Dropouts"] if text not in body] == []


@pytest.mark.parametrize(
    "verdict, amplitude_mw, damping_percent, level",
    [
        ("natural", 11, 2.9, "severe"),
        ("natural", 11, 3.1, "moderate"),
        ("natural", 9, 3.1, "minor"),
        ("forced", 9, 8.0, "moderate"),
        ("natural", None, 1.0, "at least moderate"),
        ("natural", None, 8.0, "not known"),
    ],
)
def test_severity(project, verdict, amplitude_mw, damping_percent, level):
    lines = [{"amplitude_mw": amplitude_mw}] if amplitude_mw else []
    assert (
        severity_of({"verdict": verdict, "line_mw": lines, "damping_percent": damping_percent}, project).level == level
    )


def test_two_peoples_conclusions_are_both_kept(browser, recording):
    url = reverse("recording-conclude", args=[recording.pk])
    browser.post(url, {"conclusions": "First thoughts", "based_on": ""})
    page = browser.post(url, {"conclusions": "Second thoughts", "based_on": ""}).text
    assert "First thoughts\n\nSecond thoughts" in page and fresh(recording).conclusions == "First thoughts"


def test_users_text_stays_text(browser, project, owner, uploaded):
    content = pmu_csv().replace(b"101 VM", HOSTILE.encode()).replace(b"bus=101;", b"bus=<b>101;")
    recording = uploaded("<b>name.csv", content).recordings.get()
    add_label(
        recording, owner, start_s=1, end_s=9, verdict="forced", note=HOSTILE, source_bus="<b>", channels=[HOSTILE]
    )
    Recording.objects.update(conclusions=HOSTILE)
    routes = ["recording", "labels", "report", "recording-settings", "recording-delete"]
    for url in [project.get_absolute_url(), *(reverse(route, args=[recording.pk]) for route in routes)]:
        page = browser.get(url).text
        assert not re.search("<img src=x|<b>101|<b>name", page), url
    assert waveforms(browser, recording, channels=0)["data"][0]["name"] == html.escape(HOSTILE, quote=False)
    assert f"'{HOSTILE}" in browser.get(reverse("labels-export", args=[project.pk])).text
