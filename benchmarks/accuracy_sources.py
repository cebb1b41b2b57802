"""How often the source is found: under simulated model error, and in the public contest cases.

Each grid gets the localizer that the button on a recording's page would train.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.model_error import DURATION_S, Trial, random_terminals, trials
from benchmarks.report import Figure, public_data
from engine.context import Context
from engine.diagnosis import diagnose
from engine.grids import Grid, load_grid
from engine.grids.case import find_case
from engine.grids.matching import match_meters
from engine.localization.lcgs.pmu.fits import shortlist
from engine.localization.lcgs.report import train_localizer
from engine.localization.lcgs.settings import LocalizerSettings
from engine.localization.matching.operating_point import estimate_operating_point
from engine.localization.phasors import measure_phasors, on_grid
from engine.localization.results import Source
from engine.localization.sources import locate
from engine.signals.preparation import open_prepared, prepare, save_recording
from engine.simulation.electromechanical.events import simulate_events
from engine.simulation.electromechanical.settings import SimulateSettings

# Each case's sources, the forced one first. The kinds are model-labelled.
CONTEST = {
    1: {"1431": "governor"},
    3: {"1131": "exciter"},
    6: {"7031": "governor"},
    9: {"6533": "governor", "4131": "poor damping"},
    11: {"4009": "load"},
    12: {"6335": "governor"},
}


def run(quick: bool) -> Iterator[Figure]:
    yield from with_the_bundled_localizer(12 if quick else 48)
    with tempfile.TemporaryDirectory() as scratch:
        folder, terminals = Path(scratch), random_terminals(load_grid("npcc"), 2024)
        save_recording(next(trials(find_case(["npcc"]), terminals, 1, seed=0)).recording, folder / "meters")
        yield from press_the_button("NPCC", ["npcc"], folder / "meters", folder, quick)
        yield from under_model_error("NPCC", ["npcc"], terminals, folder, 1 if quick else 12)
        if data := public_data():
            # One case says where the contest's meters are. None of its values is used.
            files, meters = sorted(map(str, (data / "wecc240").glob("240bus*"))), data / "contest" / "Case1.zip"
            terminals = np.array([*match_meters(open_prepared([meters]).channels, load_grid(files)).terminals.values()])
            yield from press_the_button("WECC 240", files, meters, folder, quick)
            yield from under_model_error("WECC 240", files, terminals, folder, 1 if quick else 12)
            yield from contest(data, files, folder)


def press_the_button(name: str, files: list[str], meters: Path, folder: Path, quick: bool) -> Iterator[Figure]:
    asked, started = {"grid": files, "meters": [meters]} | ({"samples": 2400} if quick else {}), time.process_time()
    result = train_localizer(LocalizerSettings.parse(asked), Context(folder, device="cpu"))
    yield Figure(f"{name}: training, in CPU time", time.process_time() - started, "s")
    ours, fit = (100 * result[method]["accuracy"] for method in ("metrics", "best_fit"))
    note = str(result["answers"])
    yield Figure(f"{name}: its own test, {result['candidates']} candidates", ours, "%", fit, "the best fit", note)


def under_model_error(
    name: str, files: list[str], terminals: np.ndarray, localizer: Path, grids: int
) -> Iterator[Figure]:
    grid = load_grid(files)
    # For each measure, whether each event that it applies to was got right.
    results: defaultdict[str, list[bool]] = defaultdict(list)
    for trial in trials(find_case(files), terminals, grids, seed=2024):
        found = locate(trial.recording, 0, DURATION_S, trial.frequency_hz, grid, localizer)
        # Energy flow is credited with the far end of a line that it points along.
        unaided = locate(trial.recording, 0, DURATION_S, trial.frequency_hz)["localization"]["bus_scores"]
        sources, first, answer = found["sources"], found["sources"][0], found["localization"]["answer"]
        right = first["bus"] in trial.sources and not first["beyond"]
        firsts = {
            "the diagnosis": right,
            "LCGS-Net": _is_first(sources, "lcgs_net", trial.sources),
            "response matching": _is_first(sources, "response_matching", trial.sources),
            "the best fit": _best_fit(grid, trial) in trial.sources,
            "energy flow": max(unaided, key=unaided.__getitem__) in trial.sources,
        }
        metered = "metered" if trial.sources.keys() & set(found["localization"]["metered_buses"]) else "unmetered"
        for method, is_right in firsts.items():
            results[f"a true source first, {metered}, by {method}"].append(is_right)
        results["a true source in the first three"].append(any(s["bus"] in trial.sources for s in sources[:3]))
        results["not answered as none of these"].append(answer != "none of these")
        if found["localization"]["confidence"] == "high":
            results["right when confidence is high"].append(right)
        if right:
            results["its kind right too"].append(first["kind"] == trial.sources[first["bus"]])
        if len(trial.sources) > 1:
            results["two sources in the first two places"].append({s["bus"] for s in sources[:2]} == set(trial.sources))
            results["two sources answered as two"].append(answer == "two sources")
        else:
            results["one source answered as one"].append(answer == "one source")
    for measure, outcomes in sorted(results.items()):
        note = f"{sum(outcomes)} of {len(outcomes)} simulated events"
        yield Figure(f"{name}: {measure}", 100 * np.mean(outcomes), "%", note=note)


def _is_first(sources: list[Source], method: str, true_buses: Iterable[str]) -> bool:
    """By that method's own scores. A tie counts as right."""
    highest = max((source["methods"].get(method, 0) for source in sources), default=0)
    return highest > 0 and any(s["bus"] in true_buses and s["methods"][method] == highest for s in sources)


def _best_fit(grid: Grid, trial: Trial) -> str:
    """The simplest rule on what LCGS-Net reads."""
    phasors = measure_phasors(trial.recording, 0, DURATION_S, trial.frequency_hz)
    readings = dict(sorted(on_grid(phasors, grid, match_meters(trial.recording.channels, grid)).items()))
    values, noise = np.array([(reading.phasor, reading.noise) for reading in readings.values()]).T
    present, rows = estimate_operating_point(grid, readings), np.array([*readings])
    lists = shortlist(grid, present, phasors.s, rows, values[None], noise.real / np.linalg.norm(values))
    return grid.buses[lists.buses[0, lists.fit[0].max(axis=1).argmax()]]


def with_the_bundled_localizer(events: int) -> Iterator[Figure]:
    """It joins by default on WECC 179, so it must not spoil what the other methods get right."""
    grid, outcomes = load_grid("wecc179"), []
    kinds = ("governor", "exciter", "load", "negative_damping", "limit_cycle", "weak_damping")
    for event in simulate_events(SimulateSettings.parse({"events": events, "terminals": 60, "kinds": kinds}), 560):
        truth = event.truth
        span = truth.start_s + 1, truth.end_s, truth.frequency_hz
        sources = locate(prepare(event.recording), *span, grid, natural=truth.verdict == "natural")["sources"]
        is_right = any(s["bus"] in truth.source_buses and not s["beyond"] for s in sources[:1])
        outcomes.append([is_right, _is_first(sources, "response_matching", truth.source_buses)])
    joined, left_out = np.array(outcomes).T
    note = f"{events} simulated events; it spoils {np.sum(left_out & ~joined)}"
    title = "WECC 179 with the bundled localizer: a true source first"
    yield Figure(title, 100 * joined.mean(), "%", 100 * left_out.mean(), "response matching", note)


def contest(data: Path, files: list[str], localizer: Path) -> Iterator[Figure]:
    grid, right = load_grid(files), []
    for case, truth in CONTEST.items():
        recording = open_prepared([data / "contest" / f"Case{case}.zip"])
        sources = diagnose(recording, grid=grid, localizer=localizer).events[0]["sources"]
        named, forced = {source["bus"]: source["kind"] for source in sources if source["active"]}, next(iter(truth))
        right.append(
            [_is_first(sources, "lcgs_net", truth), named.keys() == truth.keys() and named[forced] == truth[forced]]
        )
        note = f"{named}; " + "; ".join(f"{s['bus']} {s['score']} {s['methods']}" for s in sources[:2])
        yield Figure(f"Contest case {case}: score of the first source", sources[0]["score"], "", note=note)
    alone, whole = np.sum(right, axis=0)
    yield Figure("Contest cases with a true source first, by LCGS-Net alone", alone, f"of {len(right)}")
    yield Figure("Contest cases with every source and the forced one's kind right", whole, f"of {len(right)}")
