"""Simulated events as a sample set, with a table of their labels."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from engine.context import Context
from engine.errors import InputError
from engine.formats.csv_export import write_csv
from engine.grids import load_grid
from engine.recording import Quantity, Recording
from engine.results import LabelVerdict
from engine.samples import FORCED, NATURAL, UNLABELLED, SampleSet
from engine.signals.preparation import prepare
from engine.simulation.electromechanical.events import SimulatedEvent, simulate_events
from engine.simulation.electromechanical.results import SimulatedDataset
from engine.simulation.electromechanical.settings import SimulateSettings
from engine.tables import write_table

MAX_VALUES = 500_000_000
LABELS = {"forced": FORCED, "natural": NATURAL, "none": UNLABELLED}
COLUMNS = ("kind", "start_s", "end_s", "frequency_hz", "damping_percent", "source_bus", "faulted")


def simulate_dataset(settings: SimulateSettings, context: Context) -> SimulatedDataset:
    grid = load_grid(settings.grid)
    terminals = min(settings.terminals, 2 * len(grid.circuits))
    shape = settings.events, terminals, round(settings.duration_s * settings.rate_hz)
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"that makes {math.prod(shape):,} values, over the limit of {MAX_VALUES:,}; "
            "ask for fewer events or terminals, or shorter records"
        )
    x = np.empty(shape, np.float32)
    rows = []
    kinds: Counter[tuple[LabelVerdict, str]] = Counter()
    for index, event in enumerate(simulate_events(settings, context.seed)):
        x[index] = _signals(event.recording, Quantity(settings.quantity))
        file = f"{index + 1:03}-{event.truth.kind}.csv" if index < settings.recordings else ""
        if file:
            (context.folder / "recordings").mkdir(exist_ok=True)
            write_csv(event.recording, context.folder / "recordings" / file)
        kinds[event.truth.verdict, event.truth.kind] += 1
        rows.append(_row(event) | {"recording": file})
        context.progress((index + 1) / settings.events, f"Event {index + 1:,} of {settings.events:,}")

    def column(name: str) -> np.ndarray:
        return np.repeat([row[name] for row in rows], terminals if settings.layout == "windows" else 1)

    unit = {"current": "pu", "active_power": "MW", "reactive_power": "Mvar"}[settings.quantity]
    SampleSet(
        x=x.reshape(-1, shape[2]) if settings.layout == "windows" else x,
        y=np.array([LABELS[verdict] for verdict in column("verdict")], np.int8),
        event=column("event"),
        rate_hz=settings.rate_hz,
        origin="simulated",
        unit=unit,
        columns={name: column(name) for name in COLUMNS},
        about={"grid": grid.name, "grid_fingerprint": grid.fingerprint, "quantity": settings.quantity},
    ).save(context.folder)
    write_table(context.folder / "events.csv", rows)

    return {
        "grid": grid.name,
        "events": settings.events,
        "windows": settings.events * terminals,
        "duration_s": settings.duration_s,
        "rate_hz": settings.rate_hz,
        "quantity": settings.quantity,
        "unit": unit,
        "verdicts": dict(Counter(row["verdict"] for row in rows)),
        "kinds": [{"verdict": verdict, "kind": kind, "events": n} for (verdict, kind), n in sorted(kinds.items())],
        "recordings": [row["recording"] for row in rows if row["recording"]],
        "warnings": list(grid.warnings),
    }


def _signals(recording: Recording, quantity: Quantity) -> np.ndarray:
    """One quantity at each terminal, after the cleaning that a real recording gets."""
    if quantity is Quantity.CURRENT:
        recording = _only(recording, quantity)
    return _only(prepare(recording), quantity).values


def _only(recording: Recording, quantity: Quantity) -> Recording:
    rows = [row for row, channel in enumerate(recording.channels) if channel.quantity is quantity]
    return replace(recording, values=recording.values[rows], channels=tuple(recording.channels[row] for row in rows))


def _row(event: SimulatedEvent) -> dict[str, Any]:
    truth = event.truth
    measures = {name: round(float(getattr(truth, name)), 4) for name in COLUMNS[1:5]}
    return {
        "event": event.id,
        "verdict": truth.verdict,
        "kind": truth.kind,
        "waveform": truth.waveform,
        **measures,
        "source_bus": " ".join(truth.source_buses),
        "faulted": truth.faulted,
    }
