"""From labelled waveform records to synthetic windows and a detector, with no window length given."""

import numpy as np

from engine.context import Context
from engine.datasets import Label, Manifest, RecordingEntry
from engine.jobs import find_job
from engine.recording import Channel, Quantity, Recording
from engine.samples import SampleSet
from engine.signals.preparation import save_recording
from engine.synthesis.features import measure

RATE_HZ, MAINS_HZ, TONE_HZ = 1920, 60, 24


def record(seed, growing):
    random, time_s = np.random.default_rng(seed), np.arange(6 * RATE_HZ) / RATE_HZ
    size = random.uniform(0.02, 0.04) * (np.exp(0.6 * (time_s - 6)) if growing else 1)
    turns = np.exp(-2j * np.pi * np.arange(3)[:, None] / 3)
    mains, tone = (np.exp(2j * np.pi * hz * time_s) * turns for hz in (MAINS_HZ, TONE_HZ + random.uniform(-1, 1)))
    values = np.vstack([282 * (mains + size * tone).real, 470 * (mains - (2 + 1.5j) * size * tone).real])
    kinds = ("V", Quantity.VOLTAGE, "kV"), ("I", Quantity.CURRENT, "A")
    channels = tuple(Channel(f"{name}{p}", kind, unit, "Birch") for name, kind, unit in kinds for p in "ABC")
    return Recording(time_s, values + random.normal(0, 0.2, values.shape), RATE_HZ, channels)


def execute(kind, folder, **given):
    job = find_job(kind)
    return job.execute(job.settings.parse(given), Context(folder))


def test_windows_suit_the_events_frequency(tmp_path):
    entries = []
    for seed in range(8):
        verdict = ("forced", "natural")[seed % 2]
        save_recording(record(seed, verdict == "natural"), tmp_path / str(seed))
        label = Label(start_s=0.5, end_s=5.5, verdict=verdict, event=str(seed))
        entries.append(RecordingEntry(name=str(seed), folder=str(seed), labels=[label]))
    manifest = tmp_path / "manifest.json"
    manifest.write_text(Manifest(recordings=entries).model_dump_json())

    execute("synthesize", tmp_path / "made", datasets=[manifest], label="natural", count=30, rounds=2)
    made = SampleSet.load(tmp_path / "made")
    assert made.x.shape[1] / made.rate_hz < 1
    assert abs(np.median(measure(np.array(made.x), made.rate_hz).frequency_hz) - (MAINS_HZ - TONE_HZ)) < 1.5

    trained = execute("train-detector", tmp_path / "model", datasets=[manifest, tmp_path / "made"], epochs=1)
    assert trained["window_s"] < 5 and trained["rate_hz"] > 2 * (MAINS_HZ - TONE_HZ)
