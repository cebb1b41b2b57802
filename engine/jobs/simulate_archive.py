"""A folder of PMU files with known events and modes, for trying a scan or a folder's monitor."""

from datetime import timedelta

from engine.context import Context
from engine.jobs import Job
from engine.results import Versioned
from engine.settings import Settings, setting
from engine.tables import write_table

FILES = "archive"


class ArchiveSettings(Settings):
    hours: float = setting(24, "How long the archive is.", unit="h", ge=0.1, le=24 * 31)
    events: int = setting(12, "How many events it holds; about three are repeats of one another.", ge=0, le=1000)
    plants: int = setting(4, "How many plants report, with four channels each.", ge=2, le=100)
    rate_hz: int = setting(10, "Samples a second.", unit="Hz", flag="--rate", ge=5, le=120)
    file_s: int = setting(60, "How long each file is.", unit="s", ge=10, le=3600)


class SimulatedArchive(Versioned):
    files: int
    events: int
    modes_hz: list[float]


def run(settings: ArchiveSettings, context: Context) -> SimulatedArchive:
    from engine.formats.csv_export import write_csv
    from engine.simulation.archive import START, Archive

    archive = Archive(3600 * settings.hours, settings.plants, settings.rate_hz, settings.events, context.seed)
    files = 0
    for files, piece in enumerate(archive.pieces(settings.file_s), 1):
        path = context.folder / FILES / f"{piece.start_time:%Y-%m-%d/pmu_%Y%m%d_%H%M%S}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_csv(piece, path)
        context.progress(files * settings.file_s / archive.duration_s, "Writing the files")
    truths = [
        {
            "start_time": (START + timedelta(seconds=episode.start_s)).isoformat(),
            "end_time": (START + timedelta(seconds=episode.end_s)).isoformat(),
            "verdict": episode.verdict,
            "frequency_hz": episode.frequency_hz,
            "source_bus": episode.bus,
            "group": episode.group,
        }
        for episode in archive.episodes
    ]
    if truths:
        write_table(context.folder / "events.csv", truths)
    return {"files": files, "events": len(truths), "modes_hz": archive.modes_hz.tolist()}


def describe(result: SimulatedArchive) -> str:
    modes = ", ".join(f"{hz:.3f}" for hz in result["modes_hz"])
    return f"{FILES}/ holds {result['files']:,} files, with {result['events']} events and modes at {modes} Hz."


JOB = Job(
    "simulate-archive",
    "Simulate an archive",
    "Write hours or days of PMU files with known events and ambient modes.",
    ArchiveSettings,
    run,
    describe,
    needs_out=True,
    purpose="simulate",
)
