"""Rebuilds the localizer that ships in the package: `python -m engine.localization.lcgs.bundle`."""

import shutil
import tempfile
from pathlib import Path

from engine.context import Context
from engine.learning.weights import CARD, WEIGHTS
from engine.localization.lcgs.localizer import BUNDLED_LOCALIZER
from engine.localization.lcgs.report import train_localizer
from engine.localization.lcgs.settings import LocalizerSettings

# Its users' meters may stand anywhere, so it learns from a few at a time, drawn from all that the grid could have.
SETTINGS = LocalizerSettings(
    preset="electromechanical",
    grid=("wecc179",),
    samples=150_000,
    epochs=7,
    observability=0.18,
    channel_share=0.45,
    channel_width=12,
    bus_width=12,
    head_width=112,
)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        train_localizer(SETTINGS, Context(Path(scratch), device="cpu"))
        BUNDLED_LOCALIZER.mkdir(exist_ok=True)
        for name in (CARD, WEIGHTS):
            shutil.copyfile(Path(scratch) / name, BUNDLED_LOCALIZER / name)
