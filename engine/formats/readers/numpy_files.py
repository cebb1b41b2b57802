"""A recording in a .npy or .npz file. Arrays of windows become sample sets instead."""

from collections.abc import Sequence

import numpy as np

from engine.formats import arrays
from engine.formats.options import ReadOptions
from engine.formats.reading import Reader, Reading, by_suffix
from engine.formats.sources import Source
from engine.formats.variables import read_variables


def _plain(array: np.ndarray) -> np.ndarray:
    """With dates and durations as seconds, and bytes as text."""
    if array.dtype.kind == "M":
        array = array - np.datetime64(0, "s")
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    return np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array


def read(sources: Sequence[Source], options: ReadOptions) -> Reading:
    held = arrays.load_arrays(sources[0])
    fields = {field: array[field] for array in held.values() for field in array.dtype.names or ()}
    return read_variables({name: _plain(array) for name, array in (held | fields).items()}, options)


READER = Reader("NumPy", by_suffix(*arrays.SUFFIXES), read)
