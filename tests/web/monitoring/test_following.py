"""The real finder behind a monitor and behind a scan."""

import threading
from contextlib import contextmanager

import pytest
from django.db import connection

from benchmarks.trial.services import wait_until
from engine.formats.c37118.configuration import configuration_frames
from engine.formats.c37118.frames import Kind
from engine.formats.csv_export import write_csv
from engine.signals.preparation import prepare
from engine.simulation.archive import START, Archive, Episode
from engine.streams.replay import Replay
from engine.streams.stations import as_stream
from oscweb.library.models import Upload
from oscweb.monitoring import monitors, tasks
from oscweb.monitoring.following import Follower
from oscweb.monitoring.models import Alert, LoggedEvent, Monitor, Scan
from oscweb.runs.models import Run
from tests.web.monitoring.conftest import forced
from tests.web.working import work


@contextmanager
def following(monitor):
    stopping = threading.Event()

    def follow():
        Follower(monitors.claim(monitor.pk)).run(stopping)
        connection.close()

    (thread := threading.Thread(target=follow)).start()
    try:
        yield
    finally:
        stopping.set()
        for one in [thread, *(one for one in threading.enumerate() if one.name.startswith("monitor "))]:
            one.join()


def write(pieces, folder):
    for piece in pieces:
        write_csv(piece, folder / f"{piece.start_time:%H%M%S}.csv")


@pytest.mark.django_db(transaction=True)
def test_a_folder_s_monitor_alerts_once_across_a_restart(project, browser, tmp_path_factory):
    archive, folder = Archive(480, events=0), tmp_path_factory.mktemp("pdc")
    archive.episodes = [Episode("forced", 0, 1, 0.7, 130, 330, 30)]
    pieces = list(archive.pieces(60))
    monitor = monitors.save(Monitor(project=project, name="PDC", source=str(folder)))
    write(pieces[:3], folder)
    (folder / "000130.csv").write_text("Sorry, the export failed.")
    with following(monitor):
        wait_until(Alert.objects.exists)
        wait_until(lambda: Monitor.objects.get().state == "receiving")
    # As if it were killed before it noted how far it had read.
    Monitor.objects.update(seen_until_s=None)
    write(pieces[3:], folder)
    with following(monitor):
        wait_until(lambda: Alert.objects.get().cleared_at)
        browser.post(f"/monitors/{monitor.pk}/switch/")
        wait_until(lambda: LoggedEvent.objects.get().excerpt)
    entry = LoggedEvent.objects.get()
    assert entry.source.startswith("Plant2") and entry.frequency_hz == pytest.approx(0.7, abs=0.02)
    assert [(time - START).total_seconds() for time in (entry.start_time, entry.end_time)] == pytest.approx(
        [130, 330], abs=15
    )
    assert "000130.csv" in browser.get(monitor.get_absolute_url()).text
    assert "Band RMS" in browser.get(f"/monitors/{monitor.pk}/trends/").text


@pytest.mark.django_db(transaction=True)
def test_a_stream_s_monitor_shows_its_data_and_its_successor_reads_what_it_kept(project, browser, owner, api):
    configuration, values = as_stream(prepare(forced()[0]))
    with Replay(configuration, values) as replay:
        monitor = monitors.save(Monitor(project=project, name="PDC", source=replay.address))
        with following(monitor):
            wait_until(lambda: monitor.glance and Monitor.objects.get().state == "receiving")
    for name, count in {"last-minutes": 3, "band-rms": 4}.items():
        assert len(browser.get(f"/monitors/{monitor.pk}/charts/{name}/").json()["data"]) == count
    assert api(owner).get(f"/api/v1/monitors/{monitor.pk}/live/").json()["live"]["received_percent"] > 90
    # What a killed worker leaves: frames that nobody has concluded anything from.
    frames = configuration_frames(configuration, Kind.CONFIGURATION_3)
    frames += replay.layout.encode(START.timestamp() + forced()[0].time_s, values)
    (kept := monitor.scratch / "1.c37").write_bytes(b"".join(frames))
    with following(monitor):
        wait_until(lambda: not list(monitor.scratch.rglob(kept.name)) and LoggedEvent.objects.exists())
    entry = LoggedEvent.objects.get()
    assert (entry.verdict, entry.excerpt_path.is_file(), Alert.objects.count()) == ("forced", True, 0)


def test_a_scan_in_parts_finds_what_a_scan_in_one_does(project, administrator, browser, api, tmp_path_factory):
    archive, folder, rest = (
        Archive(6 * 3600, 3, 5, events=6, seed=1),
        tmp_path_factory.mktemp("days"),
        api(administrator),
    )
    write(archive.pieces(1800), folder)
    (folder / "000001.csv").write_text("Sorry, the export failed.")
    browser.post(f"/projects/{project.pk}/events/scans/", {"name": "Whole", "folder": folder})
    split = rest.post(
        "/api/v1/scans/", {"project": project.pk, "name": "Split", "folder": str(folder), "parts": 2}
    ).json()
    assert rest.post(f"/api/v1/scans/{split['id']}/cancel/").json()["state"] == "cancelled"
    assert len(rest.post(f"/api/v1/scans/{split['id']}/resume/").json()["runs"]) == 2
    assert "waiting for" in browser.get(f"/events/scans/{split['id']}/").text
    work("training")
    tasks.gather_scans()
    # As after a worker that was killed just before it had finished.
    Scan.objects.update(finished_at=None, lease_ends_at=None)
    tasks.gather_scans()
    Run.objects.all().delete()
    whole, parts = (
        [(one.start_time, one.frequency_hz, one.group) for one in scan.events.all()] for scan in Scan.objects.all()
    )
    assert whole == parts and LoggedEvent.objects.counted().count() == len(whole) == len(archive.episodes)
    assert len({group for *_, group in whole}) == len({episode.group for episode in archive.episodes})
    assert all(entry.excerpt_path.is_file() for entry in LoggedEvent.objects.all())
    page = browser.get(f"/events/scans/{split['id']}/").text
    assert "6 events" in page and page.count("000001.csv</td>") == 1
    opened, again = (rest.post(f"/api/v1/scans/{split['id']}/open/").json() for _ in range(2))
    assert opened == again and opened["left"] == 0
    assert Upload.objects.filter(dataset=opened["dataset"]).count() == Run.objects.count() == 6
    modes = rest.get(f"/api/v1/scans/{split['id']}/modes/").json()["modes"]
    assert [mode["frequency_hz"] for mode in modes] == pytest.approx(archive.modes_hz, rel=0.03)
