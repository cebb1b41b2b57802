"""Simulate wideband oscillations, labelled with their source."""

from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from engine.context import Context
from engine.jobs import Job
from engine.results import Versioned
from engine.simulation.wideband.settings import BANDS, POINTS, SimulateWidebandSettings

_PREVIEWS = 12


class SourceCount(TypedDict):
    bus: str
    samples: int


class WidebandSamples(Versioned):
    grid: str
    samples: int
    buses: int
    points: int
    rate_hz: float
    band_hz: list[float]
    sources: list[SourceCount]
    # The zips under `recordings/`, which `events.csv` labels.
    recordings: NotRequired[list[str]]


def run(settings: SimulateWidebandSettings, context: Context) -> WidebandSamples:
    from engine.grids import load_grid
    from engine.simulation.wideband.dataset import simulate_wideband
    from engine.simulation.wideband.recorders import write_events

    grid, band = load_grid(settings.grid), BANDS[settings.band]
    share = 0.1 if settings.recordings else 1
    samples = simulate_wideband(settings, grid, context.stage(0, share))
    samples.save(context.folder)
    source_bus, frequency_hz = samples.columns["source_bus"], samples.columns["frequency_hz"]
    shown = samples.x[:_PREVIEWS]
    # Of balanced phases at the fundamental alone, this is constant, so it shows what rides on them.
    envelope = np.sqrt(2 / 3 * np.square(shown.reshape(*shown.shape[:2], 2, 3, POINTS)).sum(axis=3))
    # The sample set may be moved or deleted, so the result page keeps a few samples of its own.
    np.savez(
        context.folder / "preview.npz",
        x=shown,
        envelope=envelope,
        voltage_swing=envelope[:, :, 0].std(axis=2),
        source_bus=source_bus[:_PREVIEWS],
        frequency_hz=frequency_hz,
        buses=np.array(grid.buses),
    )
    return {
        "grid": grid.name,
        "samples": len(samples),
        "buses": len(grid.buses),
        "points": POINTS,
        "rate_hz": band.rate_hz,
        "band_hz": [band.lowest_hz, band.highest_hz],
        "sources": [{"bus": bus, "samples": count} for bus in grid.buses if (count := int(np.sum(source_bus == bus)))],
        "recordings": write_events(settings, grid, context.stage(share, 1)) if settings.recordings else [],
    }


def describe(result: WidebandSamples) -> str:
    return (
        f"{result['samples']:,} simulated samples on {result['grid']}, from {result['band_hz'][0]:g} to "
        f"{result['band_hz'][1]:g} Hz: {result['points']} points at {result['rate_hz']:g} Hz of three voltages and "
        f"three currents at each of {result['buses']} buses.\n"
        f"Sources at buses {', '.join(source['bus'] for source in result['sources'])}."
    ) + (
        f"\nEvents as COMTRADE records, under recordings/: {len(names)}." if (names := result.get("recordings")) else ""
    )


JOB = Job(
    name="simulate-wideband",
    title="Simulate wideband oscillations",
    summary="Make three-phase samples and COMTRADE records of oscillations that start at one of a grid's converters.",
    settings=SimulateWidebandSettings,
    run=run,
    describe=describe,
    needs_out=True,
    imports=("engine.grids", "engine.simulation.wideband.dataset", "engine.simulation.wideband.recorders"),
    purpose="simulate",
)
