"""Writes a recording as a four-header PMU CSV, which reads back with its units, buses and branches."""

import csv
from pathlib import Path

import numpy as np
import polars as pl

from engine.formats.naming import TYPE_CODES
from engine.recording import Recording
from engine.tables import as_cell

_BLOCK_VALUES = 2_000_000


def write_csv(recording: Recording, path: Path) -> None:
    """Samples that were filled in are left empty, so that they are not taken for measurements."""
    columns = [("Time", "T", "s", recording.start_time.isoformat() if recording.start_time else "")]
    for channel in recording.channels:
        place = f"bus={channel.bus or ''}; branch={channel.branch or ''}; far_bus={channel.far_bus or ''}"
        if channel.phase or channel.between:
            place += f"; phase={channel.phase}; between={channel.between}"
        columns.append((channel.name, TYPE_CODES.get(channel.quantity, ("OTHER",))[0], channel.unit, place))
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(map(as_cell, row) for row in zip(*columns, strict=True))
    step = _BLOCK_VALUES // len(columns)
    with path.open("ab") as body:
        for first in range(0, len(recording.time_s), step):
            span = slice(first, first + step)
            values = recording.values[:, span]
            if recording.filled is not None:
                values = np.where(recording.filled[:, span], np.nan, values)
            rows = [pl.Series(str(n), row, nan_to_null=True) for n, row in enumerate([recording.time_s[span], *values])]
            pl.DataFrame(rows).write_csv(body, include_header=False)
