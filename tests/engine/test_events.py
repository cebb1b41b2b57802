from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from engine.events.finder import find_events
from engine.events.tables import event_tables, event_track
from engine.simulation.archetypes.recordings import draw_ambient
from tests.engine.oscillations import recorded, resonance, ringdown, times, tone

T = times(120)


@pytest.mark.parametrize(
    ("frequency_hz", "rate_hz", "duration_s"),
    [(0.012, 2, 3000), (0.25, 25, 200), (1.0, 30, 120), (14.0, 30, 40), (23.4, 1000, 5), (310, 1000, 2)],
)
def test_a_burst_is_measured_at_any_frequency_and_rate(frequency_hz, rate_hz, duration_s):
    start_s, end_s = duration_s / 4, 3 * duration_s / 4
    wave = tone(times(duration_s, rate_hz), frequency_hz, start_s, end_s)
    [event] = find_events(recorded([3 * wave, -wave], rate_hz))
    assert event.frequency_hz == pytest.approx(frequency_hz, rel=0.002)
    assert (event.start_s, event.end_s) == pytest.approx((start_s, end_s), abs=1.5 / frequency_hz)
    assert abs(event.phasors) == pytest.approx([3, 1], rel=0.05)
    assert abs(np.angle(event.phasors[0] / event.phasors[1], deg=True)) == pytest.approx(180, abs=2)
    assert event.damping_percent == pytest.approx(0, abs=0.1)


@given(st.floats(0.3, 2.5), st.floats(1, 15), st.floats(0, 10), st.sampled_from([0, 0.005]))
def test_a_ringdown_gives_its_frequency_and_damping(frequency_hz, damping_percent, start_s, noise):
    [event] = find_events(recorded(ringdown(times(30), frequency_hz, damping_percent, start_s), noise=noise))
    assert event.frequency_hz == pytest.approx(frequency_hz, rel=0.005)
    assert event.damping_percent == pytest.approx(damping_percent, abs=0.2)
    assert event.start_s == pytest.approx(start_s, abs=0.5 / frequency_hz)


def test_channels_of_mere_noise_do_not_hide_a_short_ringdown():
    [event] = find_events(recorded(np.outer([0, 0, 1, 0, 0], ringdown(times(30), 0.45, 10, 2))))
    assert (event.frequency_hz, event.rows[0]) == (pytest.approx(0.45, rel=0.01), 2)


def test_the_modes_of_one_disturbance_are_one_event():
    truth = [(0.33, 8), (0.75, 4), (1.3, 3)]
    shapes = np.array([[1, 0.8, 0.5], [-0.7, 0.5, -0.6], [0.2, -1, 0.3]])
    [event] = find_events(recorded(shapes @ [ringdown(times(25), *mode, 1) for mode in truth], noise=0.005))
    found = sorted((mode["frequency_hz"], mode["damping_percent"]) for mode in event_tables(event)["modes"])
    assert np.array(found) == pytest.approx(np.array(truth), rel=0.02)


def test_a_growing_oscillation_has_negative_damping():
    [event] = find_events(recorded(0.02 * ringdown(T, 0.7, -1, 20), noise=0.005))
    assert event.damping_percent == pytest.approx(-1, abs=0.05)
    assert event.end_s == pytest.approx(T[-1])


def test_tracks_follow_growth_decay_and_drift():
    envelope = np.exp(-0.1 * abs(T - 60))
    [event] = find_events(recorded(envelope * np.sin(2 * np.pi * np.cumsum(1 + T / 1200) / 30), noise=0.002))
    track = event_track(event)
    at = np.searchsorted(track["time_s"], [48, 72])
    assert track["frequency_hz"][at] == pytest.approx([1.04, 1.06], abs=0.003)
    assert track["damping_percent"][at] == pytest.approx([-1.53, 1.5], abs=0.1)
    assert track["amplitude"][at] == pytest.approx(np.exp(-1.2), rel=0.07)


def test_harmonics_fold_into_a_weaker_fundamental():
    [event] = find_events(recorded(0.4 * tone(T, 0.37, 30) + tone(T, 0.74, 30) + 0.2 * tone(T, 1.11, 30)))
    assert event.frequency_hz == pytest.approx(0.37, abs=0.001)
    assert {order: ratios[0] for order, ratios in event.harmonics.items()} == pytest.approx({2: 2.5, 3: 0.5}, rel=0.03)


def test_a_square_wave_is_not_taken_for_steps():
    [event] = find_events(recorded(signal.square(2 * np.pi * 0.2 * T)))
    assert (event.frequency_hz, list(event.harmonics)) == (pytest.approx(0.2, abs=0.001), [3, 5, 7])


@pytest.mark.parametrize("pair", [(0.65, 0.43), (0.7, 0.78), (0.6, 1.19)])
def test_two_oscillations_at_once_are_two_events_strongest_first(pair):
    events = find_events(recorded(tone(T, pair[0], 20) + 0.6 * tone(T, pair[1], 20)))
    assert [event.frequency_hz for event in events] == pytest.approx(pair, abs=0.002)


def test_one_frequency_twice_is_two_events():
    events = find_events(recorded(tone(T, 0.9, 10, 40) + 0.5 * tone(T, 0.9, 70, 110)))
    assert [event.start_s for event in events] == pytest.approx([10, 70], abs=1)


def test_bursts_that_come_like_clockwork_are_not_a_comb_of_lines():
    time_s = times(1800, 5)
    bursts = np.sin(2 * np.pi * 0.83 * time_s) * (time_s // 60 % 6 == 3)
    events = find_events(recorded(np.outer([1, -0.5, 0.01], bursts), 5, noise=0.005))
    assert sorted(event.start_s for event in events) == pytest.approx(range(180, 1800, 360), abs=1.5)


def test_a_long_record_gives_each_burst_once_and_no_ghosts():
    rng = np.random.default_rng(4)
    ambient = draw_ambient(rng, 1500, 10, channels=30)
    bursts = [(1.7, 200, 260), (1.3, 620, 720), (3.4, 1100, 1180)]
    added = rng.normal(0, 2, (30, 3)) @ [tone(ambient.time_s, *burst) for burst in bursts]
    events = find_events(replace(ambient, values=ambient.values + added))
    found = sorted((event.frequency_hz, event.start_s, event.end_s) for event in events)
    assert np.array(found) == pytest.approx(np.array(sorted(bursts)), rel=0.005)


@pytest.mark.parametrize("held", [3, 30])
def test_values_held_between_updates_make_no_tones(held):
    updated_s = T[np.arange(len(T)) // held * held]
    assert find_events(recorded((updated_s / 50) ** 2, noise=0)) == []
    [event] = find_events(recorded(tone(updated_s, 0.13), noise=0))
    assert event.frequency_hz == pytest.approx(0.13, rel=0.01)


def test_idle_inputs_whose_last_digit_flickers_are_no_event():
    rng = np.random.default_rng(0)
    hum = 0.1 * tone(times(0.3, 2000), 430)
    assert find_events(recorded(np.rint(1.4 + hum + rng.normal(0, 0.15, (12, len(hum)))), 2000, noise=0)) == []


def test_a_fault_does_not_hide_the_forcing_that_follows_it():
    [event] = find_events(recorded(12 * ringdown(T, 0.6, 15, 30) + tone(T, 0.8, 30), noise=0.01))
    assert (event.frequency_hz, event.end_s) == pytest.approx((0.8, T[-1]), abs=0.005)


def test_a_line_below_the_noise_is_found():
    [event] = find_events(recorded(tone(T, 0.8), noise=2))
    assert event.frequency_hz == pytest.approx(0.8, abs=0.003)


def test_a_weak_mode_that_noise_keeps_alive_is_one_event():
    time_s = times(1200, 10)
    drive = np.random.default_rng(1).normal(0, 20, len(time_s))
    [event] = find_events(recorded(resonance(time_s, drive, 0.7, 0.5), 10))
    assert event.frequency_hz == pytest.approx(0.7, abs=0.01)
    assert event.damping_percent == pytest.approx(0.5, abs=0.3)


def test_an_event_lasts_across_a_gap():
    recording = recorded(tone(T, 0.8, 20, 100))
    gap = ((T > 50) & (T < 62))[None]
    [event] = find_events(replace(recording, values=np.where(gap, 500, recording.values), filled=gap))
    assert (event.start_s, event.end_s) == pytest.approx((20, 100), abs=1)


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(
    "values",
    [
        0 * T,
        1.0 * (T > 50),
        1.0 * ((T > 50) & (T < 51)),
        np.clip(T - 50, 0, 3),
        1 - np.exp(-np.maximum(T - 50, 0) / 2),
        1.0 * (np.random.default_rng(2).random(len(T)) < 0.003),
        np.random.default_rng(3).normal(size=len(T)).cumsum(),
        np.random.default_rng(4).normal(size=len(T)) * (1 + 9 * (T > 60)),
    ],
    ids=["flat", "step", "pulse", "ramp", "settling", "spikes", "walk", "louder noise"],
)
def test_what_does_not_oscillate_is_no_event(values, noise):
    assert find_events(recorded(values, noise=noise)) == []


def test_rounding_a_drift_makes_no_event():
    assert find_events(recorded(np.round(0.013 * T, 2), noise=0)) == []


def test_ambient_noise_is_no_event_even_beside_a_long_gap():
    raised = 0
    for seed in range(12):
        recording = draw_ambient(np.random.default_rng(seed), 300, 10, channels=3)
        filled = np.broadcast_to((recording.time_s > 100) & (recording.time_s < 100 + 12 * seed), (3, 3000))
        held = np.where(filled, recording.values[:, 1000, None], recording.values)
        raised += bool(find_events(replace(recording, values=held, filled=filled)))
    assert raised <= 1
