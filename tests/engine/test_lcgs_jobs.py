import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from engine.context import Context
from engine.datasets import Label, Manifest, RecordingEntry
from engine.errors import InputError
from engine.grids import load_grid
from engine.grids.matching import match_meters
from engine.jobs import find_job
from engine.localization.lcgs.localizer import BUNDLED_LOCALIZER, bundled_localizer, judge_phasors
from engine.localization.phasors import measure_phasors, on_grid
from engine.signals.preparation import prepare, save_recording
from engine.simulation.electromechanical.events import simulate_events
from engine.simulation.electromechanical.settings import SimulateSettings

TINY = {"preset": "wideband-quick", "samples": 60, "epochs": 1}


def run(kind, folder, context=None, **given):
    job = find_job(kind)
    result = job.execute(job.settings.parse(given), replace(context or Context(device="cpu"), folder=folder))
    assert job.describe(result)
    return result


def forced_events(grid, count, terminals):
    """Simulated in time by another route than the training data, which is solved in the frequency domain."""
    settings = SimulateSettings(
        grid=(grid,), events=count, terminals=terminals, kinds=("governor",), waveforms=("sine",), duration_s=40
    )
    return [event for event in simulate_events(settings, 0) if 0.2 < event.truth.frequency_hz < 2.4]


def readings_of(event, grid):
    recording, truth = prepare(event.recording), event.truth
    phasors = measure_phasors(recording, truth.start_s, truth.end_s, truth.frequency_hz)
    return on_grid(phasors, grid, match_meters(recording.channels, grid))


def share_named_first(folder, grid, events):
    answers = [
        judge_phasors(folder, grid, readings_of(event, grid), 2j * np.pi * event.truth.frequency_hz, lambda: grid)
        for event in events
    ]
    firsts = [max(answer.probability, key=answer.probability.get) for answer in answers]
    return np.mean([first in event.truth.source_buses for first, event in zip(firsts, events, strict=True)])


@pytest.fixture(scope="module")
def wideband(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wideband")
    run("simulate-wideband", folder / "data", samples=700)
    given = {"preset": "wideband-quick", "datasets": [folder / "data"], "epochs": 8}
    return folder, run("train-localizer", folder / "model", **given)


@pytest.fixture(autouse=True)
def small_maps(monkeypatch):
    monkeypatch.setattr("engine.localization.lcgs.insights._MOST_POINTS", 20)


@pytest.fixture(scope="module")
def kundur_events():
    return forced_events("kundur", 36, terminals=1000)


def test_a_short_training_beats_the_largest_swing(wideband):
    _, result = wideband
    assert result["samples"] == {"train": 560, "validation": 70, "test": 70}
    assert result["metrics"]["accuracy"] > max(0.9, result["largest_swing"]["accuracy"] + 0.1)
    assert all(row["accuracy"] > 0.85 for row in result["disturbances"]) and len(result["disturbances"]) == 4


def test_the_tables_agree_with_the_result(wideband):
    folder, result = wideband
    splits, predictions = (
        list(csv.DictReader((folder / "model" / name).read_text().splitlines()))
        for name in ("splits.csv", "predictions.csv")
    )
    assert {row["event"] for row in splits if row["split"] == "test"} == {row["event"] for row in predictions}
    assert np.mean([row["source_bus"] == row["predicted_bus"] for row in predictions]) == result["metrics"]["accuracy"]


def test_a_result_reports_its_datasets_own_grid_and_band(tmp_path):
    run("simulate-wideband", tmp_path / "data", grid=["ieee39"], band="high", samples=60, fundamental_hz=60)
    result = run("train-localizer", tmp_path / "model", datasets=[tmp_path / "data"], epochs=1)
    used = {name: value for name, value in result["data_settings"].items() if value}
    assert used == {"grid": "IEEE 39-bus", "band": "high", "samples": 60, "fundamental_hz": 60, "data": "wideband"}


def test_an_interrupted_training_resumes_to_the_same_weights(tmp_path):
    def interrupt(step, _):
        if step == 2:
            raise KeyboardInterrupt

    given, resumable = TINY | {"epochs": 3}, Context(checkpoints=tmp_path / "checkpoints", device="cpu")
    run("train-localizer", tmp_path / "unbroken", **given)
    with pytest.raises(KeyboardInterrupt):
        run("train-localizer", tmp_path / "first", replace(resumable, metrics=interrupt), **given)
    run("train-localizer", tmp_path / "second", resumable, **given)
    assert len({(tmp_path / name / "weights.safetensors").read_bytes() for name in ("unbroken", "second")}) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_training_on_a_gpu_does_as_well_as_on_the_cpu(tmp_path, wideband):
    given = {"preset": "wideband-quick", "datasets": [wideband[0] / "data"], "epochs": 8}
    result = run("train-localizer", tmp_path, Context(device="cuda"), **given)
    assert result["metrics"]["accuracy"] == pytest.approx(wideband[1]["metrics"]["accuracy"], abs=0.08)


def test_the_papers_form_trains_point_by_point_and_is_refused_a_diagnosis(tmp_path):
    result = run("train-localizer", tmp_path, **TINY, encoding="samples", channel_width=4, observability=0.15)
    assert np.sum(result["confusion"]["counts"]) == result["samples"]["test"]
    with pytest.raises(InputError, match="200 points"):
        judge_phasors(tmp_path, grid := load_grid("ieee14"), {}, 1j, lambda: grid)


def test_a_study_reports_every_case(tmp_path):
    result = run("study-localizer", tmp_path, **TINY)
    names = [row["experiment"] for row in result["rows"]]
    counts = {"ablations": 6, "baselines": 6, "disturbances": 5, "observability": 4, "candidates": 3}
    assert {name: names.count(name) for name in names} == counts
    accuracy = {row["case"]: row["accuracy"] for row in result["rows"]}
    assert (
        accuracy["LCGS-Net"] == accuracy["Clean"] == accuracy["50%"] == accuracy["5"] == result["metrics"]["accuracy"]
    )


def test_labelled_recordings_train_a_model_and_are_split_by_event(tmp_path, kundur_events):
    entries = []
    for event in kundur_events:
        truth = event.truth
        save_recording(event.recording, tmp_path / event.id)
        facts = {"source_bus": truth.source_buses[0], "frequency_hz": truth.frequency_hz, "event": event.id}
        label = Label(start_s=truth.start_s, end_s=truth.end_s, verdict="forced", **facts)
        entries.append(RecordingEntry(name=event.id, folder=tmp_path / event.id, labels=[label]))
    (manifest := tmp_path / "manifest.json").write_text(Manifest(recordings=entries).model_dump_json())

    given = {"preset": "electromechanical-quick", "datasets": [manifest], "epochs": 25}
    result = run("train-localizer", tmp_path / "model", grid=["kundur"], **given)

    assert result["origin"] == "recorded" and sum(result["samples"].values()) > len(entries)
    assert len((tmp_path / "model" / "splits.csv").read_text().splitlines()) == 1 + len(entries)
    assert share_named_first(tmp_path / "model", load_grid("kundur"), kundur_events) > 0.7
    with pytest.raises(InputError, match="most of its meters match no bus"):
        (branches := tmp_path / "other.csv").write_text("from,to\nA,B\nB,C\n")
        run("train-localizer", tmp_path / "other", grid=[str(branches)], **given)


def test_the_bundled_localizer_is_small_and_locates_sources_on_its_grid():
    grid = load_grid("wecc179")
    assert bundled_localizer(grid) == BUNDLED_LOCALIZER and bundled_localizer(load_grid("ieee39")) is None
    assert sum(path.stat().st_size for path in BUNDLED_LOCALIZER.iterdir()) < 3e5
    # Chance is under 1%.
    assert share_named_first(BUNDLED_LOCALIZER, grid, forced_events("wecc179", 8, terminals=60)) > 0.8


def test_a_model_refuses_what_it_was_not_trained_for(wideband, kundur_events):
    kundur, wecc = load_grid("kundur"), load_grid("wecc179")
    readings = readings_of(kundur_events[0], kundur)
    rewired = replace(wecc, branch_ends=np.vstack([wecc.branch_ends[1:], [0, 100]]))
    for folder, grid, frequency_hz, cause in [
        (BUNDLED_LOCALIZER, kundur, 1.0, "trained for .*179"),
        (BUNDLED_LOCALIZER, rewired, 1.0, "branches differ"),
        (wideband[0] / "model", load_grid("ieee14"), 1.0, "wideband waveforms"),
        (BUNDLED_LOCALIZER, wecc, 7.0, "at 7 Hz"),
        (BUNDLED_LOCALIZER, wecc, 1.0, "the recording has 3 of them"),
        (BUNDLED_LOCALIZER.parent / "detector", wecc, 1.0, "does not describe a localizer"),
    ]:
        with pytest.raises(InputError, match=cause):
            judge_phasors(folder, grid, dict(list(readings.items())[:3]), 2j * np.pi * frequency_hz, lambda: wecc)


def test_data_that_cannot_train_a_localizer_is_refused_with_its_cause(tmp_path, wideband):
    run("simulate-wideband", tmp_path / "high", band="high", samples=50)
    (tmp_path / "empty.json").write_text(json.dumps({}))
    for given, cause in [
        ({"datasets": [wideband[0] / "data", tmp_path / "high"]}, "one grid and one band"),
        ({"datasets": [tmp_path / "empty.json"]}, "neither a wideband sample set nor a recording"),
        ({"grid": ["npcc"]}, "a source bus needs three"),
    ]:
        with pytest.raises(InputError, match=cause):
            run("train-localizer", tmp_path / "model", **TINY, **given)
