"""Find a recording's oscillations, and say for each whether it is forced or natural and where it comes from."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from engine.context import Context
from engine.diagnosis_results import DiagnosisResult
from engine.formats import ReadOptions
from engine.formats.limits import MAX_CHANNELS
from engine.jobs import Job
from engine.localization.settings import MatchSettings
from engine.results import result_json
from engine.settings import DetectorFolder, GridFiles, LocalizerFolder, RecordingFiles, setting
from engine.tables import write_table

CURVES = "curves.json"
COLUMNS = (
    "start_s",
    "end_s",
    "frequency_hz",
    "damping_percent",
    "amplitude",
    "unit",
    "channel",
    "verdict",
    "p_forced",
)


class ModelSettings(MatchSettings, ReadOptions):
    """How to read recordings, and the models that judge and locate their events."""

    grid: GridFiles = setting((), "A grid model for locating sources: a built-in name, or RAW and DYR files.")
    detector: DetectorFolder = setting(None, "A trained detector; the starter unless given.", flag="--model")
    localizer: LocalizerFolder = setting(
        None, "An LCGS-Net model for the grid; one that was trained for it unless given."
    )

    @property
    def localizer_folder(self) -> Path | None:
        """The one that is given, or else one that lies beside a file of the grid: `case.localizer` for `case.raw`."""
        beside = (Path(file).with_suffix(".localizer") for file in self.grid if Path(file).is_file())
        return self.localizer or next(filter(Path.is_dir, beside), None)


class DiagnoseSettings(ModelSettings):
    files: RecordingFiles = setting(..., "The files of one recording.", flag="files", min_length=1)
    start_s: float | None = setting(None, "Start of the span to look at.", unit="s", flag="--start")
    end_s: float | None = setting(None, "End of the span to look at.", unit="s", flag="--end")
    low_hz: float = setting(0.01, "Lowest frequency to look for.", unit="Hz", flag="--low", ge=1e-5, le=1e6)
    high_hz: float | None = setting(
        None,
        "Highest frequency to look for; half the sample rate unless given.",
        unit="Hz",
        flag="--high",
        gt=0,
        le=1e7,
    )
    channels: tuple[str, ...] = setting((), "The channels to look at; all unless given.", max_length=MAX_CHANNELS)

    @model_validator(mode="after")
    def _ranges_run_upward(self) -> Self:
        if self.start_s is not None and self.end_s is not None and self.start_s >= self.end_s:
            raise ValueError("the span must end after it starts")
        if self.high_hz is not None and self.low_hz >= self.high_hz:
            raise ValueError("the band's highest frequency must be above its lowest")
        return self


def run(settings: DiagnoseSettings, context: Context) -> DiagnosisResult:
    from engine.detection.detector import load_detector
    from engine.diagnosis import Scope, diagnose
    from engine.grids import load_grid
    from engine.signals.preparation import open_prepared

    context.progress(0, "Reading the recording")
    recording = open_prepared(settings.files, settings)
    detector = load_detector(settings.detector)
    grid = load_grid(settings.grid) if settings.grid else None
    scope = Scope(settings.start_s, settings.end_s, settings.low_hz, settings.high_hz, settings.channels)
    found = diagnose(
        recording,
        scope,
        detector,
        grid=grid,
        localizer=settings.localizer_folder,
        matches=settings.names_by_meter,
        context=context.stage(0.2, 1),
    )

    (context.folder / CURVES).write_bytes(result_json(found.curves))
    if found.events:
        write_table(context.folder / "events.csv", found.events, COLUMNS)
    return {
        "events": found.events,
        "summary": found.summary,
        "warnings": [*found.warnings, *(grid.warnings if grid else ())],
        "cleaning": found.cleaning,
        "span": found.span,
        "ambient_modes": found.ambient_modes,
        "detector": {
            "name": settings.detector.name if settings.detector else "starter",
            "version": detector.version,
            "limits": detector.limits,
        },
    }


def describe(result: DiagnosisResult) -> str:
    from engine.summaries import waveform_lines

    lines = [result["summary"]]
    if result["events"]:
        lines += ["", "   Start s     End s        Hz  Damping %  Verdict       P(forced)  Amplitude"]
    for event in result["events"]:
        lines.append(
            "{start_s:z10.2f}{end_s:10.2f}{frequency_hz:10.4g}{damping_percent:z11.2f}  {verdict:14}{p_forced:9.2f}  "
            "{amplitude:.3g} {unit} on {channel}".format_map(event)
        )
    for event in result["events"]:
        lines += ["", f"At {event['frequency_hz']:.4g} Hz from {event['start_s']:.4g} s:"]
        lines += [f"  {event['caveat']}"] if event["caveat"] else []
        lines += [f"  For {reason['favours']}: {reason['text']}" for reason in event["reasons"]]
        lines += [
            f"  Mode: {mode['frequency_hz']:.4g} Hz, {mode['damping_percent']:z.2f}% damping, "
            f"{mode['energy_percent']:.0f}% of the energy"
            for mode in event["modes"][:4]
        ]
        lines += [f"  {line}" for line in waveform_lines(event)]
        lines += [
            f"  Source: bus {source['bus']}"
            + (f", {source['kind']}" if source["kind"] else "")
            + (f", beyond {source['beyond']}" if source["beyond"] else "")
            + f", score {source['score']:.2f}"
            for source in event["sources"][:3]
        ]
        lines += [f"  {note}" for note in event["localization"]["notes"]]
    if modes := result.get("ambient_modes"):
        lines += ["", "Ambient modes, with the bounds of 90% on their damping:"]
        layout = "  {frequency_hz:.3g} Hz, {damping_percent:.1f}% "
        layout += "({damping_low_percent:.1f} to {damping_high_percent:.1f})"
        lines += [layout.format_map(mode) for mode in modes]
    lines += ["", *(f"Warning: {warning}" for warning in result["warnings"])]
    if listed := ", ".join(f"{kind.replace('_', ' ')} ({count})" for kind, count in result["cleaning"].items()):
        lines.append(f"Cleaning made or noted these changes, which `inspect` lists in full: {listed}.")
    return "\n".join(lines).rstrip()


JOB = Job(
    "diagnose",
    "Diagnose a recording",
    "Find a recording's oscillations, whether each is forced or natural, and where it comes from.",
    DiagnoseSettings,
    run,
    describe,
    queue="quick",
    imports=("engine.detection.detector", "engine.diagnosis", "engine.grids", "engine.signals.preparation"),
    reading_options=tuple(ReadOptions.model_fields),
)
