import json

import numpy as np
import pytest

from benchmarks.families import draw_family
from engine.cli import main
from engine.context import Context
from engine.datasets import Label, Manifest, RecordingEntry
from engine.errors import InputError
from engine.jobs import find_job
from engine.learning.splits import TEST_SHARE, modelled_on, split_by_event
from engine.recording import Channel, Quantity, Recording
from engine.samples import FORCED, NATURAL, SampleSet
from engine.signals.preparation import save_recording
from engine.synthesis.features import measure
from engine.synthesis.quality import augmentation
from engine.synthesis.quality.holdout import lessons
from engine.synthesis.real_windows import load_windows, of_class
from engine.synthesis.settings import SynthesizeSettings

WINDOWS = draw_family("saturating", 40, seed=0)[0]
NOISE = np.random.default_rng(0).normal(size=(40, 200))


def stored(folder, x=WINDOWS, y=NATURAL, rate_hz=200.0, origin="recorded", unit="MW"):
    event = np.array([f"{folder.name}-{row}" for row in range(len(x))])
    SampleSet(x, np.broadcast_to(y, len(x)), event, rate_hz, origin, unit).save(folder)
    return folder


def execute(kind, folder, **given):
    job = find_job(kind)
    result = job.execute(job.settings.parse(given), Context(folder))
    assert job.describe(result)
    return result


def test_the_command_writes_new_windows_like_the_given_ones(tmp_path, capsys):
    np.save(tmp_path / "real.npy", WINDOWS)
    arguments = f"synthesize {tmp_path}/real.npy --rate 200 --count 300 --out {tmp_path}/new.npy --json"
    assert main(arguments.split()) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["fit_to_use"]
    assert (report["training_windows"], report["held_out_windows"]) == (40, 10)
    real, new = measure(WINDOWS, 200), measure(np.load(tmp_path / "new.npy"), 200)
    assert new.windows.shape == (300, 200)
    assert new.frequency_hz.mean() == pytest.approx(real.frequency_hz.mean(), rel=0.05)
    assert np.median(new.off_mode) == pytest.approx(np.median(real.off_mode), rel=0.4)


def test_every_class_is_made_away_from_a_detectors_test_events_and_the_generator_makes_them_again(tmp_path):
    random = np.random.default_rng(0)
    squares = 30 + np.sign(np.sin(random.uniform(0.15, 0.3, (28, 1)) * np.arange(200))) + 0.02 * NOISE[:28]
    real = stored(tmp_path / "real", np.vstack([squares, WINDOWS[:28]]), np.repeat([FORCED, NATURAL], 28))
    result = execute("synthesize", tmp_path / "a", datasets=[real], count=21, rounds=2)
    assert [tuple(each.values()) for each in result["classes"]] == [("forced", "sequences"), ("natural", "tracks")]
    assert (result["label"], result["held_out_windows"], result["reserved_events"]) == (None, 14, 14)
    made, given = SampleSet.load(tmp_path / "a"), SampleSet.load(real)
    assert (made.origin, made.unit, made.y.tolist()) == ("synthetic", "MW", 11 * [FORCED] + 10 * [NATURAL])
    assert np.median(abs(abs(made.x[:11] - 30) - 1)) < 0.05
    detectors_training = given.event[split_by_event(given.y, given.event, TEST_SHARE, seed=0).train]
    assert set(made.about["source_events"]) == set(detectors_training)
    np.testing.assert_array_equal(modelled_on(made.event, detectors_training), made.y == FORCED)

    execute("sample-generator", tmp_path / "b", generator=tmp_path / "a", count=21)
    again = SampleSet.load(tmp_path / "b")
    np.testing.assert_allclose(again.x, made.x)
    assert (again.about, again.y.tolist()) == (made.about, made.y.tolist())


def test_one_class_can_be_named_and_judged_on_other_windows(tmp_path):
    real = stored(tmp_path / "real", y=np.repeat([FORCED, NATURAL], [30, 10]))
    unseen = stored(tmp_path / "unseen", draw_family("saturating", 20, seed=1)[0], FORCED)
    settings = SynthesizeSettings(datasets=[real], held_out=[unseen], label="forced")
    (lesson,) = lessons(load_windows([real], settings), settings, seed=0)
    assert (set(lesson.training.y), len(lesson.training), len(lesson.held_out)) == ({FORCED}, 22, 20)


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ([{"x": WINDOWS[:7]}], "too few windows"),
        ([{"x": np.tile(WINDOWS[0], (40, 1))}], "too few windows"),
        ([{"x": np.full((40, 200), 3.0)}], "constant"),
        ([{"x": NOISE}], "no oscillation"),
        ([{"x": WINDOWS[:, :10]}], "32 to 4096 samples"),
        ([{}, {"rate_hz": 100.0}], "mixes sample rates"),
        ([{}, {"x": WINDOWS[:, :100]}], "mixes window lengths"),
        ([{}, {"unit": "kV"}], "mixes units"),
        ([{}, {"y": FORCED, "x": WINDOWS[:8]}], "of the forced class, too few windows.*set the label"),
        ([{"origin": "synthetic"}], "no real windows"),
    ],
)
def test_unusable_data_gets_a_message_and_nothing_is_stored(tmp_path, sets, message):
    datasets = [stored(tmp_path / str(number), **options) for number, options in enumerate(sets)]
    with pytest.raises(InputError, match=message):
        execute("synthesize", tmp_path / "out", datasets=datasets)
    assert not any((tmp_path / "out").iterdir())


def test_a_generator_that_emits_noise_is_reported_and_not_kept(tmp_path):
    given = {"datasets": [stored(tmp_path / "real", y=np.repeat([NATURAL, FORCED], [36, 4]))], "label": "natural"}
    result = execute("train-generator", tmp_path / "out", **given, representation="raw", rounds=1)
    assert result["held_out_windows"] == result["reserved_events"] == 36 - result["training_windows"]
    assert not result["fit_to_use"]
    assert result["verdict"].startswith("No model was kept")
    assert not (tmp_path / "out" / "model.json").exists()


def test_windows_cut_from_recordings_are_of_one_quantity_and_class(tmp_path):
    time_s = np.arange(3000) / 30
    wave = np.sin(2 * np.pi * 0.7 * time_s) + 0.05 * np.random.default_rng(0).normal(size=(2, 3000))
    channels = Channel("V", Quantity.VOLTAGE, "kV"), Channel("P", Quantity.ACTIVE_POWER, "MW")
    save_recording(Recording(time_s, wave + [[345], [100]], 30.0, channels), tmp_path / "recording")
    labels = (
        Label(start_s=0, end_s=50, verdict="forced", event="a"),
        Label(start_s=50, end_s=99, verdict="natural", event="b"),
    )
    manifest = Manifest(recordings=[RecordingEntry(name="one", folder="recording", labels=labels)])
    (tmp_path / "manifest.json").write_text(manifest.model_dump_json())

    settings = SynthesizeSettings(datasets=[tmp_path / "manifest.json"], window_s=10)
    windows = of_class(load_windows(settings.datasets, settings), "forced")
    assert (windows.unit, windows.rate_hz, windows.x.shape[1], set(windows.event)) == ("MW", 30, 300, {"a"})
    np.testing.assert_allclose(windows.x.mean(axis=1), 100, atol=0.1)


def test_the_studys_generators_never_see_their_folds_test_events(tmp_path, monkeypatch):
    seen, fit_generator = [], augmentation.fit_generator

    def watched(real, *rest):
        seen.append(set(real.event))
        return fit_generator(real, *rest)

    monkeypatch.setattr(augmentation, "fit_generator", watched)
    faster = 30 + np.cos(np.linspace(1, 1.2, 24)[:, None] * np.arange(200)) + 0.05 * NOISE[:24]
    datasets = [stored(tmp_path / "natural", WINDOWS[:24]), stored(tmp_path / "forced", faster, FORCED)]
    result = execute("study-augmentation", tmp_path / "out", datasets=datasets, folds=2, rounds=1)
    assert [len(events) for events in seen] == [12] * 4
    assert len(set.union(*seen)) == 48
    assert [row["added_percent"] for row in result["summary"]] == [0, 30, 60, 100, 30, 60, 100]
    assert result["metrics"]["accuracy_with_synthetic"] == 1
