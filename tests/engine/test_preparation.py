"""Cleaning, the time axis, derived powers, point-on-wave records, thinning and resampling."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.events.finder import find_events
from engine.formats import ReadOptions
from engine.formats.rates import estimate_rate_hz
from engine.recording import Channel, Quantity, Recording
from engine.signals.point_on_wave import fundamental_of
from engine.signals.preparation import open_prepared, prepare, save_recording
from engine.signals.resampling import resample
from engine.signals.thinning import thin

TIME_S = np.arange(1800) / 30
AFTER_S = (TIME_S - 20).clip(0)
seeds = st.integers(0, 10_000)


def noise(seed=0, size=1e-4):
    return np.random.default_rng(seed).normal(0, size, len(TIME_S))


def prepared(values, quantity=Quantity.VOLTAGE, unit="pu", time_s=TIME_S):
    return prepare(Recording(time_s, np.array([values]), estimate_rate_hz(time_s), (Channel("x", quantity, unit),)))


def kinds(recording):
    return {finding.kind for finding in recording.findings}


def fault(depth, samples):
    values = 1 + 0.02 * np.exp(-0.3 * AFTER_S) * np.sin(2 * np.pi * 0.8 * AFTER_S) + noise()
    values[600 - samples : 600] = depth
    return values


PHYSICS = {
    "one-sample fault": fault(0.6, 1),
    "bolted fault": fault(0.0, 3),
    "step": 1 + 0.05 * (TIME_S > 20) + noise(),
    "trip": (1 + noise()) * (TIME_S < 20),
    "near nyquist": 1 + 0.1 * (TIME_S > 20) * np.cos(2 * np.pi * 14.6 * TIME_S) + noise(),
    "fast ringdown": 1 + 0.1 * (TIME_S >= 20) * np.exp(-20 * AFTER_S) * np.cos(2 * np.pi * 14 * AFTER_S) + noise(),
    "square wave": 1.0 + (TIME_S % 5 < 2),
    "at a limit": 1 + np.sin(2 * np.pi * 0.1 * TIME_S).clip(-0.5, 0.5),
    "at rest first": 1 + np.sin(2 * np.pi * AFTER_S),
    "last digit": np.round(1 + noise(size=2e-4), 3),
}


@pytest.mark.parametrize("values", PHYSICS.values(), ids=PHYSICS)
def test_cleaning_leaves_physics_alone(values):
    recording = prepared(values)
    np.testing.assert_array_equal(recording.values[0], values)
    assert not recording.filled.any()


@given(seeds, st.integers(30, 1700), st.sampled_from(["spike", "wide spike", "zeros", "nines", "nan", "frozen"]))
def test_glitches_are_bridged_marked_and_reported(seed, at, glitch):
    truth = 1 + 1e-3 * np.sin(2 * np.pi * 0.1 * TIME_S) + noise(seed)
    length, value, kind = {
        "spike": (1, 1.2, "spike"),
        "wide spike": (3, 0.8, "spike"),
        "zeros": (20, 0.0, "dropout"),
        "nines": (20, -9999.0, "dropout"),
        "nan": (20, np.nan, "dropout"),
        "frozen": (45, truth[at - 1], "frozen"),
    }[glitch]
    values = truth.copy()
    values[at : at + length] = value
    recording = prepared(values)
    assert np.flatnonzero(recording.filled[0]).tolist() == list(range(at, at + length))
    assert np.abs(recording.values[0] - truth).max() < 1e-3
    assert [(finding.kind, finding.start_s) for finding in recording.findings] == [(kind, TIME_S[at])]


@pytest.mark.parametrize(("unit", "turn"), [("deg", 360), ("rad", 2 * np.pi), ("", 2 * np.pi)])
def test_angles_are_unwrapped_across_dropouts_and_zero_is_valid(unit, turn):
    truth_deg = 30 * TIME_S - 90
    values = (truth_deg / 360 + 0.5) % 1 * turn - turn / 2
    values[265:275] = np.nan
    assert values[90] == 0
    recording = prepared(values, Quantity.VOLTAGE_ANGLE, unit)
    np.testing.assert_allclose(recording.values[0], truth_deg, atol=1e-9)
    assert (recording.channels[0].unit, recording.filled.sum()) == ("deg", 10)


def test_a_long_channel_is_cleaned_alike_wherever_it_is_cut_into_stretches():
    time_s = np.arange(5 * 2**16) / 30
    truth_deg = 3 * time_s + np.random.default_rng(0).normal(0, 1e-3, len(time_s))
    values = (truth_deg + 180) % 360 - 180
    values[2**16 - 50 : 2**16 + 50], values[2**17 - 200 : 2**17 + 200] = np.nan, values[2**17 - 201]
    values[3 * 2**16 + 40] += 20
    recording = prepared(values, Quantity.VOLTAGE_ANGLE, "deg", time_s)
    np.testing.assert_allclose(recording.values[0], truth_deg, atol=0.01)
    assert (recording.filled.sum(), kinds(recording)) == (501, {"dropout", "frozen", "spike", "unwrapped"})


def test_a_silent_meter_takes_its_zeros_with_it():
    values = np.array([60 + noise(), 200 + noise(1)])
    values[:, :100] = 0
    channels = (Channel("f", Quantity.FREQUENCY, "Hz", "1"), Channel("V", Quantity.VOLTAGE, "kV", "1"))
    recording = prepare(Recording(TIME_S, values, 30, channels))
    assert recording.filled.sum(axis=1).tolist() == [100, 100]
    assert recording.values.min() > 59


@given(st.sampled_from([10, 25, 30, 50, 60, 120]), seeds)
def test_rounded_gapped_and_shuffled_times_land_on_their_samples(rate_hz, seed):
    random = np.random.default_rng(seed)
    truth = np.sin(np.arange(2000) / 5)
    lost = np.arange(40) + random.integers(1, 1900)
    rows = random.permutation(np.r_[np.delete(np.arange(2000), lost), 0, 1999])
    recording = prepared(truth[rows], Quantity.OTHER, time_s=np.round(rows / rate_hz, 3))
    assert recording.rate_hz == rate_hz
    assert np.flatnonzero(recording.filled[0]).tolist() == lost.tolist()
    np.testing.assert_array_equal(np.delete(recording.values[0], lost), np.delete(truth, lost))
    assert kinds(recording) >= {"gap", "repeated_time", "unordered"}


def test_a_solvers_uneven_steps_are_interpolated():
    time_s = np.cumsum(np.random.default_rng(0).uniform(0.002, 0.02, 1000))
    recording = prepared(np.sin(2 * np.pi * time_s), Quantity.OTHER, time_s=time_s)
    np.testing.assert_allclose(recording.values[0], np.sin(2 * np.pi * recording.time_s), atol=1e-3)
    assert "resampled" in kinds(recording)


def phasors(voltage, current, units, phases=("",)):
    rows, channels = [], []
    for turn, phase in enumerate(phases):
        for letter, phasor, unit, size, angle in [
            ("V", voltage, units[0], Quantity.VOLTAGE, Quantity.VOLTAGE_ANGLE),
            ("I", current, units[1], Quantity.CURRENT, Quantity.CURRENT_ANGLE),
        ]:
            rows += [abs(phasor), np.angle(phasor, deg=True) - 120 * turn]
            channels += [
                Channel(f"{letter}{phase}", size, unit, "1"),
                Channel(f"{letter}{phase} angle", angle, "deg", "1"),
            ]
    return Recording(TIME_S, np.outer(rows, np.ones(len(TIME_S))), 30, tuple(channels))


@pytest.mark.parametrize(
    ("volts", "units", "phases", "to_mva"),
    [
        (1.02, ("pu", "pu"), [""], 100),
        (200, ("kV", "A"), [""], 3e-3),
        (200e3, ("V", "kA"), "abc", 3e-3),
        (505, ("kV", "A"), [""], 3**0.5 / 1e3),
        (230, ("kV LL", "kA"), [""], 3**0.5),
    ],
)
def test_power_is_voltage_times_conjugate_current(volts, units, phases, to_mva):
    voltage, current = volts * np.exp(0.3j), 4 * np.exp(-0.2j)
    recording = prepare(phasors(voltage, current, units, phases))
    assert [(channel.unit, channel.derived) for channel in recording.channels[-2:]] == [("MW", True), ("Mvar", True)]
    assert complex(*recording.values[-2:, 0]) == pytest.approx(to_mva * voltage * np.conj(current))


def test_a_stored_recording_takes_a_new_base(tmp_path):
    save_recording(phasors(1, 1, ("pu", "pu")), tmp_path)
    assert open_prepared([tmp_path]).values[-2, 0] == 100
    assert open_prepared([tmp_path], ReadOptions(base_mva=900)).values[:, 0].tolist() == [1, 0, 1, 0, 900, 0]


WAVE_S = np.arange(9000) / 3000
FAULTED = (WAVE_S > 1.5) & (WAVE_S < 1.6)


def waveform(fundamental_hz, envelope=1.0, added=0.0):
    phase = 2 * np.pi * fundamental_hz * WAVE_S
    wave = envelope * (np.cos(phase) + 0.03 * np.cos(5 * phase) + 0.01 * np.cos(2 * phase)) + added
    return prepared(wave + np.random.default_rng(0).normal(0, 1e-3, len(WAVE_S)), Quantity.CURRENT, "A", WAVE_S)


@pytest.mark.parametrize("fundamental_hz", [49.9, 60.04])
@pytest.mark.parametrize("envelope", [1.0, 1 + 5 * FAULTED, 1 + 0.5 * (WAVE_S > 2)], ids=["steady", "fault", "step"])
def test_the_fundamental_is_never_an_event(fundamental_hz, envelope):
    recording = waveform(fundamental_hz, envelope)
    assert recording.channels[0].quantity == Quantity.WAVEFORM
    assert np.median(recording.values[1, :3000]) == pytest.approx(0.5**0.5, rel=1e-3)
    assert fundamental_of(recording) == pytest.approx(fundamental_hz, abs=0.1)
    assert find_events(recording) == []


@pytest.mark.parametrize("pauses_s", [(0, 0.01, 0.03, 0.012, 0.035), (0, 0.03, 0.009, 0.033)])
def test_the_neutrals_jumps_in_an_arcing_fault_are_no_event(pauses_s):
    neutral = np.zeros_like(WAVE_S)
    for number, strike_s in enumerate(1 + np.cumsum(pauses_s)):
        neutral = np.where(strike_s < WAVE_S, 0.6 * (-1) ** number * np.exp(10 * (strike_s - WAVE_S)), neutral)
    assert find_events(waveform(50, added=neutral), high_hz=100) == []


@pytest.mark.parametrize(
    ("envelope", "added", "frequency_hz"),
    [
        (1 + 0.05 * np.sin(2 * np.pi * 8 * WAVE_S), 0, 8),
        (1, 0.05 * np.sin(2 * np.pi * 24 * WAVE_S), 60 - 24),
        (1 + 0.2 * (WAVE_S > 1) * np.exp(12 * (1 - WAVE_S)) * np.sin(2 * np.pi * 25 * WAVE_S), 0, 25),
        (1, 0.05 * np.sin(2 * np.pi * 870 * WAVE_S), 870),
    ],
)
def test_what_rides_on_the_fundamental_is_found(envelope, added, frequency_hz):
    assert [event.frequency_hz for event in find_events(waveform(60, envelope, added))] == [
        pytest.approx(frequency_hz, abs=0.2)
    ]


def test_an_oscillation_near_50_hz_on_a_steady_level_is_no_waveform():
    recording = prepared(1 + 0.1 * np.sin(2 * np.pi * 50 * WAVE_S), time_s=WAVE_S)
    assert [channel.quantity for channel in recording.channels] == [Quantity.VOLTAGE]


@pytest.fixture(scope="module")
def long_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    values = np.random.default_rng(0).normal(size=(2, 100_003)).cumsum(axis=1)
    return folder, save_recording(Recording(np.arange(100_003) / 50, values, 50, (Channel("a"), Channel("b"))), folder)


@given(st.floats(0, 1990), st.floats(-1, 3.5), st.integers(10, 1000))
def test_thinning_keeps_every_extreme_near_its_time(long_folder, start_s, log_span_s, buckets):
    folder, recording = long_folder
    end_s = start_s + 10**log_span_s
    time_s, drawn = thin(folder, [1], start_s, end_s, buckets)
    assert drawn.shape == (1, len(time_s)) and len(time_s) <= 2 * buckets
    slack_s = 2 * np.diff(time_s).max()
    truth = recording.values[1, recording.span(start_s, end_s)]
    wider = recording.values[1, recording.span(start_s - slack_s, end_s + 2 * slack_s)]
    assert wider.min() <= drawn.min() <= truth.min() and truth.max() <= drawn.max() <= wider.max()
    assert time_s[drawn.argmax()] == pytest.approx(recording.time_s[recording.values[1] == drawn.max()][0], abs=slack_s)


@pytest.mark.parametrize(("from_hz", "to_hz"), [(30, 50), (120, 30), (59.94, 30), (20_000, 30)])
def test_resampling_keeps_the_tone_and_drops_what_would_alias(from_hz, to_hz):
    time_s = np.arange(round(10 * from_hz)) / from_hz
    too_fast = np.sin(2 * np.pi * 27 * time_s) if to_hz < from_hz else 0
    found = resample(1000 + np.sin(2 * np.pi * time_s) + too_fast, from_hz, to_hz)
    np.testing.assert_allclose(
        found[20:-20], 1000 + np.sin(2 * np.pi * np.arange(len(found)) / to_hz)[20:-20], atol=2e-3
    )
