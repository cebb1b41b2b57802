import resource
from dataclasses import replace

import numpy as np
import pytest

from engine.context import Context
from engine.datasets import (
    Dataset,
    Label,
    Manifest,
    RecordingEntry,
    SampleSetEntry,
    export_dataset,
    load_datasets,
    load_manifest,
)
from engine.errors import InputError
from engine.formats.stored import header_of, load_recording
from engine.jobs import ingest
from engine.recording import Channel, Recording
from engine.samples import SampleSet
from engine.signals.preparation import save_recording

LABELS = (
    Label(start_s=10, end_s=50, verdict="forced", event="e1", channels=("swing",), note="=1+1", author="ana"),
    Label(start_s=50, end_s=52, verdict="natural", event="e2", frequency_hz=1),
    Label(start_s=0, end_s=10, verdict="none", event="e3"),
)


@pytest.fixture
def manifest(tmp_path):
    random, time_s = np.random.default_rng(0), np.arange(3600) / 60
    values = np.array([np.sin(2 * np.pi * time_s), np.zeros(3600)])
    values[0, 1250:1450] = np.nan
    save_recording(Recording(time_s, values, 60, (Channel("swing", bus="7"), Channel("still"))), tmp_path / "recording")
    columns = {"seed": np.array([2**62 + 1, 2]), "kind": np.array(["é", ""]), "onset": np.array([True, False])}
    x = random.normal(size=(2, 3, 650)).astype(np.float32)
    SampleSet(x, np.array([1, 0]), np.array(["s1", "s2"]), 30, "simulated", "MW", columns, {"a": [1]}).save(
        tmp_path / "set"
    )
    return Manifest(
        recordings=[RecordingEntry(name="Trip", folder=tmp_path / "recording", sha256="ab", labels=LABELS)],
        sample_sets=[SampleSetEntry(name="Simulated", folder=tmp_path / "set")],
    )


def test_everything_is_cut_into_labelled_windows(manifest, tmp_path):
    (tmp_path / "manifest.json").write_text(manifest.model_dump_json())
    windows = load_datasets([tmp_path / "manifest.json"]).windows(300, 30)
    facts = list(zip(windows.event, windows.y, windows.columns["origin"], strict=True))
    # Of the forced label's seven windows, two hold the dropout.
    expected = {
        ("s1", 1, "simulated"): 6,
        ("s2", 0, "simulated"): 6,
        ("e1", 1, "recorded"): 5,
        ("e2", 0, "recorded"): 1,
    }
    assert {fact: facts.count(fact) for fact in facts} == expected
    assert np.abs(np.fft.rfft(windows.x[12:])).argmax(axis=1).tolist() == [10] * 6


def test_copies_of_a_recording_share_their_events(manifest, tmp_path):
    first = load_recording(tmp_path / "recording")
    copies = {
        "copy": replace(first, time_s=first.time_s + 100, values=first.values[::-1], filled=first.filled[::-1]),
        "other": replace(first, values=2 * first.values),
    }
    entries = [*manifest.recordings]
    for name, recording in copies.items():
        zero_s = save_recording(recording, tmp_path / name).time_s[0]
        labels = [Label(start_s=zero_s + 30, end_s=zero_s + 51, verdict="forced", event=name)]
        entries.append(RecordingEntry(name=name, folder=tmp_path / name, labels=labels))
    (tmp_path / "manifest.json").write_text(Manifest(recordings=entries).model_dump_json())
    events = [[label.event for label in one.labels] for one in load_datasets([tmp_path / "manifest.json"]).recordings]
    assert events == [["copy", "copy", "e3"], ["copy"], ["other"]]


def test_a_dataset_may_have_more_recordings_than_a_process_may_open_files(manifest):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, before[1]))
    try:
        dataset = load_manifest(Manifest(recordings=manifest.recordings * 100, sample_sets=manifest.sample_sets * 50))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    assert (len(dataset.recordings), len(dataset.sample_sets)) == (100, 50)


def test_windows_outside_a_simulated_event_are_dropped():
    x = np.arange(800.0).reshape(2, 400)
    span = {"start_s": np.array([19.0, 0.0]), "end_s": np.array([40.0, 4.0])}
    found = SampleSet(x, np.array([1, 0]), np.array(["a", "b"]), 10, "simulated", columns=span)
    windows = Dataset([found]).windows(100, 10)
    assert (windows.x[:, 0].tolist(), windows.y.tolist()) == ([200, 300, 400], [1, 1, 0])


@pytest.mark.parametrize("suffix", [".npz", ".parquet"])
def test_an_export_imports_unchanged(manifest, tmp_path, suffix):
    export_dataset(manifest, path := tmp_path / f"export{suffix}")
    result = ingest.JOB.execute(ingest.IngestSettings(files=[path]), Context(tmp_path / "out"))
    [made], [made_set] = result["recordings"], result["sample_sets"]
    assert (made["name"], made["sha256"], made_set["name"]) == ("Trip", "ab", "Simulated")
    assert tuple(Label(**label) for label in made["labels"]) == LABELS
    for before, after in [("recording", made["folder"]), ("set", made_set["folder"])]:
        for file in (tmp_path / before).rglob("*.npy"):
            assert file.read_bytes() == (tmp_path / "out" / after / file.relative_to(tmp_path / before)).read_bytes()
    assert header_of(load_recording(tmp_path / "out" / made["folder"])) == header_of(
        load_recording(tmp_path / "recording")
    )
    again = load_datasets([path]).sample_sets[0]
    assert (again.rate_hz, again.origin, again.unit, again.about) == (30, "simulated", "MW", {"a": [1]})


def test_windows_need_a_rate_and_keep_their_events_apart(tmp_path):
    for seed in (0, 1):
        x = np.random.default_rng(seed).normal(size=(4, 50))
        np.savez(tmp_path / f"{seed}.npz", x=x, y=["forced", "Forced", "natural", ""], event=[0, 0, 1, 2])
    asked = ingest.JOB.execute(ingest.IngestSettings(files=[tmp_path / "0.npz"]), Context(tmp_path / "out"))
    assert asked["question"]["option"] == "rate_hz"
    first, second = load_datasets([tmp_path / "0.npz", tmp_path / "1.npz"], 30).sample_sets
    assert first.y.tolist() == [1, 1, 0, -1]
    assert len({*first.event, *second.event}) == 6


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"z": np.ones((2, 9))}, "no array called x"),
        ({"x": np.array([[1, 2], [3, np.nan]])}, "window 1 holds NaN"),
        ({"x": np.ones((2, 9)), "y": [1]}, "y has 1 entries for 2 windows"),
        ({"x": np.ones((2, 9)), "y": [1, 2]}, "y must be"),
    ],
)
def test_bad_windows_are_refused(arrays, cause, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=rf"^a\.npz: .*{cause}"):
        load_datasets([tmp_path / "a.npz"], 30)
