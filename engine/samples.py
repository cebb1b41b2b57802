"""A sample set: many equal-sized samples in one immutable folder."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from engine.errors import InputError

FORMAT_VERSION = 1
HEADER = "samples.json"
ARRAYS = "samples"
FORCED, NATURAL, UNLABELLED = 1, 0, -1
# What recordings are cut into, for detectors and for the generators that add to their data alike.
USUAL_WINDOW_S, USUAL_WINDOW_SAMPLES = 40.0, 1200

Origin = Literal["recorded", "simulated", "synthetic"]
Layout = Literal["windows", "events", "buses"]
_LAYOUT_BY_AXES: dict[int, Layout] = {2: "windows", 3: "events", 4: "buses"}


@dataclass(frozen=True)
class SampleSet:
    # Windows by time; events by channels by time; or samples by buses by channels by time.
    x: np.ndarray
    # FORCED, NATURAL or UNLABELLED for each sample.
    y: np.ndarray
    # The event that each sample comes from, as text that no other dataset uses for another event.
    event: np.ndarray
    rate_hz: float
    origin: Origin
    unit: str = ""
    # Further facts with one entry for each sample, such as `source_bus` or `frequency_hz`.
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    # Facts about the whole set, as JSON. A synthetic set lists the events its generator saw under `source_events`.
    about: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def layout(self) -> Layout:
        return _LAYOUT_BY_AXES[self.x.ndim]

    def save(self, folder: Path) -> None:
        (folder / ARRAYS).mkdir(parents=True, exist_ok=True)
        for name, array in {"x": self.x, "y": self.y, "event": self.event, **self.columns}.items():
            np.save(folder / ARRAYS / f"{name}.npy", array, allow_pickle=False)
        header = {
            "format_version": FORMAT_VERSION,
            "rate_hz": self.rate_hz,
            "origin": self.origin,
            "unit": self.unit,
            "columns": list(self.columns),
            "about": self.about,
        }
        (folder / HEADER).write_text(json.dumps(header), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / HEADER).is_file():
            raise InputError(f"{folder.name}: not a sample set (it has no {HEADER})")

        def array(name: str) -> np.ndarray:
            return np.load(folder / ARRAYS / f"{name}.npy", mmap_mode="r")

        try:
            header = json.loads((folder / HEADER).read_bytes())
            if header.pop("format_version") <= FORMAT_VERSION:
                header["columns"] = {name: array(name) for name in header["columns"]}
                return cls(array("x"), array("y"), array("event"), **header)
        except (OSError, EOFError, ValueError, KeyError, TypeError):
            raise InputError(f"{folder.name}: this sample set's files are missing or damaged") from None
        raise InputError(f"{folder.name}: saved by a newer OscWeb; upgrade to open it")
