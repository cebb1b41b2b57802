"""Three phases as one signal, several recorders, and the source by its power at the sidebands."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.diagnosis import diagnose
from engine.errors import InputError
from engine.formats import ReadOptions
from engine.formats.naming import describe
from engine.formats.reading import Reading
from engine.formats.recorders import join_recorders
from engine.localization.sources import locate
from engine.recording import Channel, Quantity, Recording
from engine.signals.preparation import open_prepared, prepare
from engine.signals.sidebands import measure_sidebands

CLOCK = datetime(2026, 1, 1, tzinfo=UTC)
# What each feeder draws from the bus, at the fundamental and at the tone. WF2 alone has a negative resistance.
FEEDERS = {"LOAD": (1, 1), "WF1": (-1, 0.4 - 1j), "WF2": (-1, -2 - 1.5j), "LINE": (1, 0.6 + 2.5j)}


def grown(time_s):
    return np.minimum(0.001 * np.exp(2.5 * (time_s - 0.5)), 0.04)


def phases(time_s, tone_hz, gains=(1, 1), mains_hz=60, size=grown):
    vector = gains[0] * np.exp(2j * np.pi * mains_hz * time_s)
    vector += gains[1] * size(time_s) * np.exp(2j * np.pi * tone_hz * time_s)
    noise = np.random.default_rng(len(time_s)).normal(0, 3e-4, (3, len(time_s)))
    return np.outer(np.exp(-2j * np.pi * np.arange(3) / 3), vector).real + noise


def bus(tone_hz, feeders=FEEDERS, sign=1, order="ABC", rate_hz=1920, **more):
    time_s = np.arange(4 * rate_hz) / rate_hz
    signals = {"POI V{} (kV)": 280 * phases(time_s, tone_hz, **more)}
    signals |= {f"{name} I{{}} (A)": sign * 470 * phases(time_s, tone_hz, y, **more) for name, y in feeders.items()}
    channels = tuple(describe(name.format(phase)) for name in signals for phase in order)
    return prepare(Recording(time_s, np.vstack([*signals.values()]), rate_hz, channels))


def first(event):
    return event["sources"][0]["bus"], event["sources"][0]["beyond"]


@pytest.mark.parametrize(("tone_hz", "band"), [(24, "Sub"), (96, "Super")])
def test_the_headline_names_the_tone_and_the_plant(tone_hz, band):
    found = diagnose(bus(tone_hz))
    [event] = found.events
    assert found.summary.startswith(
        f"{band}-synchronous oscillation at {tone_hz} Hz in the waveforms (36 Hz in the phasors), growing. "
        "An unstable control at WF2 feeds it."
    )
    assert event["frequency_hz"] == pytest.approx(36, abs=0.05)
    main, mirror = event["waveform"]["sidebands"]
    assert main["amplitude"] == pytest.approx(470 * 0.04 * abs(0.6 + 2.5j), rel=0.01) and mirror["percent"] < 0.05
    for plant in event["waveform"]["plants"]:
        admittance, at = FEEDERS[plant["bus"]][1], plant["sidebands"][0]
        assert complex(at["resistance"], at["reactance"]) == pytest.approx(280e3 / 470 / admittance, rel=0.01)
        assert at["power"] == pytest.approx(-1.5 * 280 * 470 * 0.04**2 * admittance.real, rel=0.02)
    assert len(event["waveform"]["plants"]) == 4


@pytest.mark.parametrize(
    ("mains_hz", "tone_hz", "listed_hz"), [(60, 2, 58), (50, 46, 4), (50, -35, 15), (60, 130, 130), (50, 820, 820)]
)
def test_a_tone_anywhere_in_the_band_is_one_event(mains_hz, tone_hz, listed_hz):
    [event] = diagnose(bus(tone_hz, {"WF2": FEEDERS["WF2"]}, mains_hz=mains_hz)).events
    main = event["waveform"]["sidebands"][0]
    assert (event["frequency_hz"], main["frequency_hz"]) == pytest.approx((listed_hz, abs(tone_hz)), abs=0.1)
    assert (main["sequence"], main["percent"]) == (
        "positive" if tone_hz > 0 else "negative",
        pytest.approx(10, rel=0.03),
    )
    assert first(event) == ("WF2", None)


@settings(max_examples=12)
@given(st.floats(3, 55), st.sampled_from([1, -1]), st.sampled_from(["ABC", "ACB"]), st.sampled_from([1, -1]))
def test_neither_the_currents_direction_nor_the_phases_order_matters(swing_hz, side, order, sign):
    recording = bus(60 + side * swing_hz, sign=sign, order=order, rate_hz=960)
    event = locate(recording, 1, 4, swing_hz)
    assert first(event) == ("WF2", None)
    assert event["waveform"]["frequency_hz"] == pytest.approx(60 + side * swing_hz, abs=0.02)


def test_plants_that_all_take_power_in_point_to_the_grid():
    event = locate(bus(24, {"WF1": FEEDERS["WF1"], "WF3": (-1, 0.8 + 1j)}), 1, 4, 36)
    assert first(event) == ("POI", "terminal") and event["localization"]["origin"] == "grid"


def test_voltages_between_phases_give_the_same_power():
    recording = bus(24)
    names = [f"POI V{pair} (kV)" for pair in ("AB", "BC", "CA")]
    channels = [Channel(name, Quantity.VOLTAGE, "kV", "POI") for name in names]
    channels += [describe(channel.name) for channel in recording.channels[3:15]]
    values = recording.values[:15].copy()
    values[:3] -= np.roll(values[:3], -1, axis=0)
    between = prepare(Recording(recording.time_s, values, recording.rate_hz, tuple(channels)))
    np.testing.assert_allclose(between.values[-2:].mean(axis=1), recording.values[-2:].mean(axis=1), atol=0.1)
    powers = [locate(one, 1, 4, 36)["waveform"]["plants"][0]["sidebands"][0]["power"] for one in (between, recording)]
    assert powers[0] == pytest.approx(powers[1], rel=0.01)


def test_numbered_channels_are_phases_only_if_they_are_balanced():
    time_s = np.arange(1920) / 1920
    balanced = phases(time_s, 24)
    channels = tuple(Channel(f"CH{number}", Quantity.CURRENT, "A") for number in (1, 2, 3))
    counts = [
        len(prepare(Recording(time_s, values, 1920, channels)).channels) for values in (balanced, balanced[[0, 0, 0]])
    ]
    assert counts == [3 + 3, 3 + 9]


def test_a_single_phase_still_names_the_plant():
    recording = bus(24)
    channels = tuple(describe(channel.name) for channel in recording.channels[:15:3])
    alone = prepare(Recording(recording.time_s, recording.values[:15:3], recording.rate_hz, channels))
    event = diagnose(alone).events[0]
    assert first(event) == ("WF2", None) and event["waveform"]["sidebands"][0]["sequence"] is None
    assert event["waveform"]["frequency_hz"] == pytest.approx(24, abs=0.05)


def test_noise_has_no_sidebands():
    assert measure_sidebands(bus(24, size=np.zeros_like), 1, 4, 36) is None


def recorder(station, admittances, rate_hz, start_s, end_s, late_s=0.0, sign=1):
    time_s = np.arange(start_s, end_s, 1 / rate_hz)
    values = np.vstack([280 * phases(time_s, 24), sign * 470 * phases(time_s, 24, admittances)])
    channels = [
        Channel(letter + phase, quantity, unit, station)
        for letter, quantity, unit in (("V", Quantity.VOLTAGE, "kV"), ("I", Quantity.CURRENT, "A"))
        for phase in "ABC"
    ]
    return Reading(time_s - start_s, values, tuple(channels), CLOCK + timedelta(seconds=start_s + late_s), (), rate_hz)


@pytest.mark.parametrize(("late_s", "sign"), [(0, 1), (0.304, -1), (3600, 1)])
def test_recorders_are_joined_whatever_their_rates_clocks_and_directions(late_s, sign):
    parts = {
        "a.cfg": recorder("Alder", (-1, 0.4 - 3j), 2400, 0, 4),
        "b.cfg": recorder("Birch", FEEDERS["WF2"], 1920, 0.31, 3.7, late_s, sign),
        "c.cfg": recorder("Cedar", (-0.5, 0.2), 1000, 0.1, 3.1, sign=-1),
    }
    recording = prepare(join_recorders(parts).finished(ReadOptions()))
    assert (recording.rate_hz, recording.start_time, recording.channels[6].name) == (2400, CLOCK, "Birch VA")
    assert not [finding for finding in recording.findings if finding.kind == "dropout"]
    cedar = recording.span(0.11, 3.09)
    exact = 280 * phases(recording.time_s, 24)[0, cedar]
    np.testing.assert_allclose(recording.values[12, cedar], exact, atol=0.7)
    assert recording.filled[12, : cedar.start - 30].all() and not recording.filled[12, cedar].any()
    assert "growing. An unstable control at Birch feeds it." in diagnose(recording).summary


def test_recorders_may_use_different_units():
    source = recorder("Birch", FEEDERS["WF2"], 1000, 0, 4)
    in_ka = tuple(replace(channel, unit={"kV": "V", "A": "kA"}[channel.unit]) for channel in source.channels)
    source = replace(source, channels=in_ka, values=source.values * np.repeat([1e3, 1e-3], 3)[:, None])
    parts = {"a": recorder("Alder", (-1, 0.4 - 3j), 1000, 0, 4, sign=-1), "b": source}
    event = locate(prepare(join_recorders(parts).finished(ReadOptions())), 1, 4, 36)
    assert first(event) == ("Birch", None)
    assert event["waveform"]["plants"][0]["sidebands"][0]["power"] == pytest.approx(3 * 280 * 470 * 0.04**2, rel=0.02)


@pytest.mark.parametrize(("start_s", "end_s", "decay_s"), [(0.19, 0.32, 0.02), (1.4, 1.49, 0.08)])
def test_a_faults_dip_and_offset_are_no_oscillation(start_s, end_s, decay_s):
    time_s = np.arange(0, 2 * end_s, 1 / 1920)
    on, wave = (time_s > start_s) & (time_s < end_s), phases(time_s, 24, size=np.zeros_like)
    offset = wave[:, [on.argmax()]] * np.exp(-abs(time_s - start_s) / decay_s)
    channels = recorder("Alder", (1, 1), 1000, 0, 1).channels
    values = np.vstack([280 * wave * (1 - 0.7 * on), 470 * (wave + 9 * on * (wave - offset))])
    assert diagnose(prepare(Recording(time_s, values, 1920, channels))).events == []


def test_one_stations_records_of_other_times_are_not_one_event():
    record = recorder("Alder", (1, 1), 1000, 0, 1)
    with pytest.raises(InputError, match="different times"):
        join_recorders({"a": record, "b": replace(record, start_time=CLOCK + timedelta(hours=1))})


@pytest.mark.parametrize("record", ["1.[cd]*", "5.*", "keating*"])
def test_relay_records_of_plain_faults_hold_no_oscillation(shared_data, record):
    assert diagnose(open_prepared(sorted((shared_data / "comtrade/field").glob(record)))).events == []
