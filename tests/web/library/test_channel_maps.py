"""A recording's Settings: the channel map, what the project remembers, and what a rereading keeps."""

import json

import pytest
from django.urls import reverse

from oscweb.library.diagnoses import diagnose
from oscweb.library.labelling import new_label, save_new
from oscweb.library.models import ChannelMap, Recording
from oscweb.library.views import recording_settings
from tests.engine.terminal import MW, powers, table
from tests.engine.test_channel_map import COLUMNS, MAP
from tests.minute_files import minute_files
from tests.web.library.conftest import file
from tests.web.working import work


@pytest.fixture
def unnamed(uploaded, tmp_path):
    def upload(name="a.csv", scale=1, **choices):
        (path,) = table(tmp_path, "ch1,ch2,ch3,ch4", [*COLUMNS[:2], scale * COLUMNS[2], COLUMNS[3]])
        return uploaded(name, path.read_bytes(), **choices).recordings.get()

    return upload


def save(browser, recording, **fields):
    response = browser.post(reverse("recording-settings", args=[recording.pk]), {"name": recording.name, **fields})
    work()
    return response, Recording.objects.get(pk=recording.pk)


def test_a_map_is_uploaded_remembered_exported_and_forgotten(browser, unnamed):
    first = unnamed()
    url = reverse("recording-settings", args=[first.pk])
    assert "No channel is known to be a current" in browser.get(url).text
    _, first = save(browser, first, map=file("map.csv", MAP.encode("utf-16")))
    assert "1 can give MW, and 1 can help" in browser.get(url).text
    later = unnamed("b.csv", 2)
    assert powers(later.signal)[0] == pytest.approx(-2 * MW, rel=1e-3) and later.diagnosis
    exported = browser.get(url + "?download").content.decode("utf-8-sig")
    assert "ch4,current_angle,rad,7,7-8-1,,,entering" in exported
    assert browser.get(f"/api/v1/recordings/{later.pk}/channel-map/").content.decode("utf-8-sig") == exported
    save(browser, later, forget="on")
    assert not ChannelMap.objects.exists() and not powers(unnamed("c.csv", 3).signal)


def test_rest_takes_a_map_and_refuses_a_wrong_unit_at_once(browser, unnamed):
    recording = unnamed(options={"channel_map": MAP})
    url = f"/api/v1/recordings/{recording.pk}/"
    assert browser.get(url).json()["terminals"][0]["lacks_for_source"] is None
    refusal = browser.patch(url, {"options": {"units": ["ch1=kilo"]}}, "application/json")
    assert refusal.status_code == 400 and "use V, kV, pu" in refusal.text


def test_edits_survive_a_mistake_and_a_turn_of_the_page(browser, unnamed, monkeypatch):
    monkeypatch.setattr(recording_settings, "CHANNELS_A_PAGE", 2)
    recording = unnamed()
    first = {"channel": ["ch*", "ch1", "ch2"], "quantity": ["", "voltage", "other"], "bus": ["Oak", "", ""]}
    turned, _ = save(browser, recording, **first, unit=["", "kilo", ""], turn_to=2, base_mva=900)
    assert turned.context["pattern"]["bus"] == "Oak" and 'value="900"' in turned.text
    second = {"channel": ["ch*", "ch3", "ch4"], "bus": ["Oak", "", ""], "branch": ["", "Elm", ""], "page": 2}
    refused, recording = save(browser, recording, **second, edits=turned.context["edits"])
    assert "&#x27;kilo&#x27; is no unit of voltage" in refused.text and not recording.options
    assert refused.context["rows"][0]["branch"] == "Elm"
    back, _ = save(browser, recording, **second, edits=refused.context["edits"], turn_to=1)
    assert back.context["rows"][0]["unit"] == "kilo" and json.loads(back.context["edits"]) == {"ch3": {"branch": "Elm"}}
    _, recording = save(browser, recording, **first, unit=["", "KV", ""], edits=back.context["edits"])
    found = [(one.unit, one.bus, one.branch) for one in recording.signal.channels[::2]]
    assert found == [("kV", "Oak", None), ("", "Oak", "Elm")]


def test_a_corrected_rate_keeps_labels_and_the_span_on_their_samples(browser, owner, project, uploaded):
    rows = minute_files([0])["pmu_0.csv"].splitlines(keepends=True)
    recording = uploaded("a.csv", "".join(rows[:101] + rows[102:]).encode()).recordings.get()
    save_new([new_label(recording, owner, start_s=40, end_s=59.9, verdict="forced", frequency_hz=0.7)], owner)
    diagnose(recording, owner, {"start_s": 20.1, "end_s": 50.1})
    work()
    _, recording = save(browser, recording, rate_hz=20)
    label, scope = recording.labels.get(), recording.diagnosis.settings
    assert (label.start_s, label.end_s, label.frequency_hz) == pytest.approx((19.95, 29.9, 1.4))
    assert (scope["start_s"], scope["end_s"]) == pytest.approx((10, 25))

    dataset = project.dataset_set.create(name="Set")
    dataset.recordings.add(recording)
    content = b"".join(browser.get(reverse("dataset-export", args=[dataset.pk]) + "?format=npz"))
    assert uploaded("set.npz", content).settled
