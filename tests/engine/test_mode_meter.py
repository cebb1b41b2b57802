from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import engine
from benchmarks.accuracy_modes import nearest
from benchmarks.ambient import START, Forcing, grid_ambient, resonators
from engine.modes.meter import ModeMeter, ambient_modes
from engine.modes.results import ModeBand
from engine.modes.tracking import track_modes
from engine.recording import Quantity

MODES = ((0.3, 5.0), (0.8, 3.0))


def damping(recording, frequency_hz=0.3):
    return nearest(ambient_modes(recording), frequency_hz)["damping_percent"]


def piece(recording, first, stop):
    return replace(recording, time_s=recording.time_s[first:stop], values=recording.values[:, first:stop])


def metered(*blocks):
    meter = ModeMeter()
    return [window for block in blocks for window in meter.push(block)] + meter.flush()


def test_the_modes_are_found_near_the_cramer_rao_bound_and_their_bounds_hold():
    errors, covered = [], []
    for seed in range(15):
        found = ambient_modes(resonators(MODES, seed, rate_hz=10))
        assert [mode["frequency_hz"] for mode in found] == pytest.approx([0.3, 0.8], abs=0.01)
        for mode, (hertz, percent) in zip(found, MODES, strict=True):
            errors.append((mode["damping_percent"] - percent) / np.sqrt(100 * percent / (2 * np.pi * hertz * 1200)))
            covered.append(mode["damping_low_percent"] < percent < mode["damping_high_percent"])
    assert np.sqrt(np.mean(np.square(errors))) < 1.5
    assert np.mean(covered) >= 0.8


@pytest.mark.parametrize("forcing", [Forcing(0.005, 1.4), Forcing(-0.01, 30), Forcing(0, 20, 300, 420)])
def test_a_forced_line_beside_a_mode_does_not_pass_for_lost_damping(forcing):
    shifts = [
        damping(resonators(MODES, seed, rate_hz=10, forcing=forcing)) - damping(resonators(MODES, seed, rate_hz=10))
        for seed in range(3)
    ]
    assert abs(np.mean(shifts)) < 1


def test_lost_damping_does_not_pass_for_a_forced_line():
    assert damping(resonators([(0.3, 1.0)], 0)) == pytest.approx(1, abs=0.5)


def test_noise_a_bare_line_and_dead_channels_hold_no_mode():
    noise = resonators([], 0, 20)
    assert ambient_modes(noise) == []
    assert ambient_modes(replace(noise, values=noise.values + 3 * np.sin(4 * noise.time_s))) == []
    assert ambient_modes(replace(noise, values=0 * noise.values)) == []
    assert ambient_modes(replace(noise, filled=np.ones(noise.values.shape, bool))) == []


def test_steps_glitches_gaps_and_turning_angles_change_little():
    clean = resonators(MODES, 1)
    values, filled = clean.values + 200 * (clean.time_s > 500), np.zeros(clean.values.shape, bool)
    values[2, 9000] = 1e5
    values[:, 20_000:21_000], filled[:, 20_000:21_000] = values[:, 20_000, None], True
    assert damping(replace(clean, values=values, filled=filled)) == pytest.approx(damping(clean), abs=0.7)

    angles = tuple(replace(channel, quantity=Quantity.VOLTAGE_ANGLE, unit="deg") for channel in clean.channels)
    turning = 0.05 * clean.values + 7.2 * clean.time_s + 300 * np.sin(clean.time_s / 50)
    assert damping(replace(clean, values=turning, channels=angles)) == pytest.approx(damping(clean), abs=0.7)


def test_the_two_area_grids_mode_has_its_eigenvalue_and_its_shape():
    recording, modes = grid_ambient("kundur", 0)
    hertz, percent = min(modes, key=lambda mode: mode[1])
    mode = nearest(ambient_modes(recording), hertz)
    assert (mode["frequency_hz"], mode["damping_percent"]) == (pytest.approx(hertz, 0.01), pytest.approx(percent, 0.2))
    sides = {entry["bus"]: abs(entry["phase_deg"]) > 90 for entry in mode["shape"]}
    assert sides["1"] == sides["2"] != sides["3"] == sides["4"]


@settings(max_examples=4)
@given(st.lists(st.integers(1, 35_999), min_size=1, max_size=6, unique=True), st.integers(0, 50))
def test_windows_do_not_depend_on_how_the_stream_is_cut_or_repeated(cuts, repeated):
    whole = resonators(MODES, 2, 3)
    edges = [0, *sorted(cuts), 36_000]
    blocks = [piece(whole, max(first - repeated, 0), stop) for first, stop in zip(edges, edges[1:], strict=False)]
    assert metered(*blocks) == metered(whole)


def test_falling_damping_is_one_track_across_a_gap_and_a_change_of_channels():
    hours = [
        replace(
            resonators([(0.3, percent)], hour, 4, duration_s=3600, rate_hz=10), start_time=START + timedelta(hours=hour)
        )
        for hour, percent in ((0, 10), (1, 6), (3, 3))
    ]
    hours[1] = replace(hours[1], values=hours[1].values[1:], channels=hours[1].channels[1:])
    windows = metered(*hours)
    [mode] = track_modes(windows)
    by_hour = {}
    for point in mode["track"]:
        by_hour.setdefault(int(point["time"][11:13]), []).append(point["damping_percent"])
    assert [np.median(by_hour[hour]) for hour in (0, 1, 3)] == pytest.approx([10, 6, 3], rel=0.2)
    assert by_hour[2] == [None]

    named = track_modes(windows, [ModeBand("North-South", 0.2, 0.4), ModeBand("Unseen", 1, 2)])
    assert [(track["name"], track["track"][0]["frequency_hz"] is None) for track in named] == [
        ("North-South", False),
        ("Unseen", True),
    ]


def test_a_stream_shorter_than_a_window_gets_one_estimate():
    [window] = metered(resonators(MODES, 3, duration_s=500))
    assert window["time"] == "2026-03-01T00:04:10+00:00" and nearest(window["modes"], 0.8)


def test_a_real_record_with_gaps_and_a_trip_gives_plausible_modes(shared_data):
    found = ambient_modes(engine.read(shared_data / "exports/pmu_with_gaps.csv"))
    assert found and all(0.2 < mode["frequency_hz"] < 1.5 and 2 < mode["damping_percent"] < 25 for mode in found)
