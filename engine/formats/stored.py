"""A prepared recording's folder: a JSON header beside arrays that are mapped into memory."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.recording import Channel, Finding, Quantity, Recording

FORMAT_VERSION = 2
HEADER = "recording.json"
TIME, VALUES, FILLED, PYRAMID = "time_s.npy", "values.npy", "filled.npy", "pyramid.npy"
_LARGEST_READ_BYTES = 2**21


def header_of(recording: Recording) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "rate_hz": recording.rate_hz,
        "start_time": recording.start_time and recording.start_time.isoformat(),
        "base_mva": recording.base_mva,
        "channels": [vars(channel) for channel in recording.channels],
        "findings": [vars(finding) for finding in recording.findings],
    }


def from_header(header: dict[str, Any], time_s: np.ndarray, values: np.ndarray, filled: np.ndarray) -> Recording:
    if header["format_version"] > FORMAT_VERSION:
        raise InputError("the recording was saved by a newer OscWeb; upgrade to open it")
    if not values.shape == filled.shape == (len(header["channels"]), len(time_s)):
        raise InputError("the stored recording is damaged: its arrays do not fit its channels")
    return Recording(
        time_s,
        values,
        float(header["rate_hz"]),
        tuple(Channel(**{**facts, "quantity": Quantity(facts["quantity"])}) for facts in header["channels"]),
        datetime.fromisoformat(header["start_time"]) if header["start_time"] else None,
        filled,
        tuple(Finding(**facts) for facts in header["findings"]),
        float(header["base_mva"]),
    )


def save_header(recording: Recording, folder: Path) -> None:
    """Comes last, since it marks the folder as complete."""
    np.save(folder / TIME, recording.time_s)
    (folder / HEADER).write_text(json.dumps(header_of(recording)), encoding="utf-8")


def is_stored(path: Path) -> bool:
    return (path / HEADER).is_file()


def mapped(folder: Path, name: str) -> np.ndarray:
    """Read-only. A map keeps its file open, and a dataset may have thousands, so a small array is read instead."""
    path = folder / name
    array = np.asarray(np.load(path, mmap_mode="r" if path.stat().st_size > _LARGEST_READ_BYTES else None))
    array.flags.writeable = False
    return array


def load_recording(folder: Path) -> Recording:
    if not is_stored(folder):
        raise InputError(f"{folder.name}: not a stored recording (it has no {HEADER})")
    header = json.loads((folder / HEADER).read_bytes())
    return from_header(header, *(mapped(folder, name) for name in (TIME, VALUES, FILLED)))
