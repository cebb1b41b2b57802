"""Reading and classifying in one call each, with the plain arguments that a script has at hand."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from engine.detection.detector import Detector, load_detector
from engine.detection.results import Classification
from engine.formats import ReadOptions
from engine.recording import Recording
from engine.signals.preparation import open_prepared

File = str | PathLike[str]


def read(files: File | Iterable[File], **options: object) -> Recording:
    """Read one recording from a file, a folder, a zip or several files, and prepare it for analysis.

    Its time axis is then uniform, bad samples are bridged, angles are unwrapped, and P and Q are derived from phasors.
    `values` is channels by samples, each channel in its own `unit`, and `findings` lists what was changed.

    Args:
        options: The reading settings of `oscweb diagnose`, such as `rate_hz` for a file without times.

    Raises:
        InputError: With one line that names the cause and, for an ambiguous file, the option that settles it.

    Example:
        recording = read(["relay.cfg", "relay.dat"])
        [channel.name for channel in recording.channels]
    """
    paths = [files] if isinstance(files, str | PathLike) else files
    return open_prepared([Path(path) for path in paths], ReadOptions.parse(options))


def classify(windows: ArrayLike, rate_hz: float, detector: Detector | None = None) -> Classification:
    """Say with HKD-SVM whether each window holds a forced or a natural oscillation.

    Args:
        windows: Windows by samples, in any unit.
        rate_hz: Their samples a second.
        detector: A trained detector, from `load_detector`; the starter unless given.

    Example:
        answer = classify(np.load("windows.npy"), rate_hz=30)
        answer["verdict"][0], answer["p_forced"][0]
    """
    return (detector or load_detector()).report(np.atleast_2d(windows), rate_hz)
