"""Wideband LCGS-Net on COMTRADE records of events that were solved in time."""

import csv
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import engine
from engine.errors import InputError
from engine.grids import load_grid
from engine.grids.matching import match_meters
from engine.localization.lcgs.layout import read_design
from engine.localization.lcgs.localizer import BUNDLED_LOCALIZER, judge_channels
from engine.localization.lcgs.recorders import judge_sidebands
from engine.localization.lcgs.settings import LocalizerSettings
from engine.signals.sidebands import measure_sidebands
from tests.engine.test_lcgs_jobs import run, small_maps  # noqa: F401


@pytest.fixture(scope="module")
def grid():
    return load_grid("ieee14")


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    given = {"converters": ["3", "6", "8"], "fundamental_hz": 60, "kinds": ["tone", "pll"], "duration_s": 1.5}
    run("simulate-wideband", folder, samples=50, recordings=4, metered_share=0.7, **given)
    rows = csv.DictReader((folder / "events.csv").read_text().splitlines())
    return [(engine.read(folder / "recordings" / row["recording"]), row) for row in rows]


def sidebands_of(recording, row):
    return measure_sidebands(recording, float(row["start_s"]) + 0.1, 1.5, float(row["frequency_hz"]))


def wideband_probabilities(*arguments):
    return judge_sidebands(*arguments).probability


def named(localizer, grid, recording, row, without=""):
    meters = match_meters(recording.channels, grid, {f"Bus {without}": ""})
    answer = wideband_probabilities(localizer, grid, meters, sidebands_of(recording, row))
    assert sum(answer.values()) == pytest.approx(1, abs=1e-4)
    return max(answer, key=answer.get)


def test_the_bundled_model_names_each_source_with_its_meter_and_without(grid, events):
    for recording, row in events:
        source = row["source_bus"]
        assert named(None, grid, recording, row) == named(None, grid, recording, row, without=source) == source


def test_a_diagnosis_scores_every_plant_for_the_heatmap(grid, events):
    recording, row = events[1]
    event = engine.diagnose(recording, grid=grid, matches={f"Bus {row['source_bus']}": ""}).events[0]
    first, scores = event["sources"][0], event["localization"]["bus_scores"]
    assert first["bus"] == max(scores, key=scores.get) == row["source_bus"]
    assert first["methods"]["lcgs_net"] > 0.5 and not first["metered"]


def test_units_a_plants_direction_and_late_clocks_change_no_answer(grid, events):
    recording, row = events[0]
    sidebands, meters, random = (
        sidebands_of(recording, row),
        match_meters(recording.channels, grid),
        np.random.default_rng(0),
    )
    turns = {bus: np.exp(2j * np.pi * random.random()) for bus in meters.buses}

    def as_others_record(signal):
        channel = signal.waveform.channel
        scale, unit = {"kV": (1e3, "V"), "A": (1e-3 if channel.branch else -1e-3, "kA")}[channel.unit]
        waveform = replace(signal.waveform, channel=replace(channel, unit=unit))
        return replace(signal, waveform=waveform, fundamental=scale * signal.fundamental, frames=scale * signal.frames)

    other = replace(sidebands, signals=list(map(as_others_record, sidebands.signals)))
    expected = wideband_probabilities(None, grid, meters, sidebands)
    assert wideband_probabilities(None, grid, meters, other) == pytest.approx(expected, abs=1e-4)
    late = [replace(one, frames=one.frames * turns[one.waveform.channel.bus]) for one in sidebands.signals]
    assert wideband_probabilities(None, grid, meters, replace(sidebands, signals=late))[row["source_bus"]] > 0.5


@pytest.mark.parametrize(
    ("given", "floor"), [({"preset": "converters-quick"}, 0.7), ({"preset": "wideband-quick", "samples": 700}, 0.9)]
)
def test_a_short_training_reaches_its_floor_and_reads_recordings(tmp_path, grid, events, given, floor):
    result = run("train-localizer", tmp_path, **given)
    assert result["metrics"]["accuracy"] > max(floor, result["largest_swing"]["accuracy"])
    assert sum(named(tmp_path, grid, recording, row) == row["source_bus"] for recording, row in events) >= 3


def test_a_released_model_answers_as_it_did(tmp_path, grid, events):
    with tarfile.open(Path(__file__).parents[1] / "web/released/0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folder = next(card.parent for card in tmp_path.rglob("model.json") if b'"localizer"' in card.read_bytes())
    values = np.exp((0.3j - 0.002) * np.arange(84)).astype(np.complex64)
    answer = judge_channels(folder, read_design(folder), values[None], np.array([25.0])).probability
    # What that release gave.
    assert list(answer.values()) == pytest.approx([0.24193, 0.18291, 0.23387, 0.23755, 0.10374], abs=1e-4)
    assert named(folder, grid, *events[0]) in answer


def test_the_default_model_is_one_for_the_data_that_is_named():
    def data_for(**given):
        return LocalizerSettings.parse(given).data

    assert (data_for(), data_for(meters=["day.csv"]), data_for(datasets=["samples"])) == (
        "converters",
        "electromechanical",
        "wideband",
    )


def test_what_a_model_cannot_read_is_refused_with_its_cause(grid, events):
    recording, row = events[0]
    sidebands, meters = sidebands_of(recording, row), match_meters(recording.channels, grid)
    for localizer, on, given, cause in [
        (None, load_grid("ieee39"), sidebands, "no localizer was given"),
        (BUNDLED_LOCALIZER, load_grid("wecc179"), sidebands, "cannot read waveforms"),
        (None, grid, replace(sidebands, signals=sidebands.signals[:2]), "at least 2 buses"),
        (None, grid, replace(sidebands, frequencies_hz=np.array([-1880.0, 2000])), "trained from 3 to 1200 Hz"),
    ]:
        with pytest.raises(InputError, match=cause):
            wideband_probabilities(localizer, on, meters, given)
