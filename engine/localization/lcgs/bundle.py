"""Rebuilds the localizers that ship in the package: `python -m engine.localization.lcgs.bundle [FOLDER_NAME...]`."""

import shutil
import sys
import tempfile
from pathlib import Path

from engine.context import Context
from engine.learning.weights import CARD, WEIGHTS
from engine.localization.lcgs.localizer import BUNDLED_LOCALIZER, BUNDLED_WIDEBAND_LOCALIZER
from engine.localization.lcgs.report import train_localizer
from engine.localization.lcgs.settings import LocalizerSettings

# Its users' meters may stand anywhere, so it is given none, and each simulated day has its own.
_FOR_PMUS = LocalizerSettings(preset="electromechanical", grid=("wecc179",))
SETTINGS = {BUNDLED_LOCALIZER: _FOR_PMUS, BUNDLED_WIDEBAND_LOCALIZER: LocalizerSettings(grid=("ieee14",))}

if __name__ == "__main__":
    for folder in (folder for folder in SETTINGS if folder.name in sys.argv[1:] or not sys.argv[1:]):
        with tempfile.TemporaryDirectory() as scratch:
            train_localizer(SETTINGS[folder], Context(Path(scratch), device="cpu"))
            folder.mkdir(exist_ok=True)
            for name in (CARD, WEIGHTS):
                shutil.copyfile(Path(scratch) / name, folder / name)
