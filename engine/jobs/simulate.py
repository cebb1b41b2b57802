"""Simulate labelled forced and natural events on a grid."""

from engine.context import Context
from engine.jobs import Job
from engine.simulation.electromechanical.results import SimulatedDataset
from engine.simulation.electromechanical.settings import SimulateSettings


def run(settings: SimulateSettings, context: Context) -> SimulatedDataset:
    from engine.simulation.electromechanical.dataset import simulate_dataset

    return simulate_dataset(settings, context)


def describe(result: SimulatedDataset) -> str:
    lines = [
        f"{result['events']:,} simulated event{'s' * (result['events'] > 1)} on {result['grid']}: "
        f"{result['windows']:,} signal{'s' * (result['windows'] > 1)} of "
        f"{result['duration_s']:g} s at {result['rate_hz']:g} Hz.",
        *(f"  {kind['events']:>6,}  {kind['verdict']}: {kind['kind'].replace('_', ' ')}" for kind in result["kinds"]),
        *(f"Warning: {warning}." for warning in result["warnings"]),
    ]
    return "\n".join(lines)


JOB = Job(
    name="simulate",
    title="Simulate events",
    summary="Make a labelled dataset of forced and natural oscillations from a grid's dynamic model.",
    settings=SimulateSettings,
    run=run,
    describe=describe,
    needs_out=True,
    imports=("engine.simulation.electromechanical.dataset",),
    purpose="simulate",
)
