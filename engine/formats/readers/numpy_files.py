"""A recording in a .npy or .npz file. Arrays of windows become sample sets instead."""

from collections.abc import Sequence

from engine.formats import arrays
from engine.formats.options import ReadOptions
from engine.formats.reading import Reader, Reading, by_suffix
from engine.formats.sources import Source
from engine.formats.variables import read_variables


def read(sources: Sequence[Source], options: ReadOptions) -> Reading:
    held = arrays.load_arrays(sources[0])
    fields = {field: array[field] for array in held.values() for field in array.dtype.names or ()}
    return read_variables(held | fields, options)


READER = Reader("NumPy", by_suffix(*arrays.SUFFIXES), read)
