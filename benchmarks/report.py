"""How a benchmark states what it measured.

A benchmark is a module in this package with a `run(quick: bool)` function that yields figures.
"""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    # Measured in the same run, in the same unit.
    baseline: float | None = None
    baseline_name: str = ""
    note: str = ""


def seconds(work: Callable[[], object], repeats: int = 5, warm_ups: int = 1) -> float:
    """The median wall time of `work`."""
    times = []
    for _ in range(warm_ups + repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_ups:])


def public_data() -> Path | None:
    """The folder of public recordings, where one is given."""
    folder = os.environ.get("OSCWEB_TEST_DATA")
    return Path(folder) if folder and Path(folder).is_dir() else None
