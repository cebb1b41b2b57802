"""Setting monitors up, their pages, and what they keep."""

from datetime import timedelta

import pytest
from django.utils import timezone

from oscweb.monitoring import monitors
from oscweb.monitoring.models import Alert, Destination, LoggedEvent, Minute, ModeEstimates, Monitor, Problem, Scan
from tests.web.monitoring.conftest import at, sighting, update, window


def test_only_an_administrator_points_oscweb_anywhere(project, owner, monitor, browser, api):
    rest, folder, here = api(owner), monitor.source, f"/projects/{project.pk}"
    given = {"project": project.pk, "name": "New"}
    form = {"name": "New", "folder": folder, "source": folder, "url": "json://127.0.0.1:1", "retention_days": 1}
    refused = [
        rest.post("/api/v1/monitors/", given | {"source": folder}),
        rest.patch(f"/api/v1/monitors/{monitor.pk}/", {"name": "New"}),
        rest.post("/api/v1/scans/", given | {"folder": folder}),
        rest.post("/api/v1/destinations/", given | {"url": form["url"]}),
        *(browser.post(f"{here}/{page}/", form) for page in ("monitors/add", "events/scans", "alerts/destinations")),
        browser.post(f"/monitors/{monitor.pk}/change/", form),
    ]
    assert {response.status_code for response in refused} == {403}
    run = {"project": project.pk, "kind": "scan", "settings": {"folder": folder}}
    assert rest.post("/api/v1/runs/", run).status_code == 400
    assert (Monitor.objects.get().name, Scan.objects.count(), Destination.objects.count()) == ("West PDC", 0, 0)
    assert folder not in browser.get(monitor.get_absolute_url()).text + rest.get("/api/v1/monitors/").text
    assert rest.post(f"/api/v1/monitors/{monitor.pk}/pause/").json()["state"] == "paused"


@pytest.mark.parametrize("source", ["pmu:4712", "relative/folder", "{files}/absent", "{files}", "{files}/../.."])
def test_a_source_that_cannot_be_followed_is_refused(source, project, administrator, api, files_dir):
    given = {"project": project.pk, "name": "New", "source": source.format(files=files_dir)}
    response = api(administrator).post("/api/v1/monitors/", given)
    assert response.status_code == 400 and list(response.json()["error"]["fields"]) == ["source"]


def test_a_monitor_has_one_follower_who_lets_go_when_it_is_pointed_elsewhere(
    monitor, administrator, api, tmp_path_factory
):
    def change(**fields):
        assert api(administrator).patch(f"/api/v1/monitors/{monitor.pk}/", fields).status_code == 200
        return monitors.claim(monitor.pk)

    assert change(name="East") is None
    assert change(source=str(tmp_path_factory.mktemp("pdc"))).token > monitor.token
    assert change(enabled=False) is None
    assert change(name="West") is None


def test_named_bands_name_the_modes_that_were_found(episodes, monitor, project, browser, viewer, api):
    episodes.store(update(modes=[window(10 * number, 8 - number) for number in range(5)]))
    assert "Name it" in browser.get(f"/monitors/{monitor.pk}/trends/").text
    form = f"/projects/{project.pk}/monitors/modes/"
    assert browser.post(form, {"name": "Mode A", "low_hz": "0,25", "high_hz": "0.35"}).status_code == 302
    assert "overlaps" in browser.post(form, {"name": "Mode B", "low_hz": "0.3", "high_hz": "0.5"}).text
    [mode] = api(viewer).get(f"/api/v1/monitors/{monitor.pk}/modes/").json()["modes"]
    assert (mode["name"], [point["damping_percent"] for point in mode["track"]]) == ("Mode A", [8, 7, 6, 5, 4])


def test_retention_spares_events_and_open_alerts(episodes, monitor):
    episodes.store(update(finished=[sighting(0, 60)], modes=[window(0, 1)], problems=["A gap."]))
    Minute.objects.create(project=monitor.project, monitor=monitor, time=at(0), rms=[1], received_percent=100)
    pruned = (Minute, ModeEstimates, Problem)
    monitors.apply_retention()
    assert [model.objects.count() for model in (*pruned, Alert)] == [1, 1, 1, 2]
    long_ago = timezone.now() - timedelta(days=31)
    for model in (*pruned, Alert, LoggedEvent):
        model.objects.update(created_at=long_ago)
    Alert.objects.exclude(cleared_at=None).update(cleared_at=long_ago)
    (stray := monitor.scratch.with_name("of-a-deleted-monitor")).mkdir(parents=True)
    monitors.apply_retention()
    assert [model.objects.count() for model in pruned] == [0, 0, 0] and not stray.exists()
    assert Alert.objects.get().kind == "damping" and LoggedEvent.objects.get().excerpt_path.is_file()
