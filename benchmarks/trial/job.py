"""A job that does next to nothing, or goes wrong on request."""

import faulthandler
import logging
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Literal

import numpy as np

from engine.context import Context
from engine.errors import InputError
from engine.jobs import Job, Result
from engine.learning.weights import ModelCard, save_model
from engine.results import Confusion
from engine.settings import DetectorFolder, Settings, setting
from engine.tables import write_table

Fault = Literal["none", "refuse", "raise", "segfault", "killed", "allocate", "fill_disk"]


class TrialSettings(Settings):
    presets = {"short": {"steps": 3}, "long": {"steps": 6, "keep_model": True}}

    preset: Literal["short", "long"] = setting("short", "How much to do.")
    files: tuple[Path, ...] = setting((), "Files to read.")
    detector: DetectorFolder = setting(None, "A model to name.")
    steps: int = setting(3, "Points on each curve.", ge=1, le=10_000)
    step_s: float = setting(0, "The pause at each step.", unit="s", ge=0, le=60, advanced=True)
    band_hz: tuple[float, float] | None = setting(None, "Unused.", unit="Hz", advanced=True)
    keep_model: bool = setting(False, "Whether to save a model.")
    start_helper: bool = setting(False, "Whether to start a process of its own.")
    fault: Fault = setting("none", "What goes wrong.", advanced=True)


class TrialResult(Result):
    confusion: Confusion
    test_set: str
    read: list[str]
    detector: str | None
    seed: int
    niceness: int
    imports_django: bool


def _go_wrong(fault: Fault, context: Context) -> None:
    if fault == "refuse":
        raise InputError(f"{context.folder}/data.csv: too few events")
    if fault == "raise":
        raise ZeroDivisionError("a bug")
    if fault in ("segfault", "killed"):
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.kill(os.getpid(), signal.SIGSEGV if fault == "segfault" else signal.SIGKILL)
    if fault == "allocate":
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        np.ones(2**32)
    if fault == "fill_disk":
        # Every write to this device fails as it does on a full disk.
        (context.folder / "big.npy").symlink_to("/dev/full")
        (context.folder / "big.npy").write_bytes(bytes(100_000))


def work(settings: TrialSettings, context: Context) -> TrialResult:
    processes = [os.getpid()]
    if settings.start_helper:
        processes.append(subprocess.Popen(["sleep", "600"]).pid)
    logging.getLogger("engine.trial").info("processes %s", " ".join(map(str, processes)))
    accuracy = np.random.default_rng(context.seed).uniform(0.5, 1)
    for step in range(1, settings.steps + 1):
        context.progress(step / settings.steps, f"Step {step}")
        context.metrics(step, {"train_loss": 1 / step, "validation_loss": abs(step - 2) + 0.5})
        time.sleep(settings.step_s)
    write_table(context.folder / "predictions.csv", [{"item": "=SUM(A1)", "score": -0.5}])
    _go_wrong(settings.fault, context)
    if settings.keep_model:
        card = ModelCard(kind="detector", architecture={}, metrics={"event_accuracy": accuracy}, limits=["A trial."])
        save_model(context.folder, card, {"weight": np.array([accuracy])})
    return {
        "metrics": {"accuracy": accuracy},
        "confusion": {"labels": ["natural", "forced"], "counts": [[9, 1], [2, 8]]},
        "test_set": str(context.seed),
        "read": [path.read_text() for path in settings.files],
        "detector": settings.detector.name if settings.detector else None,
        "seed": context.seed,
        "niceness": os.nice(0),
        "imports_django": "django" in sys.modules,
    }


JOB = Job("trial", "Trial", "Tries out the run machinery.", TrialSettings, work, lambda result: "Done.")
