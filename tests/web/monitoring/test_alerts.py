"""One alert for each episode and one when it clears, delivered to a real mail server and webhook."""

import io
import logging
from datetime import timedelta

import pytest
from django.utils import timezone

from benchmarks.receivers import TOKEN, mail_server, webhook
from oscweb.monitoring import alerts, delivery, monitors
from oscweb.monitoring.episodes import Episodes, Lost
from oscweb.monitoring.models import Alert, Delivery, Destination, LoggedEvent, Monitor, NamedMode
from tests.web.monitoring.conftest import at, forced, sighting, update, window


def deliver_all():
    while ids := list(delivery.due().values_list("pk", flat=True)):
        for delivery_id in ids * 2:
            delivery.deliver(delivery_id)


def states():
    return [(alert.kind, "cleared" if alert.cleared_at else "open") for alert in Alert.objects.order_by("pk")]


def watch(episodes, first_s, last_s, onset_s=None, **changes):
    """Data from `first_s` to `last_s`, in which an oscillation is seen if it has an onset."""
    for now_s in range(first_s + 5, last_s + 1, 5):
        seen = [] if onset_s is None else [sighting(max(onset_s, now_s - 40), now_s, **changes)]
        episodes.store(update(seen), 5)


@pytest.fixture
def add_destination(project, administrator, api):
    def add(url):
        response = api(administrator).post("/api/v1/destinations/", {"project": project.pk, "name": "Desk", "url": url})
        assert response.status_code == 201, response.json()
        return Destination.objects.get(pk=response.json()["id"])

    return add


def test_an_episode_sends_one_alert_and_one_all_clear_with_a_link(episodes, add_destination, browser):
    with mail_server() as mail, webhook() as hook:
        assert [add_destination(inbox.url).service for inbox in (mail, hook)] == ["Mail", "Webhook"]
        watch(episodes, 10, 120, onset_s=5)
        deliver_all()
        assert len(mail.messages) == len(hook.messages) == 1
        watch(episodes, 120, 200)
        episodes.store(update(finished=[sighting(4, 121)]))
        deliver_all()
    alert, entry = Alert.objects.get(), LoggedEvent.objects.get()
    assert (entry.start_time, entry.end_time, entry.excerpt_path.is_file()) == (at(4), at(121), True)
    assert mail.titles == hook.titles == [f"OscWeb alert {alert.pk}{stage}: {alert}" for stage in ("", " cleared")]
    assert alert.title.startswith("Forced oscillation at 0.8 Hz") and "bus 101" in alert.text
    assert all(f"http://testserver/alerts/{alert.pk}/" in message.text for message in mail.messages + hook.messages)
    assert hook.messages[0].path == f"/hooks/{TOKEN}?key={TOKEN}"
    assert browser.get(alert.get_absolute_url()).text.count("Delivered") == 4


def test_a_lost_worker_or_a_gap_repeats_no_alert(episodes, monitor):
    watch(episodes, 10, 60, onset_s=5)
    Monitor.objects.update(lease_ends_at=timezone.now())
    successor = Episodes(monitors.claim(monitor.pk))
    with pytest.raises(Lost):
        watch(episodes, 60, 65, onset_s=5)
    successor.store_again(update(finished=[sighting(5, 60)]))
    watch(successor, 900, 910)
    watch(successor, 910, 950, onset_s=900)
    assert states() == [("oscillation", "open")]
    assert LoggedEvent.objects.get().end_time == at(950)
    watch(successor, 950, 1100)
    watch(successor, 1100, 1120, onset_s=1095)
    assert states() == [("oscillation", "cleared"), ("oscillation", "open")]
    assert len({entry.group for entry in LoggedEvent.objects.all()}) == 1


def test_only_what_is_past_both_thresholds_raises_an_alert(episodes, project):
    watch(episodes, 10, 20, onset_s=5, verdict="natural", damping_percent=9.0, frequency_hz=0.3)
    project.amplitude_threshold_mw = 200
    project.save()
    watch(episodes, 20, 30, onset_s=15)
    assert (LoggedEvent.objects.count(), states()) == (2, [])
    project.amplitude_threshold_mw = 20
    project.save()
    watch(episodes, 30, 35, onset_s=15)
    assert states() == [("oscillation", "open")]


def test_an_event_that_is_found_after_its_end_is_alerted_and_cleared(episodes):
    for _ in range(2):
        episodes.store(update(finished=[sighting(0, 300)]))
        watch(episodes, 600, 700)
    assert states() == [("oscillation", "cleared")]
    assert len(list(LoggedEvent.objects.get().excerpt_path.parent.iterdir())) == 1
    assert forced()[0].channels[0].name in LoggedEvent.objects.get().excerpt_path.read_text()


def test_a_slow_oscillation_stays_open_between_its_blocks(episodes):
    for end_s in [300] * 60 + [600] * 60:
        episodes.store(update([sighting(0, end_s)]), 5)
    assert states() == [("oscillation", "open")]


def test_a_look_that_misjudges_the_frequency_is_no_second_episode_but_a_second_tone_is(episodes):
    watch(episodes, 10, 20, onset_s=5)
    watch(episodes, 20, 25, onset_s=5, frequency_hz=0.69, amplitude=500)
    assert LoggedEvent.objects.get().frequency_hz == pytest.approx(0.8, abs=0.01)
    episodes.store(update([sighting(5, 30, frequency_hz=0.65), sighting(5, 30)]), 5)
    assert states() == [("oscillation", "open")] * 2


def test_damping_alerts_only_when_it_is_surely_low_and_does_not_flap(episodes, project):
    NamedMode.objects.create(project=project, name="North–South A", low_hz=0.25, high_hz=0.35)
    expected = {6: [], 2.5: [], 2: ["open"], 3.4: ["open"], 1.9: ["open"], 5: ["cleared"]}
    for number, (damping_percent, raised) in enumerate(expected.items()):
        episodes.store(update(modes=[window(10 * number, damping_percent)] * 2))
        assert [state for _, state in states()] == raised
    episodes.store(update(modes=[window(20, 2)]))
    assert Alert.objects.get().title == "Damping of North–South A is down to 2.0% on West PDC"


def test_a_mode_that_is_no_longer_seen_clears(episodes):
    episodes.store(update(modes=[window(0, 1), window(600, 8, frequency_hz=0.9)]))
    assert states() == [("damping", "open")]
    episodes.store(update(modes=[window(610 + 10 * n, 8, frequency_hz=0.9) for n in range(12)]))
    assert states() == [("damping", "cleared")]


def test_silence_is_alerted_once_and_clears_when_data_comes_or_the_monitor_is_paused(monitor):
    long_ago = timezone.now() - timedelta(hours=1)
    alerts.check_silence()
    for heard_at in (None, long_ago, timezone.now(), timezone.now(), long_ago):
        Monitor.objects.update(started_at=long_ago, heard_at=heard_at)
        alerts.check_silence()
    assert states() == [("silence", "cleared"), ("silence", "open")]
    monitor.enabled = False
    monitors.save(monitor)
    alerts.check_silence()
    assert states() == [("silence", "cleared")] * 2


@pytest.mark.parametrize(("receiver", "cause"), [(webhook, "HTTP status 503"), (mail_server, "did not take it")])
def test_a_failed_delivery_is_shown_and_retried_in_order(receiver, cause, episodes, add_destination, browser):
    with receiver() as inbox:
        add_destination(inbox.url)
        inbox.is_down = True
        watch(episodes, 10, 20, onset_s=5)
        watch(episodes, 20, 100)
        deliver_all()
        assert [(one.attempts, one.state) for one in Delivery.objects.all()] == [(1, "retrying"), (0, "sending")]
        page = Alert.objects.get().get_absolute_url()
        assert cause in browser.get(page).text
        inbox.is_down = False
        browser.post(f"{page}retry/")
        deliver_all()
    assert ["cleared" in title for title in inbox.titles] == [False, True]


def test_people_acknowledge_alerts(episodes, project, editor, viewer, client, api):
    watch(episodes, 10, 20, onset_s=5)
    alert = Alert.objects.get()
    assert api(viewer).post(f"/api/v1/alerts/{alert.pk}/acknowledge/").status_code == 403
    client.force_login(editor)
    watch(episodes, 20, 30, onset_s=15, frequency_hz=2.0)
    page = client.post(f"/projects/{project.pk}/alerts/acknowledge/", {"latest": alert.pk}, follow=True).text
    assert page.count(">Acknowledge<") == 1
    listed = api(viewer).get("/api/v1/alerts/?acknowledged=true").json()["results"]
    assert [(one["id"], one["acknowledged_by"]) for one in listed] == [(alert.pk, "editor")]


def test_a_destination_s_secret_is_never_shown_again(project, administrator, browser, api, episodes, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(server_log := io.StringIO())])
    form, rest = f"/projects/{project.pk}/alerts/destinations/", api(administrator)
    with webhook() as hook:
        shown = [
            browser.post(form, {"name": "", "url": hook.url}),
            browser.post(form, {"name": "Desk", "url": f"nothing://{TOKEN}"}),
            rest.post("/api/v1/destinations/", {"project": project.pk, "name": "Desk", "url": f"nothing://{TOKEN}"}),
            browser.post(form, {"name": "Desk", "url": hook.url}, follow=True),
        ]
        test = f"/api/v1/destinations/{Destination.objects.get().pk}/test/"
        assert rest.post(test).status_code == 204 and hook.titles == ["OscWeb: a test"]
        hook.is_down = True
        watch(episodes, 10, 20, onset_s=5)
        deliver_all()
        shown += [rest.post(test), browser.get(Alert.objects.get().get_absolute_url())]
    shown += [rest.get(f"/api/v1/{path}/") for path in ("destinations", "alerts")]
    assert [response.status_code for response in shown] == [200, 200, 400, 200, 400, 200, 200, 200]
    assert not any(TOKEN in response.text or "127.0.0.1" in response.text for response in shown)
    assert "127.0.0.1" not in server_log.getvalue()
