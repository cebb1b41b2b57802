"""What field recordings hold: broad swings, ramps, long records, and artefacts that are no events."""

from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from scipy import signal

from benchmarks.plant_records import draw_plant_record
from engine.diagnosis import diagnose
from engine.events.finder import find_events
from engine.events.tables import event_tables
from engine.recording import Channel, Quantity, Recording
from engine.signals.preparation import open_prepared, prepare
from tests.engine.oscillations import resonance, times, tone

QUANTITIES = {
    "MW": Quantity.ACTIVE_POWER,
    "kW": Quantity.ACTIVE_POWER,
    "Mvar": Quantity.REACTIVE_POWER,
    "kV": Quantity.VOLTAGE,
    "deg": Quantity.VOLTAGE_ANGLE,
    "Hz": Quantity.FREQUENCY,
    "": Quantity.OTHER,
}
T = times(300)


def metered(time_s, *columns, seed=0):
    """Each column is its unit, its values and its meter's noise."""
    rng = np.random.default_rng(seed)
    channels = tuple(Channel(f"x{row}", QUANTITIES[unit], unit) for row, (unit, _, _) in enumerate(columns))
    values = np.array([wave + rng.normal(0, noise, len(time_s)) for _, wave, noise in columns])
    return prepare(Recording(time_s, values, round(1 / time_s[1], 6), channels))


def flows(time_s, swing_mw, seed=0):
    return metered(time_s, *(("MW", 500 + share * swing_mw, 0.2) for share in (1, -0.6, 0.3)), seed=seed)


def random_swing(time_s, frequency_hz, damping_percent, seed=0):
    wave = resonance(time_s, np.random.default_rng(seed).normal(size=len(time_s)), frequency_hz, damping_percent)
    return wave / wave.std()


@pytest.mark.parametrize("unit", ["MW", "kW", ""])
@pytest.mark.parametrize("seed", range(3))
def test_a_large_swing_is_an_event_however_well_damped(unit, seed):
    time_s = times(60)
    swing = 9 * random_swing(time_s, 1.3, 8, seed)
    [event] = find_events(metered(time_s, (unit, 500 + swing, 0.2), seed=seed))
    assert event.frequency_hz == pytest.approx(1.3, rel=0.1)
    assert 2 * abs(event.phasors[0]) == pytest.approx(np.ptp(swing), rel=0.25)
    assert 3 < event.damping_percent < 16


def test_the_same_mode_at_its_usual_size_is_none():
    assert find_events(flows(T, random_swing(T, 1.3, 8))) == []


def test_a_swing_is_found_while_the_unit_ramps():
    time_s = times(90)
    [event] = find_events(
        flows(time_s, 3 * np.clip(time_s - 20, 0, 50) + 8 * random_swing(time_s, 1.1, 6) * (abs(time_s - 40) < 18))
    )
    assert (event.frequency_hz, event.start_s, event.end_s) == (
        pytest.approx(1.1, rel=0.1),
        pytest.approx(22, abs=3),
        pytest.approx(58, abs=3),
    )


@pytest.mark.parametrize("seed", range(12))
def test_a_plants_first_event_is_its_swing(seed):
    record = draw_plant_record(np.random.default_rng([31, seed]))
    assert find_events(prepare(record.recording))[0].frequency_hz == pytest.approx(record.frequency_hz, rel=0.15)


def test_an_event_is_sized_and_ranked_in_the_quantity_that_swings():
    time_s = times(900, 5)
    var = tone(time_s, 0.11, 200, 700)
    columns = [
        ("MW", 30 + 0.4 * var + 2 * tone(time_s, 0.024), 0.05),
        ("Mvar", 15 + 40 * var, 0.2),
        ("kV", 134 + 0.8 * var, 0.02),
    ]
    first, second = map(event_tables, find_events(metered(time_s, *columns)))
    assert (first["amplitude"], first["unit"], second["unit"]) == (pytest.approx(40, rel=0.03), "Mvar", "MW")
    assert {swing["unit"]: swing["amplitude"] for swing in first["swings"]} == pytest.approx(
        {"MW": 0.4, "Mvar": 40, "kV": 0.8}, rel=0.05
    )


def test_kilowatts_are_listed_as_megawatts_for_the_thresholds():
    [event] = map(event_tables, find_events(metered(T, ("kW", 9e4 + 15e3 * tone(T, 0.8, 50, 150), 100))))
    assert (event["unit"], event["line_mw"][0]["amplitude_mw"]) == ("kW", pytest.approx(15, rel=0.03))


@pytest.mark.parametrize("duration_s", [3500, 5200])
def test_neither_length_nor_a_distant_event_changes_an_event(duration_s):
    time_s = times(duration_s, 5)
    events = find_events(flows(time_s, 150 * tone(time_s, 1.2, 300, 360) + 2 * tone(time_s, 0.7, 2700, 3300)))
    found = [(event.frequency_hz, event.start_s, event.end_s, abs(event.phasors[0])) for event in events]
    assert np.array(found) == pytest.approx(np.array([(1.2, 300, 360, 150), (0.7, 2700, 3300, 2)]), rel=0.15)


def test_a_long_event_and_a_slow_one_cross_blocks_whole_and_in_clock_time():
    time_s = times(2000)
    recording = flows(time_s, 12 * tone(time_s, 0.9, 400, 1500) + 6 * tone(time_s, 0.04, 600, 1800))
    # The clocks go forward 1,200 s in.
    found = diagnose(replace(recording, start_time=datetime(2025, 3, 30, 1, 40, tzinfo=ZoneInfo("Europe/Paris"))))
    fast, slow = found.events
    assert (fast["start_time"][:16], fast["end_time"][:15], fast["end_time"][-6:]) == (
        "2025-03-30T01:46",
        "2025-03-30T03:0",
        "+02:00",
    )
    assert (fast["end_s"], fast["verdict"]) == (pytest.approx(1500, abs=2), "forced")
    assert (slow["frequency_hz"], slow["amplitude"]) == pytest.approx((0.04, 6), rel=0.03)
    assert "too slow" not in str(slow["caveat"])
    track = found.curves["tracks"][0]
    assert (np.diff(track["time_s"]) > 0).all() and track["time_s"][[0, -1]] == pytest.approx([400, 1500], abs=10)
    spectrum = found.curves["spectrum"]
    assert spectrum["frequency_hz"][np.argmax(spectrum["power_db"] - spectrum["ambient_db"])] == pytest.approx(
        0.9, rel=0.02
    )


def test_thirty_bursts_are_thirty_events():
    time_s = times(2400, 5)
    bursts = sum(10 * tone(time_s, 0.7, start_s, start_s + 30) for start_s in range(30, 2400, 79))
    events = find_events(flows(time_s, bursts))
    assert sorted(event.start_s for event in events) == pytest.approx(range(30, 2400, 79), abs=2)


def test_angles_that_drift_hide_nothing():
    time_s = times(3000, 5)
    angles = [
        ("deg", (7.2 * time_s + share * tone(time_s, 0.7, 2900, 2960) + 180) % 360 - 180, 0.005) for share in (1, -0.6)
    ]
    [event] = find_events(metered(time_s, *angles))
    assert (event.frequency_hz, abs(event.phasors[0])) == pytest.approx((0.7, 1), rel=0.05)


def test_garbage_is_bridged_and_hides_nothing():
    power = 500 + 20 * tone(T, 0.7, 30, 90)
    power[7000:7005] = [9.1e5, 9.9e5, 9.3e5, 9.7e5, 9.5e5]
    recording = metered(T, ("MW", power, 0.3))
    assert np.flatnonzero(recording.filled).tolist() == list(range(7000, 7005))
    assert [round(event.frequency_hz, 2) for event in find_events(recording)] == [0.7]


def test_a_weak_mode_in_noise_is_not_said_to_be_undamped():
    time_s = times(3600, 5)
    events = find_events(flows(time_s, 4 * random_swing(time_s, 0.25, 2.5)))
    assert events and all(1 < event.damping_percent < 5 for event in events)


def test_faint_tones_give_way_to_an_event_but_are_listed_alone():
    hum = 0.3 * tone(T, 4.6)
    assert [round(event.frequency_hz, 1) for event in find_events(flows(T, hum + 9 * tone(T, 0.8, 100, 160)))] == [0.8]
    assert [round(event.frequency_hz, 1) for event in find_events(flows(T, hum))] == [4.6]


def test_a_sawtooth_load_is_not_taken_for_steps():
    assert find_events(flows(T, 8 * signal.sawtooth(2 * np.pi * 0.1 * T)))[0].frequency_hz == pytest.approx(
        0.1, rel=0.02
    )


ON = T < 140
ARTEFACTS = {
    "milliseconds": [("", np.round(1000 * T) % 1000, 0), ("MW", 500 + 0 * T, 0.2)],
    "seconds and frames": [("", T // 1 % 60, 0), ("", np.arange(len(T)) % 30, 0)],
    "taps": [("kV", 230 + sum(1.4 * (120 + 10 * k < T) for k in range(8)), 0.02)] * 3,
    "ramp in steps": [("MW", 500 + share * np.clip((T - 120) // 4, 0, 20), 0.2) for share in (2, -1.2, 0.6)],
    "coarse rounding": [
        ("Hz", (60 + 4e-4 * T + np.random.default_rng(k).normal(0, 4e-4, len(T))).round(2), 0) for k in range(3)
    ],
    "switched off": [
        ("MW", np.where(ON, 300, 0.3 * tone(T, 2.2)), 0.05),
        ("kV", 20 * ON, 0.01),
        ("Hz", 50 + ~ON * tone(T, 1.4), 0.001),
    ],
    "loud meter": [("MW", 500 + 0 * T, 40)],
    "each value twice": [("MW", np.random.default_rng(5).normal(500, 1, len(T) // 2).repeat(2), 0)],
}


@pytest.mark.parametrize("name", ARTEFACTS)
def test_an_artefact_is_no_event(name):
    assert find_events(metered(T, *ARTEFACTS[name])) == []


@pytest.mark.parametrize("seed", range(3))
def test_noise_on_a_thousand_channels_is_no_event(seed):
    time_s, channels = times(10), tuple(Channel(f"P{row}", Quantity.ACTIVE_POWER, "MW") for row in range(1000))
    assert find_events(Recording(time_s, np.random.default_rng(seed).normal(500, 1, (1000, 300)), 30, channels)) == []


def test_a_quiet_recording_lists_its_ambient_modes():
    time_s = times(1200, 10)
    found = diagnose(flows(time_s, random_swing(time_s, 0.4, 7)))
    [mode] = found.ambient_modes
    assert not found.events and mode["frequency_hz"] == pytest.approx(0.4, rel=0.05)


def test_a_real_pmus_faint_tones_do_not_crowd_its_ringdown(shared_data):
    [event] = diagnose(open_prepared([shared_data / "exports/pmu_with_gaps.csv"])).events
    assert (event["start_s"], event["unit"]) == (pytest.approx(120, abs=1), "MW")
