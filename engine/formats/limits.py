"""What one upload may hold. Each is far above real use, and input past it is refused as soon as that shows."""

from engine.errors import InputError

GIB = 2**30
# One file, or everything in an archive once it is unpacked.
MAX_BYTES = 32 * GIB
# Workbooks, MAT-files, Parquet files and arrays are loaded whole.
MAX_LOADED_BYTES = 2 * GIB
MAX_WORKBOOK_CELLS = 30_000_000
# Unpacked size over packed size, checked past MAX_UNCHECKED_BYTES. Measurements pack 3 to 30 times.
MAX_PACKING_RATIO = 200
MAX_UNCHECKED_BYTES = 64 * 2**20
MAX_FILES = 5_000
MAX_CHANNELS = 10_000
MAX_SAMPLES = 50_000_000
MAX_VALUES = 4_000_000_000
MAX_LINE_BYTES = 2**20


def check(amount: float, limit: int, what: str) -> None:
    if amount > limit:
        raise InputError(f"over the limit of {limit:,} {what}")


def check_shape(channels: int, samples: int) -> None:
    check(channels, MAX_CHANNELS, "channels")
    check(samples, MAX_SAMPLES, "samples a channel")
    check(channels * samples, MAX_VALUES, "values")
