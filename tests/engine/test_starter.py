"""The bundled detector: its accuracy on simulators that it never saw, what it refuses to judge, and its rebuilding."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy import signal

from benchmarks.accuracy_verdicts import on_plants
from benchmarks.multimachine.events import simulate
from engine.cli import main
from engine.datasets import Dataset, Label, LabelledRecording
from engine.detection.detector import load_detector
from engine.detection.examples import window_shape
from engine.detection.starting import _leads
from engine.diagnosis import diagnose
from engine.events.settings import FINDER
from engine.learning.weights import load_model, save_model
from engine.samples import SampleSet
from engine.verdicts.training import recording_of
from tests.engine.detection_data import SMALL, labelled, oscillation, saved
from tests.engine.oscillations import ringdown, times, tone
from tests.engine.test_detector import execute

RNG = np.random.default_rng


def healthy_mode(rows, samples, seed=0):
    pole = np.exp(2 * np.pi * 0.6 * (1j - 0.07) / 30)
    x = signal.lfilter([1], np.poly([pole, pole.conjugate()]).real, RNG(seed).normal(size=(rows, samples + 900)))
    return x[:, 900:] / x.std() + RNG(seed + 1).normal(0, 0.05, (rows, samples))


def converter_swing(forced, time_s, frequency_hz):
    """An injected tone that is switched on, or an instability that grows until a limiter holds it."""
    unstable = tone(time_s, frequency_hz) * np.minimum(np.exp(8 * (time_s / time_s[-1] - 0.7)), 1)
    return tone(time_s, frequency_hz, 0.3 * time_s[-1]) if forced else unstable


def test_the_accuracy_floor_on_a_simulator_that_it_never_saw():
    figures = {figure.name.removeprefix("Nonlinear plants: "): figure.value for figure in on_plants(simulate(22, 5))}
    assert min(figures["forced events right"], figures["natural events right"]) >= 80
    assert min(figures["forced single windows right"], figures["natural single windows right"]) >= 70
    assert figures["ambient windows with a verdict"] <= 5


@pytest.mark.parametrize("samples", [1200, 6000])
def test_windows_of_a_healthy_mode_in_noise_are_inconclusive(samples):
    report = load_detector().report(healthy_mode(400, samples), 30)
    assert report["verdict"].count("inconclusive") >= 380
    assert len(report["problems"]) >= 380
    assert {problem["message"] for problem in report["problems"]} == {"no oscillation stands out of its noise"}


def test_a_window_with_several_channels_is_judged_on_those_that_swing():
    x = healthy_mode(9, 1200).reshape(3, 3, 1200)
    x[0, 0], x[1, 1], x[:, 2] = oscillation(True, 0, 40, 30), oscillation(False, 0, 40, 30), np.nan
    report = load_detector().report(x, 30)
    assert report["verdict"] == ["forced", "natural", "inconclusive"]
    assert report["problems"] == [{"row": 2, "message": "no oscillation stands out of its noise"}]


@pytest.mark.parametrize(("duration_s", "rate_hz"), [(1, 200), (3, 1000), (2, 4800)])
def test_sub_synchronous_windows_need_no_model(duration_s, rate_hz):
    time_s = times(duration_s, rate_hz)
    swings = [
        converter_swing(True, time_s, 24),
        converter_swing(False, time_s, 31),
        ringdown(time_s, 18, 3, 0.2),
        0 * time_s,
    ]
    x = 100 + np.array(swings) + RNG(0).normal(0, 0.01, (4, len(time_s)))
    assert load_detector().report(x, rate_hz)["verdict"] == ["forced", "natural", "natural", "inconclusive"]


@pytest.mark.parametrize("mains_hz", [50, 60.03])
def test_a_point_on_wave_window_is_judged_on_what_rides_on_the_mains(mains_hz):
    time_s = times(2, 3840)
    swings = [converter_swing(True, time_s, 24), converter_swing(False, time_s, 24), 0 * time_s]
    x = np.cos(2 * np.pi * mains_hz * time_s + 1) + 0.1 * np.array(swings) + RNG(0).normal(0, 0.002, (3, len(time_s)))
    assert load_detector().report(x, 3840)["verdict"] == ["forced", "natural", "inconclusive"]


@pytest.mark.parametrize(
    ("frequency_hz", "rate_hz", "duration_s", "window_s"), [(0.7, 30, 90, 40), (24, 4800, 6, 0.8), (0.04, 5, 1800, 500)]
)
@pytest.mark.parametrize("stated", [True, False])
def test_windows_suit_the_labelled_events_frequency(frequency_hz, rate_hz, duration_s, window_s, stated):
    label = Label(
        start_s=0, end_s=duration_s, verdict="forced", event="one", frequency_hz=frequency_hz if stated else None
    )
    recording = recording_of(tone(times(duration_s, rate_hz), frequency_hz)[None], rate_hz)
    dataset = Dataset([], [LabelledRecording("one", recording, (label,))])
    samples, cut_at_hz = window_shape(dataset, None)
    assert samples / cut_at_hz == pytest.approx(window_s)
    assert len(dataset.windows(samples, cut_at_hz)) > 1


def test_a_default_training_keeps_the_starter_rather_than_store_something_worse(tmp_path):
    data = saved(tmp_path / "data.npz", labelled(16, 2, duration_s=40, rate_hz=30))
    hopeless = {"epochs": 1, "altered_copies": 0, "penalties": [1e-3], "gammas": [1e3]}
    result = execute("train-detector", tmp_path / "model", datasets=[data], rate_hz=30, **SMALL | hopeless)
    assert (result["fine_tuned"], result["metrics"]["accuracy"]) == (True, 1)
    assert "cross-validation" in result["notes"][0]


@pytest.mark.parametrize(
    ("gains", "leads"), [([1, 1, 1, 0, 0, 0], True), ([1, 1, -1, 0, 0, 0], False), ([0] * 6, False)]
)
def test_a_lead_on_few_events_counts_only_beyond_luck(gains, leads):
    assert _leads(np.array(gains) / 6, np.zeros(6)) == leads


def test_a_default_training_on_labels_of_its_own_changes_the_diagnosis_and_drops_useless_windows(tmp_path):
    arrays, made = labelled(24, 2, duration_s=40, rate_hz=30), labelled(12, 1, 50, duration_s=40, rate_hz=30)
    data = saved(tmp_path / "data.npz", arrays | {"y": 1 - arrays["y"]})
    SampleSet(made["x"], made["y"], np.char.add("made", made["event"].astype(str)), 30, "synthetic").save(
        tmp_path / "made"
    )
    result = execute("train-detector", tmp_path / "model", datasets=[data, tmp_path / "made"], rate_hz=30, **SMALL)
    assert result["metrics"]["accuracy"] == 1
    assert "12 synthetic windows were left out" in result["notes"][1]
    unseen = recording_of(oscillation(True, 99, 40, 30), 30)
    assert diagnose(unseen, detector=load_detector(tmp_path / "model")).events[0]["verdict"] == "natural"


def test_a_detector_of_the_first_release_loads_keeps_its_version_and_gives_verdicts(tmp_path):
    replace(load_detector(), event_stage=None, gate=None, subsynchronous=None, finder=None).save(tmp_path / "bare")
    card, arrays = load_model(tmp_path / "bare", "detector")
    save_model(tmp_path / "old", card, arrays | {"event.pooling": np.ones(87), "event.names": np.zeros(9, np.uint8)})
    old, x = load_detector(tmp_path / "old"), oscillation(True, 1, 40, 30)
    assert old.version != load_detector(tmp_path / "bare").version
    assert old.report(np.vstack([x, healthy_mode(1, 1200)]), 30)["verdict"] == ["forced", "inconclusive"]
    found = diagnose(recording_of(x, 30), detector=old)
    assert found.events[0]["verdict"] == "forced" and "earlier release" in found.warnings[0]
    # What it learned of windows still counts.
    contrary = diagnose(recording_of(x, 30), detector=replace(old, slope=-old.slope))
    assert contrary.events[0]["p_forced"] < found.events[0]["p_forced"]


def test_the_starter_can_be_rebuilt_and_its_card_has_the_finders_settings(tmp_path):
    assert main(["build-starter", "--grid-events", "30", "--archetypes", "60", "--out", str(tmp_path / "new")]) == 0
    built = load_detector(tmp_path / "new")
    assert built.event_stage and built.gate and built.subsynchronous.window_s == 4
    assert built.card.architecture["finder"].keys() == asdict(FINDER).keys()
    assert load_detector().finder
