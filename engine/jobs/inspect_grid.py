"""Read a grid's files, and give its topology, a drawing's coordinates and its swing modes."""

from engine.context import Context
from engine.grids.results import Topology
from engine.jobs import Job
from engine.settings import GridFiles, Settings, setting

MODES_PRINTED = 10


class InspectGridSettings(Settings):
    grid: GridFiles = setting(
        ...,
        "A built-in grid's name, a PSS/E RAW file with or without its DYR, a MATPOWER case, or a CSV of branches;"
        " loose or zipped",
        flag="grid",
        min_length=1,
    )


def run(settings: InspectGridSettings, context: Context) -> Topology:
    from engine.grids import load_grid
    from engine.grids.layout import topology
    from engine.grids.swing_modes import swing_modes

    context.progress(0.1, "Reading the grid and solving its power flow")
    grid = load_grid(settings.grid)
    context.progress(0.6, "Drawing it and finding its swing modes")
    result = topology(grid)
    exact, approximated, left_out = grid.units
    result["units"] = {"exact": exact, "approximated": approximated, "left_out": left_out}
    try:
        result["modes"] = swing_modes(grid) if grid.dynamics else []
    except (RuntimeError, ValueError):  # SuperLU's and LAPACK's errors for a singular model.
        result["modes"] = []
        result["warnings"].append("its swing modes could not be found, since its equations have no single solution")
    return result


def describe(result: Topology) -> str:
    dynamics = f"{result['machines']:,} machines modelled" if result["has_dynamics"] else "no dynamic model"
    lines = [f"{result['name']}: {len(result['buses']):,} buses, {len(result['branches']):,} branches, {dynamics}."]
    if result["has_dynamics"] and "units" in result:
        lines.append(
            "Units: {exact} read exactly, {approximated} approximated, {left_out} left out.".format(**result["units"])
        )
    if modes := result.get("modes"):
        lines.append("Swing modes, least damped first:")
        for mode in modes[:MODES_PRINTED]:
            unstable = "  unstable" if mode["damping_percent"] < 0 else ""
            lines.append(f"  {mode['frequency_hz']:.3f} Hz  {mode['damping_percent']:6.2f}%{unstable}")
    return "\n".join([*lines, *(f"Warning: {warning}." for warning in result["warnings"])])


JOB = Job(
    name="inspect-grid",
    title="Inspect a grid",
    summary="Read a grid's files and say what can be used of them.",
    settings=InspectGridSettings,
    run=run,
    describe=describe,
    queue="quick",
    imports=("engine.grids", "engine.grids.layout", "engine.grids.swing_modes"),
)
