import csv
import json
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.cli import main
from engine.context import Context
from engine.datasets import Dataset, Label, LabelledRecording, Manifest, RecordingEntry
from engine.detection.detector import load_detector
from engine.detection.examples import Examples, window_shape
from engine.diagnosis import diagnose
from engine.errors import InputError
from engine.formats.csv_export import write_csv
from engine.jobs import find_job
from engine.samples import SampleSet
from engine.signals.preparation import save_recording
from engine.verdicts.training import recording_of
from tests.engine.detection_data import SMALL, labelled, oscillation, saved


def execute(kind, folder, context=None, **given):
    job = find_job(kind)
    return job.execute(job.settings.parse(given), Context(folder, **{"device": "cpu"} | (context or {})))


def train(folder, *datasets, context=None, **given):
    usual = {"datasets": datasets, "rate_hz": 15, "from_nothing": not given.get("fine_tune")}
    return execute("train-detector", folder, context, **usual | SMALL | given)


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("data") / "data.npz", labelled())


@pytest.fixture(scope="module")
def model(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("model")
    train(folder, data)
    return folder


def test_a_trained_detector_is_right_on_new_events_and_can_diagnose(model):
    detector, fresh = load_detector(model), labelled(20, 1, first_seed=100)
    assert np.mean((detector.classify(fresh["x"], 15) > 0.5) == fresh["y"]) >= 0.95
    assert (detector.window_s, detector.rate_hz) == (20, 15)
    assert detector.metrics["event_accuracy"] == 1
    assert diagnose(recording_of(fresh["x"][1:2], 15), detector=detector).events[0]["verdict"] == "forced"


def test_the_saved_model_gives_the_reported_predictions_on_held_out_events(model, data):
    arrays, predictions = np.load(data), table(model / "predictions.csv")
    sides = {row["event"]: row["side"] for row in table(model / "splits.csv")}
    held_out = [int(event.split(":")[1]) for event, side in sides.items() if side == "test"]
    found = load_detector(model).classify(arrays["x"][np.isin(arrays["event"], held_out)], 15)
    assert len(sides) == 16
    assert {sides[row["event"]] for row in predictions} == {"test"}
    np.testing.assert_allclose(found, [float(row["p_forced"]) for row in predictions], atol=1e-4)


def test_the_test_events_leave_no_trace_in_the_model(model, data, tmp_path):
    arrays = dict(np.load(data))
    sides = table(model / "splits.csv")
    held_out = np.isin(arrays["event"], [int(row["event"].split(":")[1]) for row in sides if row["side"] == "test"])
    arrays["x"][held_out] = np.random.default_rng(0).normal(size=(held_out.sum(), 300))
    train(tmp_path / "again", saved(tmp_path / "other.npz", arrays))
    x = labelled(4, 1, first_seed=50)["x"]
    np.testing.assert_array_equal(
        load_detector(tmp_path / "again").classify(x, 15), load_detector(model).classify(x, 15)
    )


def test_the_papers_preset_trains_on_sub_synchronous_windows(data, tmp_path):
    given = {"datasets": [data], "rate_hz": 1000, "preset": "paper", "epochs": 2, "folds": 2, "penalties": (1, 100)}
    result = execute("train-detector", tmp_path, **given)
    assert result["window_s"] == 0.3
    assert load_detector(tmp_path).card.architecture["view"] == "waveform"
    assert np.shape(json.loads((tmp_path / "curves.json").read_bytes())["search"]["scores"]) == (2, 5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_detector_trained_on_the_gpu_is_as_accurate(data, tmp_path):
    assert train(tmp_path, data, context={"device": "cuda"})["metrics"]["accuracy"] >= 0.95


def test_synthetic_windows_and_their_sources_stay_out_of_the_test(tmp_path):
    real, made = labelled(8, 3), labelled(12, 1, first_seed=40)
    names = np.char.add("real", real["event"].astype(str))
    SampleSet(real["x"], real["y"], names, 15, "recorded").save(tmp_path / "real")
    seen = {"source_events": [f"real{number}" for number in range(6)]}
    SampleSet(made["x"], made["y"], made["event"].astype(str), 15, "synthetic", about=seen).save(tmp_path / "made")
    train(tmp_path / "model", tmp_path / "real", tmp_path / "made", epochs=1)
    assert {row["event"] for row in table(tmp_path / "model" / "predictions.csv")} == {"real6", "real7"}

    seen["source_events"].append("real7")
    SampleSet(made["x"], made["y"], made["event"].astype(str), 15, "synthetic", about=seen).save(tmp_path / "greedy")
    with pytest.raises(InputError, match="no forced event is left to test on"):
        train(tmp_path / "refused", tmp_path / "real", tmp_path / "greedy")


def test_synthetic_windows_never_outweigh_their_classs_real_ones():
    y, event = np.repeat([0, 1, 1], [10, 10, 500]), np.arange(520).astype(str)
    weights = Examples(np.zeros(520), y, event, frozenset(event[20:])).weights()
    assert [weights[:10].sum(), weights[10:].sum()] == pytest.approx([260, 260])
    assert weights[20:].sum() <= weights[10:20].sum()


def test_a_detector_that_only_memorized_its_few_events_is_not_sure_of_new_ones(tmp_path):
    arrays, fresh = labelled(24, 6, duration_s=40), labelled(40, 1, first_seed=100, duration_s=40)
    result = train(tmp_path, saved(tmp_path / "data.npz", arrays | {"y": arrays["event"] // 2 % 2}), epochs=12)
    assert abs(load_detector(tmp_path).classify(fresh["x"], 15) - 0.5).mean() < 0.2
    assert result["metrics"]["accuracy"] < 0.9


def test_a_training_that_the_starter_beats_says_so(tmp_path):
    data = saved(tmp_path / "data.npz", labelled(24, 1, duration_s=40))
    result = train(tmp_path, data, epochs=1, encoder="none", feature_groups=["energy"], penalties=[1e-3], gammas=[1e3])
    assert "starter does better" in result["notes"][-1]


def test_synthetic_windows_leave_the_window_of_a_detector_on_recordings_as_it_is():
    recordings = [LabelledRecording("one", recording_of(oscillation(True, 0, 90, 60), 60), ())]
    made = SampleSet(np.zeros((1, 2400)), np.ones(1), np.array(["made"]), 60, "synthetic")
    assert window_shape(Dataset([made], recordings), None) == window_shape(Dataset([], recordings), None) == (1200, 30)


def test_the_starter_is_fine_tuned_on_a_few_labelled_recordings(tmp_path):
    entries = []
    for number in range(6):
        save_recording(recording_of(oscillation(number % 2, number, 60, 50, channels=3), 50), tmp_path / str(number))
        label = Label(start_s=2, end_s=55, verdict=("natural", "forced")[number % 2], event=f"event {number}")
        entries.append(RecordingEntry(name=str(number), folder=str(number), labels=[label]))
    (tmp_path / "manifest.json").write_text(Manifest(recordings=entries).model_dump_json())
    result = train(tmp_path / "model", tmp_path / "manifest.json", fine_tune=True)
    tuned, starter = load_detector(tmp_path / "model"), load_detector()

    assert (result["events_judged_by"], result["metrics"]["accuracy"]) == (["event stage"], 1)
    assert (tuned.window_s, tuned.rate_hz) == (starter.window_s, starter.rate_hz)
    assert tuned.version != starter.version
    assert tuned.event_stage.correction and not starter.event_stage.correction


@pytest.mark.parametrize(
    ("change", "given", "message"),
    [
        ({"y": np.ones(96)}, {}, r"one class only \(forced\)"),
        ({"y": -np.ones(96)}, {}, "no usable window is labelled"),
        ({"event": np.arange(96) // 6 % 4}, {}, "2 forced and 2 natural, and at least 3 of each"),
        ({"x": labelled()["x"][:, :20]}, {}, "has 20 samples, and needs from 64"),
        (
            {"x": labelled()["x"][:, :200]},
            {"fine_tune": True},
            "too short: this model needs 40 s, which is 600 samples",
        ),
        ({}, {"fine_tune": True, "wavelet": "db2"}, "keeps the detector's architecture, so it cannot set wavelet"),
        ({}, {"window_s": 30}, "too short: this model needs 30 s"),
    ],
)
def test_unfit_data_is_refused_before_training(tmp_path, change, given, message):
    steps = []
    with pytest.raises(InputError, match=message):
        path = saved(tmp_path / "data.npz", labelled() | change)
        train(tmp_path / "model", path, context={"progress": lambda *step: steps.append(step)}, **given)
    assert not steps
    assert not any(tmp_path.glob("model/*"))


def test_windows_of_two_lengths_are_refused(data, tmp_path):
    with pytest.raises(InputError, match="windows of 20 s and of 30 s"):
        train(tmp_path / "model", data, saved(tmp_path / "long.npz", labelled(duration_s=30)))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.booleans(), st.integers(0, 999), st.floats(-12, 12), st.sampled_from([-1, 1]), st.floats(-1e4, 1e4))
def test_the_probability_ignores_unit_offset_and_sign(forced, seed, exponent, sign, offset):
    x = oscillation(forced, seed, 40, 30)
    both = load_detector().classify(np.vstack([x, sign * 10**exponent * (x + offset)]), 30)
    assert both[1] == pytest.approx(both[0], abs=0.005)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.booleans(), st.integers(0, 999), st.sampled_from([25, 30, 50, 60, 120]), st.floats(0, 1), st.integers(1, 4))
def test_the_starters_verdict_survives_another_rate_and_a_glitch(forced, seed, rate_hz, place, width):
    x = oscillation(forced, seed, 40, rate_hz)
    first = round(place * (x.shape[1] - width))
    x[0, first : first + width] += 30
    assert load_detector().report(x, rate_hz)["verdict"] == ["forced" if forced else "natural"]


@pytest.mark.parametrize("duration_s", [20, 33, 70])
def test_the_starter_reads_shorter_and_longer_windows(duration_s):
    windows = labelled(10, 1, duration_s=duration_s, rate_hz=30)
    assert np.mean((load_detector().classify(windows["x"], 30) > 0.5) == windows["y"]) >= 0.9


def test_white_noise_is_inconclusive():
    report = load_detector().report(np.random.default_rng(0).normal(size=(100, 1200)), 30)
    assert report["verdict"].count("inconclusive") >= 97
    assert report["problems"][0]["message"] == "no oscillation stands out of its noise"


def test_a_bad_row_gets_its_own_message_and_spoils_no_other():
    x = oscillation(True, 0, 40, 30, channels=5)
    clean = load_detector().classify(x, 30)
    x[1, 500:505], x[2], x[3, 100:] = np.nan, 7, np.inf
    given = x.copy()
    report = load_detector().report(x, 30)
    assert report["verdict"] == ["forced", "forced", "inconclusive", "inconclusive", "forced"]
    assert report["problems"] == [
        {"row": 2, "message": "it is constant"},
        {"row": 3, "message": "92% of its samples are missing; at most 25% may be"},
    ]
    np.testing.assert_allclose(report["p_forced"][::4], clean[::4], atol=1e-4)
    np.testing.assert_array_equal(x, given)


@pytest.mark.parametrize(
    ("windows", "rate_hz", "message"),
    [
        (np.ones((2, 100)), 30, "needs at least 20 s"),
        (np.ones((2, 100)), 0.1, "needs at least 3 Hz"),
        (np.ones((2, 3, 4, 1200)), 30, "rows by samples"),
        (np.ones((1, 70_000)), 3, "at most 60,000 samples"),
        (np.ones((0, 1200)), 30, "one or more rows"),
        (np.ones((2, 1200), complex), 30, "real numbers"),
    ],
)
def test_unfit_windows_are_refused(windows, rate_hz, message):
    with pytest.raises(InputError, match=message):
        load_detector().classify(windows, rate_hz)


def test_many_threads_get_the_same_answers():
    x = labelled(8, 1, duration_s=40, rate_hz=30)["x"]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda row: load_detector().classify(row[None], 30)[0], np.tile(x, (4, 1))))
    np.testing.assert_allclose(answers, np.tile(load_detector().classify(x, 30), 4), atol=1e-4)


def test_a_model_whose_card_does_not_fit_is_refused(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    (copy / "model.json").write_text((model / "model.json").read_text().replace("dwt_cnn", "os.path"))
    with pytest.raises(InputError, match="do not make a detector"):
        load_detector(copy)


def test_the_classify_command(model, tmp_path, capsys):
    np.save(tmp_path / "windows.npy", labelled(2, 1, first_seed=70)["x"])
    assert main(["classify", str(tmp_path / "windows.npy"), "--rate", "15", "--model", str(model), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["verdict"] == ["natural", "forced"]


def test_a_batch_keeps_its_order_and_each_bad_item_gets_its_own_error(tmp_path):
    x = labelled(3, 1, duration_s=40, rate_hz=30)["x"]
    x[2] = np.nan
    np.save(tmp_path / "windows.npy", x)
    write_csv(recording_of(oscillation(True, 5, 90, 30, channels=4), 30), tmp_path / "event.csv")
    (tmp_path / "broken.zip").write_bytes(b"not a zip")
    with zipfile.ZipFile(tmp_path / "=many.zip", "w") as archive:
        archive.write(tmp_path / "event.csv", "b.csv")
        archive.writestr("a.csv", "")
    files = [tmp_path / name for name in ("windows.npy", "broken.zip", "=many.zip")]
    result = execute("classify-batch", tmp_path / "out", files=files, rate_hz=30)
    diagnosed = execute("diagnose", tmp_path / "diagnosis", files=[tmp_path / "event.csv"])["events"][0]

    items = json.loads((tmp_path / "out" / "results.json").read_bytes())
    assert [(item["item"], item["row"], item["verdict"]) for item in items] == [
        ("windows.npy", 0, "natural"),
        ("windows.npy", 1, "forced"),
        ("windows.npy", 2, None),
        ("broken.zip", None, None),
        ("=many.zip/b.csv", None, diagnosed["verdict"]),
        ("=many.zip/a.csv", None, None),
    ]
    assert items[4]["p_forced"] == pytest.approx(diagnosed["p_forced"], abs=1e-3)
    assert all(bool(item["error"]) != bool(item["verdict"]) for item in items)
    assert {item["model_version"] for item in items} == {load_detector().version}
    assert table(tmp_path / "out" / "results.csv")[4]["item"] == "'=many.zip/b.csv"
    assert result["verdicts"]["failed"] == 3


def test_detectors_are_compared_only_on_events_that_neither_learned(model, data, tmp_path):
    result = execute("evaluate-detector", tmp_path, datasets=[data], rate_hz=15, candidate=model)
    assert result["events"] == 4
    assert result["test_set"] == json.loads((model / "result.json").read_bytes())["test_set"]
    assert result["metrics"]["event_accuracy"] == 1
    assert result["current_version"] == load_detector().version
