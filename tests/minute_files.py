"""What a PDC writes: one file for each minute."""

from datetime import datetime, timedelta

import numpy as np


def minute_files(minutes, repeated_rows=0, rate_hz=10):
    """Their texts by name. Each may end on the first rows of the next."""
    files = {}
    for minute in minutes:
        time_s = 60 * minute + np.arange(60 * rate_hz + repeated_rows) / rate_hz
        power = 200 + 10 * np.sin(2 * np.pi * 0.7 * time_s) + np.sin(time_s**2) / 10
        stamps = (datetime(2024, 3, 15, 23, 58) + timedelta(seconds=second) for second in time_s)
        rows = (f"{stamp.isoformat(' ', 'milliseconds')},{mw:.3f}\n" for stamp, mw in zip(stamps, power, strict=True))
        files[f"pmu_{minute}.csv"] = "Time,Oak MW\n" + "".join(rows)
    return files
