"""Rebuild the starter detector that ships in the package."""

from engine.context import Context
from engine.jobs import Job
from engine.results import Result
from engine.settings import Settings, setting


class BuildStarterSettings(Settings):
    grid_events: int = setting(2800, "Records of events on the built-in grids.", ge=30, le=50_000)
    archetypes: int = setting(
        18_000, "Events on random linear systems. Nonlinear ones are in proportion.", ge=30, le=200_000
    )


class Starter(Result):
    model_version: str


def run(settings: BuildStarterSettings, context: Context) -> Starter:
    from engine.detection.starter import build_starter

    detector = build_starter(settings.grid_events, settings.archetypes, context)
    detector.save(context.folder)
    return {"metrics": detector.metrics, "model_version": detector.version}


def describe(result: Starter) -> str:
    figures = [f"  {name.replace('_', ' '):<18} {value:>6.1%}" for name, value in result["metrics"].items()]
    return "\n".join([f"Detector {result['model_version']}, on a grid left out of its training:", *figures])


JOB = Job(
    "build-starter",
    "Rebuild the starter detector",
    "Rebuild the starter detector from simulation.",
    BuildStarterSettings,
    run,
    describe,
    queue=None,
    needs_out=True,
)
