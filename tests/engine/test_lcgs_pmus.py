"""LCGS-Net for PMUs. Its recordings are simulated in time, by another route than its training data."""

import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.context import Context
from engine.errors import InputError
from engine.grids import load_grid
from engine.grids.response import candidate_responses, candidate_sources
from engine.jobs.diagnose import ModelSettings
from engine.learning.state import module_arrays
from engine.localization.lcgs.layout import normalized_links, read_design
from engine.localization.lcgs.localizer import BUNDLED_LOCALIZER
from engine.localization.lcgs.pmu.array_network import place_probabilities
from engine.localization.lcgs.pmu.fits import KINDS, row_buses, shortlist
from engine.localization.lcgs.pmu.network import PmuNet
from engine.localization.lcgs.pmu.samples import simulate_samples
from engine.localization.lcgs.pmu.training import train_network
from engine.localization.lcgs.settings import FIXED_GATES, Architecture, LocalizerSettings
from engine.localization.sources import locate
from engine.recording import Quantity
from engine.signals.preparation import prepare, save_recording
from engine.simulation.electromechanical.meters import record
from engine.summaries import event_summary
from tests.engine.capture import checked_for_capture
from tests.engine.test_lcgs_jobs import forced_events, run, share_named_first

TIME_S = np.arange(900) / 30
HERTZ = 0.7


@pytest.fixture(scope="module")
def wecc():
    return load_grid("wecc179")


def swinging(grid, *sources):
    """Every row of `candidate_responses`, for sources that swing alike."""
    columns = [candidate_sources(grid).index((grid.position[bus], kind)) for bus, kind in sources]
    responses = candidate_responses(grid, HERTZ)[:, columns]
    return (0.3 * responses / abs(responses).max(axis=0)).sum(axis=1)


def listed(grid, phasors):
    rows = np.flatnonzero(row_buses(grid) % 4 == 1)
    return shortlist(grid, grid, 2j * np.pi * HERTZ, rows, phasors[None, rows], np.full(len(rows), 1e-4))


def recorded(grid, phasors):
    changes = np.outer(phasors[: 2 * len(grid.buses)], np.exp(2j * np.pi * HERTZ * TIME_S)).real
    return prepare(record(grid, changes, np.arange(0, 2 * len(grid.circuits), 9), 30))


def summary_of(found):
    facts = {"frequency_hz": HERTZ, "start_s": 0, "end_s": 30, "amplitude": 1, "unit": "MW", "damping_percent": 0}
    return event_summary(found | facts | {"verdict": "forced"})


@pytest.mark.parametrize("source", [("64", "governor"), ("137", "exciter"), ("15", "load")])
def test_the_models_own_response_fits_its_source_exactly(wecc, source):
    lists = listed(wecc, swinging(wecc, source))
    place = lists.buses[0].tolist().index(wecc.position[source[0]])
    assert lists.fit[0, place, KINDS.index(source[1])] == pytest.approx(1, abs=0.01)
    assert np.median(lists.fit[0].max(axis=1)) < 0.9


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.floats(-3, 3), st.floats(0, 6.28))
def test_the_features_ignore_the_oscillations_size_and_phase(wecc, decades, angle):
    phasors = swinging(wecc, ("64", "governor"), ("15", "load"))
    plain, turned = listed(wecc, phasors), listed(wecc, phasors * 10**decades * np.exp(1j * angle))
    assert turned.features[0, 0] == pytest.approx(plain.features[0, 0], abs=0.02)


def test_a_shortlist_keeps_the_grids_own_links_between_its_buses(wecc):
    lists, whole = listed(wecc, swinging(wecc, ("64", "governor"))), np.zeros((179, 179))
    links, weights = normalized_links(wecc.branch_ends, 179)
    whole[*links], kept = weights, np.zeros((48, 48))
    np.add.at(kept, tuple(lists.links[0].T), lists.weights[0])
    assert len(set(lists.buses[0])) == 48 and np.array_equal(kept, whole[np.ix_(lists.buses[0], lists.buses[0])])


@pytest.mark.parametrize("variant", FIXED_GATES)
def test_numpy_answers_as_pytorch_geometric_does(wecc, variant):
    torch.manual_seed(0)
    architecture, lists = Architecture(variant=variant), listed(wecc, swinging(wecc, ("64", "governor")))
    network = PmuNet(read_design(BUNDLED_LOCALIZER).layout, architecture).train()
    torch.nn.init.normal_(network.identity)
    expected = network(*map(torch.as_tensor, (lists.buses, lists.features, lists.links, lists.weights)))[0].exp()
    found = place_probabilities(module_arrays(network), architecture, lists)
    assert found == pytest.approx(expected.detach().numpy(), abs=1e-5)


def test_a_step_could_be_replayed_as_a_cuda_graph():
    asked = LocalizerSettings(preset="electromechanical-quick", grid=["kundur"], samples=60, epochs=1, batch_size=8)
    samples = simulate_samples(asked, load_grid("kundur"), Context())
    with checked_for_capture():
        train_network(samples, asked, Context(device="cpu"))


def test_a_model_for_a_recordings_meters_is_found_beside_its_grid_and_locates_sources(tmp_path):
    for name, copy in {"kundur.raw": "case.raw", "kundur_full.dyr": "case.dyr"}.items():
        shutil.copy(Path(find_spec("andes").origin).parent / "cases/kundur" / name, tmp_path / copy)
    files, events = [str(tmp_path / "case.raw"), str(tmp_path / "case.dyr")], forced_events("kundur", 8, terminals=1000)
    save_recording(events[0].recording, tmp_path / "day")
    assert ModelSettings(grid=files).localizer_folder is None

    folder = tmp_path / "case.localizer"
    result = run(
        "train-localizer", folder, grid=files, meters=[tmp_path / "day"], matches=["1="], samples=1200, batch_size=16
    )

    assert ModelSettings(grid=files).localizer_folder == folder
    assert "1" not in {read_design(folder).layout.buses[bus] for bus in read_design(folder).layout.channel_bus}
    assert result["metrics"]["accuracy"] > max(0.85, result["largest_swing"]["accuracy"] + 0.2)
    assert np.sum([row["answered"] for row in result["answers"]]) == result["samples"]["test"]
    assert share_named_first(folder, load_grid(files), events) > 0.8


def test_two_sources_are_answered_as_two(wecc):
    found = locate(recorded(wecc, swinging(wecc, ("3", "governor"), ("76", "governor"))), 0, 30, HERTZ, wecc)
    active = [source for source in found["sources"] if source["active"]]
    assert found["localization"]["answer"] == "two sources" and {source["bus"] for source in active} == {"3", "76"}
    assert all(source["methods"]["lcgs_net"] > 0.5 for source in active)
    assert "acting at once" in summary_of(found) and "bus 76, governor" in summary_of(found)


def test_swings_that_no_source_would_cause_are_answered_as_none_of_these(wecc):
    recording, random = recorded(wecc, swinging(wecc, ("64", "governor"))), np.random.default_rng(0)
    levels = recording.values.mean(axis=1, keepdims=True)
    swings = recording.values - levels
    for quantity in Quantity:
        alike = np.flatnonzero([channel.quantity is quantity for channel in recording.channels])
        swings[alike] = swings[random.permutation(alike)]
    found = locate(replace(recording, values=levels + swings), 0, 30, HERTZ, wecc)
    assert found["localization"]["answer"] == "none of these" and found["localization"]["confidence"] == "low"
    assert not any(source["active"] for source in found["sources"]) and "None of the grid's" in summary_of(found)


def test_a_diagnosis_with_a_localizer_imports_no_torch():
    script = "import sys, engine.localization.grid_opinions; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    ("kind", "asked", "cause"),
    [
        ("train-localizer", {"variant": "gat"}, "is one of lcgs, no-local-contrast"),
        ("train-localizer", {"encoding": "patches"}, "wideband waveforms"),
        ("train-localizer", {"candidates": ["1", "2", "5"]}, "with a plant or a load"),
        ("train-localizer", {"candidates": ["1"]}, "at least two"),
        ("study-localizer", {}, "train each --variant"),
    ],
)
def test_what_cannot_be_trained_is_refused_with_its_cause(tmp_path, kind, asked, cause):
    with pytest.raises(InputError, match=cause):
        run(kind, tmp_path, preset="electromechanical-quick", grid=["kundur"], **asked)
