"""Classify many windows and recordings at once. One bad item gets its own error."""

from collections import Counter
from pathlib import Path
from typing import Self, cast

from pydantic import model_validator
from pydantic_core import to_json
from typing_extensions import TypedDict

from engine.context import Context
from engine.detection.settings import rate_setting
from engine.jobs import Job, offers
from engine.results import VERDICTS, Versioned
from engine.settings import Datasets, DetectorFolder, Settings, setting
from engine.tables import write_table

LISTED_ITEMS = 200


class ClassifyBatchSettings(Settings):
    files: tuple[Path, ...] = setting(
        (), "Recordings, arrays of windows (.npy or .npz), or zips of them.", flag="files", max_length=1000
    )
    datasets: Datasets = setting((), "Datasets, whose every window and recording is classified.")
    rate_hz: float | None = rate_setting()
    model: DetectorFolder = setting(None, "A trained detector. Left out, the project's own, or the starter.")

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not self.files and not self.datasets:
            raise ValueError("give files, a dataset, or both")
        return self


class ClassifiedItem(TypedDict):
    """A recording, or a `row` of an array. `verdict` is "none" where nothing oscillates, and null after an error."""

    item: str
    row: int | None
    verdict: str | None
    p_forced: float | None
    frequency_hz: float | None
    error: str | None
    model_version: str


class Batch(Versioned):
    """results.csv and results.json hold all the items."""

    count: int
    verdicts: dict[str, int]
    model_version: str
    first_items: list[ClassifiedItem]


def run(settings: ClassifyBatchSettings, context: Context) -> Batch:
    from engine.batch import classify_all
    from engine.detection.detector import load_detector

    detector = load_detector(settings.model)
    found = classify_all(settings.files, settings.datasets, settings.rate_hz, detector, context)
    items = [cast(ClassifiedItem, vars(item) | {"model_version": detector.version}) for item in found]
    write_table(context.folder / "results.csv", items)
    (context.folder / "results.json").write_bytes(to_json(items))
    counts = Counter(item["verdict"] or "failed" for item in items)
    return {
        "count": len(items),
        "verdicts": {name: counts[name] for name in (*VERDICTS, "none", "failed")},
        "model_version": detector.version,
        "first_items": items[:LISTED_ITEMS],
    }


def describe(result: Batch) -> str:
    lines = [
        f"{item['item']}{'' if item['row'] is None else [item['row']]}: {item['error'] or item['verdict']}"
        + ("" if item["p_forced"] is None else f" (p_forced {item['p_forced']:.3f})")
        for item in result["first_items"]
    ]
    if result["count"] > len(lines):
        lines.append("... and more; --out keeps all of them in results.csv")
    counts = ", ".join(f"{count:,} {name}" for name, count in result["verdicts"].items() if count)
    return "\n".join([*lines, f"{result['count']:,} items: {counts}."])


JOB = Job(
    name="classify-batch",
    title="Classify a batch",
    summary="Give a verdict on each of many windows or recordings, as CSV and JSON in the order they came.",
    settings=ClassifyBatchSettings,
    run=run,
    describe=describe,
    queue="quick",
    product="results.csv",
    imports=("engine.batch", "engine.detection.detector"),
    offers=offers.any_signals,
)
