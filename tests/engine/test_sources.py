from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit, logit
from scipy.stats import multivariate_t

from engine.grids import load_grid
from engine.grids.perturbation import perturbed_grid
from engine.grids.response import candidate_responses, candidate_sources
from engine.localization import grid_opinions
from engine.localization.lcgs.localizer import BUNDLED_LOCALIZER, Verdict
from engine.localization.matching.model_selection import PRIOR_MEASUREMENTS, Search
from engine.localization.opinions import Opinion, Place
from engine.localization.phasors import measure_phasors
from engine.localization.ranking import rank
from engine.localization.sources import locate
from engine.recording import Channel, Quantity, Recording
from engine.signals.preparation import open_prepared, prepare
from engine.simulation.electromechanical.events import simulate_events
from engine.simulation.electromechanical.meters import record
from engine.simulation.electromechanical.settings import SimulateSettings

TIME_S = np.arange(1200) / 30


@cache
def library():
    events = simulate_events(SimulateSettings(preset="library", events=6), 0)
    return {event.id.removeprefix("wecc179-"): event.recording for event in events}


@cache
def forced(*sources, hidden=(), frequency_hz=0.7):
    """IEEE 39 on another day, with PMUs up to 40 ms late at all but the hidden buses."""
    rng = np.random.default_rng(0)
    grid = perturbed_grid(load_grid("ieee39"), rng, 0.5)
    responses = candidate_responses(grid, frequency_hz)[:78]
    columns = responses[:, [candidate_sources(grid).index((grid.position[bus], kind)) for bus, kind in sources]]
    phasors = (0.01 * columns / abs(columns).max(axis=0)).sum(axis=1)
    changes = np.outer(phasors, np.exp(2j * np.pi * frequency_hz * TIME_S)).real
    terminals = [at for at, bus in enumerate(grid.branch_ends.T.ravel()) if grid.buses[bus] not in hidden]
    recording = prepare(record(grid, changes, np.array(terminals), 30))
    delays_s = dict(zip(grid.buses, rng.uniform(0, 0.04, 39), strict=True))
    late = zip(recording.channels, recording.values, strict=True)
    return replace(recording, values=np.array([np.interp(TIME_S - delays_s[c.bus], TIME_S, row) for c, row in late]))


def named(found, count=1):
    return [(source["bus"], source["kind"], source["beyond"]) for source in found["sources"][:count]]


@given(st.floats(0.2, 3), st.floats(-0.05, 0.05), st.floats(-0.02, 0.02), st.floats(-3, 3))
def test_phasors_keep_their_ratio_and_find_the_complex_frequency(frequency_hz, growth, mistuning, phase):
    wave = np.exp((growth + 2j * np.pi * frequency_hz) * TIME_S)
    channels = Channel("angle", Quantity.VOLTAGE_ANGLE, "rad", "1"), Channel("P", Quantity.ACTIVE_POWER, "kW", "1", "a")
    values = np.array([wave.real + 0.3 * TIME_S, 5e4 + (7e3 * np.exp(1j * phase) * wave).real])
    phasors = measure_phasors(Recording(TIME_S, values, 30, channels), 0, 40, frequency_hz * (1 + mistuning))
    ratio = phasors.of(Quantity.ACTIVE_POWER, "1", "a") / phasors.of(Quantity.VOLTAGE_ANGLE, "1")
    assert ratio == pytest.approx(7 * np.exp(1j * phase), rel=0.01)
    assert phasors.s == pytest.approx(growth + 2j * np.pi * frequency_hz, abs=0.01)


@given(st.integers(0, 1000))
def test_the_searchs_evidence_is_students_density(seed):
    rng = np.random.default_rng(seed)
    measured, root, directions = rng.standard_normal(9), rng.standard_normal((9, 12)), rng.standard_normal((12, 9))
    covariance, chosen = root @ root.T, directions[np.arange(12) % 3 != 1]
    search = Search(measured, covariance, sparse.eye_array(12, format="csr"), directions, np.zeros(3))
    densities = [
        multivariate_t.logpdf(measured, shape=shape, df=PRIOR_MEASUREMENTS)
        for shape in (covariance + chosen.T @ chosen, covariance)
    ]
    assert search.of([2, 0]).log_evidence - search.empty.log_evidence == pytest.approx(densities[0] - densities[1])
    assert search.of([2]).log_evidence + search.gains(search.of([2]))[0] == pytest.approx(
        search.of([0, 2]).log_evidence
    )


def test_energy_flow_names_the_poorly_damped_machine_of_nd1():
    assert named(locate(prepare(library()["ND1"]), 2, 40, 1.41, natural=True)) == [("44", "poor damping", None)]


def test_energy_flow_names_the_source_of_fm1_although_another_machine_swings_more():
    recording = prepare(library()["FM1"])
    powers = zip(recording.channels, recording.values[:, 600:], strict=True)
    swing = {channel.bus: np.ptp(row) for channel, row in powers if channel.quantity is Quantity.ACTIVE_POWER}
    found = locate(recording, 0, 40, 0.86)
    assert swing["8"] > swing["3"]
    assert named(found) == [("3", None, None)] and found["localization"]["confidence"] == "medium"


def test_energy_flow_points_beyond_the_line_to_an_unmetered_source():
    found = locate(forced(("32", "governor"), hidden=("32",)), 0, 40, 0.7)
    assert named(found) == [("10", None, "10-32-1")] and not found["sources"][0]["metered"]


@pytest.mark.parametrize(
    ("source", "hidden"),
    [
        (("32", "governor"), ()),
        (("35", "exciter"), ("35", "22")),
        (("15", "load"), ("15",)),
        (("33", "governor"), ("33", "34", "19", "20")),
    ],
)
def test_response_matching_names_the_bus_and_kind_despite_model_error(source, hidden):
    found = locate(forced(source, hidden=hidden), 0, 40, 0.7, load_grid("ieee39"))
    assert named(found) == [(*source, None)] and found["sources"][0]["metered"] == (not hidden)
    assert [item["active"] for item in found["sources"]].count(True) == 1
    assert max(found["localization"]["bus_scores"], key=found["localization"]["bus_scores"].get) == source[0]


def test_angles_may_be_given_against_a_reference_bus():
    recording = forced(("15", "load"), hidden=("15",))
    angles = [row for row, channel in enumerate(recording.channels) if channel.quantity is Quantity.VOLTAGE_ANGLE]
    values = recording.values.copy()
    values[angles] -= values[angles[-1]]
    found = locate(replace(recording, values=values), 0, 40, 0.7, load_grid("ieee39"))
    assert [(source["bus"], source["kind"]) for source in found["sources"] if source["active"]] == [("15", "load")]
    assert found["sources"][0]["methods"]["response_matching"] > 0.9


def test_two_sources_are_reported_as_two():
    found = locate(forced(("32", "governor"), ("38", "exciter")), 0, 40, 0.7, load_grid("ieee39"))
    assert set(named(found, 2)) == {("32", "governor", None), ("38", "exciter", None)}
    assert all(source["active"] and source["score"] > 0.8 for source in found["sources"][:2])


def test_machines_that_all_differ_from_the_model_are_not_all_called_sources():
    # The simulator varies inertia up to fourfold, and the model that is matched knows nothing of that.
    settings = SimulateSettings(grid=("kundur",), events=6, kinds=("governor", "load", "negative_damping"))
    for event in simulate_events(settings, 7):
        truth, natural = event.truth, event.truth.verdict == "natural"
        span = truth.start_s + 1, truth.end_s, truth.frequency_hz
        found = locate(prepare(event.recording), *span, load_grid("kundur"), natural=natural)
        assert tuple(source["bus"] for source in found["sources"] if source["active"]) == truth.source_buses


def test_a_recording_of_another_grid_gets_a_note_and_energy_flow():
    recording = forced(("32", "governor"))
    found = locate(recording, 0, 40, 0.7, load_grid("wecc179"))
    assert "lines are not in WECC 179-bus" in found["localization"]["notes"][0] and named(found) == [("32", None, None)]

    renamed = [replace(channel, bus=f"Sub:{channel.bus}", far_bus=None) for channel in recording.channels]
    recording = replace(recording, channels=tuple(renamed))
    found = locate(recording, 0, 40, 0.7, load_grid("ieee39"))
    assert "None of the recording's meters matches" in found["localization"]["notes"][0] and found["sources"]
    corrected = locate(recording, 0, 40, 0.7, load_grid("ieee39"), matches={f"Sub:{n}": str(n) for n in range(1, 40)})
    assert named(corrected) == [("32", "governor", None)]


def test_a_meter_that_is_left_out_counts_nowhere():
    found = locate(forced(("32", "governor")), 0, 40, 0.7, matches={"32": ""})
    assert named(found) == [("10", None, "10-32-1")] and "32" not in found["localization"]["metered_buses"]


def test_a_localizer_refuses_another_grid_and_the_other_methods_still_answer():
    found = locate(forced(("32", "governor")), 0, 40, 0.7, load_grid("ieee39"), BUNDLED_LOCALIZER)
    assert (
        "LCGS-Net was not used" in found["localization"]["notes"][0]
        and "trained for" in found["localization"]["notes"][0]
    )
    assert named(found) == [("32", "governor", None)]


def test_what_cannot_be_computed_is_explained():
    recording = forced(("32", "governor"))
    found = locate(recording, 0, 40, 0.7, replace(load_grid("ieee39"), dynamics=None))
    assert "no dynamic model" in found["localization"]["notes"][0] and named(found) == [("32", None, None)]

    bare = Recording(TIME_S, np.sin(TIME_S)[None], 30, (Channel("x"),))
    found = locate(bare, 0, 40, 0.16)
    assert (found["sources"], found["localization"]["confidence"]) == ([], None)
    assert "Energy flow was not used: the file has no active power" in found["localization"]["notes"][0]


@pytest.mark.parametrize(("accuracies", "first", "weight"), [((0.5, 0.8), "32", 1 / 6.5), ((0.9, 0.5), "31", 9 / 11.5)])
def test_the_methods_are_weighed_by_their_measured_accuracy(monkeypatch, tmp_path, accuracies, first, weight):
    verdict = Verdict({"32": 0.01, "31": 0.99}, dict(zip(("lcgs_net", "response_matching"), accuracies, strict=True)))
    monkeypatch.setattr(grid_opinions, "judge_phasors", lambda *_: verdict)
    found = locate(forced(("32", "governor")), 0, 40, 0.7, load_grid("ieee39"), tmp_path)
    sources, network = {source["bus"]: source for source in found["sources"]}, found["localization"]["methods"][2]
    assert named(found)[0][0] == first and found["localization"]["answer"] == "one source"
    assert network["weight"] == pytest.approx(weight, abs=0.02) and "bus 31" in network["says"]
    weights = {method["name"]: method["weight"] for method in found["localization"]["methods"]}
    pooled = sum(weights[name] * logit(np.clip(p, 0.001, 0.999)) for name, p in sources[first]["methods"].items())
    assert sources[first]["score"] == pytest.approx(expit(pooled), abs=0.02) and sources[first]["score"] > 0.7


def test_a_method_that_rules_a_bus_out_outvotes_an_equal_one_in_two_minds():
    here, there = Place("1"), Place("2")
    sure, torn = Opinion("", {here: 1.0}, (here,)), Opinion("", {here: 0.3, there: 0.7}, (there,))
    first, second = rank({"one": sure, "other": torn}, {"one": 0.5, "other": 0.5}, None, set())
    assert (first["bus"], first["score"]) == ("1", pytest.approx(0.95, abs=0.01)) and not second["active"]
    assert [source["score"] for source in rank({"other": torn}, {"other": 1}, None, set())] == [0.7, 0.3]


def test_a_source_that_is_no_candidate_of_the_localizer_is_still_named(monkeypatch, tmp_path):
    verdict = Verdict({"30": 0.0, "31": 0.1}, {"lcgs_net": 0.95}, nowhere=0.9)
    monkeypatch.setattr(grid_opinions, "judge_phasors", lambda *_: verdict)
    found = locate(forced(("32", "governor")), 0, 40, 0.7, load_grid("ieee39"), tmp_path)
    assert named(found) == [("32", "governor", None)] and found["sources"][0]["score"] > 0.85


def test_the_iso_new_england_event_comes_from_beyond_line_2(shared_data):
    found = locate(open_prepared([shared_data / "isone/case3.csv"]), 55, 120, 1.13)
    assert named(found) == [("Sub:2", None, "Ln:2")]


@pytest.mark.parametrize(("case", "frequency_hz", "source"), [(3, 0.379, "1131 exciter"), (6, 1.27, "7031 governor")])
def test_contest_sources_that_energy_flow_cannot_see(shared_data, case, frequency_hz, source):
    grid = load_grid(sorted((shared_data / "wecc240").glob("240bus*")))
    found = locate(open_prepared([shared_data / f"contest/Case{case}.zip"]), 33, 90, frequency_hz, grid)
    assert named(found) == [(*source.split(), None)]
