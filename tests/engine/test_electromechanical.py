import csv
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import find_peaks

from benchmarks.accuracy_simulation import PUBLISHED_MODES, mode_errors, small_disturbances, solver_difference
from engine.context import Context
from engine.errors import InputError
from engine.formats import read_recording
from engine.grids import load_grid
from engine.jobs import find_job
from engine.samples import FORCED, NATURAL, SampleSet
from engine.simulation.electromechanical.events import simulate_events
from engine.simulation.electromechanical.settings import SimulateSettings


def events(seed=0, **given):
    return list(simulate_events(SimulateSettings(**{"grid": ("kundur",), "events": 1} | given), seed))


def liveliest_current(event):
    currents = event.recording.values[[channel.quantity == "current" for channel in event.recording.channels]]
    return currents[np.median(abs(np.diff(currents)), axis=1).argmax()]


@pytest.mark.parametrize("recipe", PUBLISHED_MODES)
def test_the_recipes_have_their_published_modes(recipe):
    assert (mode_errors(recipe) <= [0.01, 0.05]).all()


@pytest.mark.parametrize("disturbance", ["governor sine of 2 MW", "fault through 2 pu"])
def test_small_disturbances_agree_with_the_nonlinear_solver(disturbance):
    scenario = small_disturbances(load_grid("kundur"))[disturbance]
    assert solver_difference("kundur", scenario, duration_s=2) < 0.05


def test_a_library_event_ends_in_its_least_damped_mode():
    event = events(preset="library", grid=("wecc179",), events=16, terminals=40)[15]
    assert event.id == "wecc179-ND9" and event.truth.source_buses == ("10",)
    # From 25 s on, the fastest-growing mode rules: 0.69 Hz at -1.81%.
    hertz = event.recording.values[[channel.name.endswith(" F") for channel in event.recording.channels]][:, 750:]
    spectrum = abs(np.fft.rfft((hertz - hertz.mean(axis=1, keepdims=True)) * np.hanning(450), 9000)).max(axis=0)
    assert spectrum.argmax() / 300 == pytest.approx(0.69, abs=0.02)


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_a_weakened_mode_has_its_labelled_frequency_and_damping(seed):
    (event,) = events(seed, kinds=("weak_damping",), duration_s=120, rate_hz=60, ambient=False, meter_errors=False)
    truth, time_s = event.truth, event.recording.time_s
    swing = np.gradient(liveliest_current(event))[time_s > truth.start_s + 25]
    peaks, _ = find_peaks(swing, height=0, distance=0.7 * 60 / truth.frequency_hz)
    peaks = peaks[swing[peaks] > 0.01 * swing.max()]
    frequency_hz = 60 / np.diff(peaks).mean()
    decay_per_s = -np.polyfit(peaks / 60, np.log(swing[peaks]), 1)[0]
    assert frequency_hz == pytest.approx(truth.frequency_hz, rel=0.02)
    assert 100 * decay_per_s / (2 * np.pi * frequency_hz) == pytest.approx(truth.damping_percent, abs=0.15)


@pytest.mark.parametrize("kind", ["governor", "exciter", "load"])
def test_forcing_shows_at_its_labelled_frequency(kind):
    for event in events(kinds=(kind,), waveforms=("sine",), events=3, ambient=False, meter_errors=False):
        truth = event.truth
        changes = np.diff(liveliest_current(event)[event.recording.span(truth.start_s, truth.end_s)])
        spectrum = abs(np.fft.rfft(changes * np.hanning(len(changes)), 30_000))
        assert spectrum.argmax() / 1000 == pytest.approx(truth.frequency_hz, rel=0.03)


def test_a_limit_cycle_stops_growing():
    for event in events(kinds=("limit_cycle",), events=4, duration_s=200, ambient=False, meter_errors=False):
        swing = np.diff(liveliest_current(event)[event.recording.span(None, event.truth.end_s)])
        assert swing[-300:].std() == pytest.approx(swing[-600:-300].std(), rel=0.1)


def test_faults_timing_and_gaps_occur_in_both_classes():
    drawn = events(events=48, duration_s=30, terminals=4)
    for verdict in ("forced", "natural"):
        own = [event for event in drawn if event.truth.verdict == verdict]
        assert len(own) == 24
        assert {event.truth.faulted for event in own} == {event.truth.start_s == 0 for event in own} == {True, False}
        assert {np.isnan(event.recording.values).any() for event in own} == {True, False}


def test_a_seed_fixes_the_events_and_their_names():
    short, long, other = events(events=2), events(events=3), events(1, events=2)
    np.testing.assert_array_equal(short[1].recording.values, long[1].recording.values)
    assert short[1].id == long[1].id and not {event.id for event in long} & {event.id for event in other}


def test_events_are_the_same_on_any_number_of_cores(monkeypatch):
    # On NPCC several events share a variant of the grid.
    def simulated(cores, at_once):
        monkeypatch.setattr("engine.threads.CORES", cores)
        monkeypatch.setattr("engine.simulation.electromechanical.events.MOST_AT_ONCE", at_once)
        return [event.recording.values for event in events(grid=("npcc",), events=3, duration_s=10, terminals=2)]

    np.testing.assert_equal(simulated(cores=1, at_once=1), simulated(cores=2, at_once=16))


def test_the_library_has_nine_natural_and_eighteen_forced_events(tmp_path):
    job = find_job("simulate")
    job.execute(SimulateSettings(preset="library", terminals=6), Context(tmp_path))
    samples = SampleSet.load(tmp_path)
    assert samples.x.shape == (27 * 6, 1200) and np.isfinite(samples.x).all()
    assert Counter(dict(zip(samples.event, samples.y, strict=True)).values()) == {NATURAL: 9, FORCED: 18}


def test_the_job_saves_events_that_read_back_as_recordings(tmp_path):
    given = SimulateSettings(grid=("ieee14",), events=2, recordings=1, terminals=5, quantity="active_power")
    find_job("simulate").execute(given, Context(tmp_path))
    samples = SampleSet.load(tmp_path)
    assert (samples.x.shape, samples.unit, samples.origin) == ((2, 5, 1800), "MW", "simulated")
    row = next(csv.DictReader((tmp_path / "events.csv").read_text().splitlines()))
    recording, original = read_recording([tmp_path / "recordings" / row["recording"]]), next(simulate_events(given, 0))
    assert row["event"] == original.id
    assert [(c.bus, c.branch, c.far_bus) for c in recording.channels] == [
        (c.bus, c.branch, c.far_bus) for c in original.recording.channels
    ]
    np.testing.assert_allclose(recording.values, original.recording.values, atol=1e-4)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"preset": "library", "grid": ["npcc"]}, "for the grid wecc179"),
        ({"preset": "library", "duration_s": 600}, "grow past any real size"),
        ({"events": 20_000, "terminals": 500}, "over the limit"),
        ({"grid": ["nowhere"]}, "no built-in grid"),
    ],
)
def test_impossible_requests_are_refused_at_once(tmp_path, given, cause):
    with pytest.raises(InputError, match=cause):
        find_job("simulate").execute(SimulateSettings.parse(given), Context(tmp_path))
