"""Wideband LCGS-Net from COMTRADE files through a whole diagnosis, with half of the buses metered.

Each event is solved in time, on a grid whose lines, loads and controls are each up to 20% off the model's.
"""

import csv
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import engine
from benchmarks.report import Figure
from engine.context import Context
from engine.localization.lcgs.report import train_localizer
from engine.localization.lcgs.settings import LocalizerSettings
from engine.simulation.wideband.recorders import write_events
from engine.simulation.wideband.settings import SimulateWidebandSettings

RECORDS = {"fundamental_hz": 60, "metered_share": 0.5, "duration_s": 2}
KINDS = ("tone", "pll", "tone", "voltage_loop", "modulation", "power_loop")
IEEE_14 = {"grid": ["ieee14"], "converters": ["3", "6", "8"]}
TASKS: dict[str, dict[str, Any]] = {
    "IEEE 14, low band": IEEE_14 | {"kinds": KINDS},
    "IEEE 14, high band": IEEE_14 | {"band": "high", "kinds": ["tone"]},
    "IEEE 39, low band": {"grid": ["ieee39"], "converters": ["30", "32", "35", "37", "38"], "kinds": KINDS},
}
EVENTS = dict(zip(TASKS, (24, 60, 60), strict=True))
# IEEE 14 has the bundled model. Neither is told which plants are grid-following.
IEEE_39_TRAINING = {"grid": ["ieee39"], "samples": 400_000}


def run(quick: bool) -> Iterator[Figure]:
    for name, task in TASKS.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder, localizer = Path(scratch), None
            if task["grid"] == IEEE_39_TRAINING["grid"]:
                training = LocalizerSettings.parse(IEEE_39_TRAINING | ({"samples": 20_000} if quick else {}))
                (localizer := folder / "model").mkdir()
                train_localizer(training, Context(localizer))
            simulate(task, 6 if quick else EVENTS[name], folder)
            yield from figures(name, [judge(folder, row, task, localizer) for row in labels(folder)])


def simulate(task: dict[str, Any], events: int, folder: Path) -> None:
    settings = SimulateWidebandSettings.parse(RECORDS | task | {"recordings": events})
    write_events(settings, engine.load_grid(settings.grid), Context(folder, seed=1))


def labels(folder: Path) -> list[dict[str, str]]:
    return list(csv.DictReader((folder / "events.csv").read_text(encoding="utf-8").splitlines()))


def judge(folder: Path, row: dict[str, str], task: dict[str, Any], localizer: Path | None) -> dict[str, bool]:
    """Whether each method put the source first. An event that is not found counts against all."""
    recording, true = engine.read(folder / "recordings" / row["recording"]), row["source_bus"]
    events = engine.diagnose(recording, grid=engine.load_grid(task["grid"]), localizer=localizer).events
    sources = events[0]["sources"] if events else []
    plants = (events[0].get("waveform") or {"plants": []})["plants"] if events else []
    largest = max(plants, key=lambda plant: plant["sidebands"][0]["current"], default=None)
    network = max(sources, key=lambda source: source["methods"].get("lcgs_net", 0), default=None)
    return {
        "found": bool(events),
        "network": bool(network and network["methods"].get("lcgs_net") and network["bus"] == true),
        "diagnosis": bool(sources) and (sources[0]["bus"], sources[0]["beyond"]) == (true, None),
        "largest current": bool(largest and largest["bus"].removeprefix("Bus ") == true),
        "unmetered": true not in row["metered_buses"].split(),
    }


def figures(name: str, outcomes: list[dict[str, bool]]) -> Iterator[Figure]:
    counts = Counter(key for outcome in outcomes for key, right in outcome.items() if right)
    unmetered = sum(outcome["network"] for outcome in outcomes if outcome["unmetered"])
    note = f"{counts['found']} of {len(outcomes)} events found; {unmetered} of {counts['unmetered']} unmetered sources"
    share = {key: 100 * counts[key] / len(outcomes) for key in outcomes[0]}
    yield Figure(f"{name}: LCGS-Net", share["network"], "%", share["largest current"], "largest current", note)
    yield Figure(f"{name}: the diagnosis's first source", share["diagnosis"], "%")
