"""Read a grid's files, and give its topology and a drawing's coordinates."""

from engine.context import Context
from engine.grids.results import Topology
from engine.jobs import Job
from engine.settings import GridFiles, Settings, setting


class InspectGridSettings(Settings):
    grid: GridFiles = setting(
        ...,
        "A built-in grid's name, a PSS/E RAW file with or without its DYR, a MATPOWER case, or a CSV of branches",
        flag="grid",
        min_length=1,
    )


def run(settings: InspectGridSettings, context: Context) -> Topology:
    from engine.grids import load_grid
    from engine.grids.layout import topology

    context.progress(0.1, "Reading the grid and solving its power flow")
    return topology(load_grid(settings.grid))


def describe(result: Topology) -> str:
    dynamics = f"{result['machines']:,} machines modelled" if result["has_dynamics"] else "no dynamic model"
    lines = [f"{result['name']}: {len(result['buses']):,} buses, {len(result['branches']):,} branches, {dynamics}."]
    return "\n".join([*lines, *(f"Warning: {warning}." for warning in result["warnings"])])


JOB = Job(
    name="inspect-grid",
    title="Inspect a grid",
    summary="Read a grid's files and say what can be used of them.",
    settings=InspectGridSettings,
    run=run,
    describe=describe,
    queue="quick",
    imports=("engine.grids", "engine.grids.layout"),
)
