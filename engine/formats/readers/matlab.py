"""MAT-files of every version: matrices, vectors beside a time, and Simulink's structures with time."""

import io
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.formats import limits, modelica
from engine.formats.options import ReadOptions
from engine.formats.reading import Reader, Reading, by_suffix
from engine.formats.sources import Source
from engine.formats.variables import read_variables

_HEADER_BYTES, _COMPRESSED = 128, 15
_DEEPEST = 12


def _flattened(path: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            if not name.startswith("__"):
                yield from _flattened(f"{path}.{name}" if path else name, inner)
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        items = value if isinstance(value, list) else value.ravel().tolist()
        if items and all(isinstance(item, str) for item in items):
            yield path, np.array(items)
        else:
            for number, inner in enumerate(items, 1):
                yield from _flattened(f"{path}({number})" if len(items) > 1 else path, inner)
    else:
        yield path, np.asarray(value)


def _check_unpacked_size(content: bytes, source: Source) -> None:
    """Each compressed variable starts by stating its own size."""
    place, total_bytes = _HEADER_BYTES, 0
    while content[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" and place + 8 <= len(content):
        kind, size = struct.unpack_from("<II", content, place)
        if kind == _COMPRESSED:
            total_bytes += int.from_bytes(
                zlib.decompressobj().decompress(content[place + 8 : place + 1024], 8)[4:], "little"
            )
            limits.check(total_bytes, limits.MAX_LOADED_BYTES, "bytes of arrays")
            source.will_unpack_to(total_bytes)
        place += 8 + size


def _load_hdf5(content: bytes, source: Source) -> dict[str, Any]:
    """Version 7.3, which SciPy does not read."""
    import h5py

    total_bytes = 0

    def load(node: Any, depth: int) -> Any:
        nonlocal total_bytes
        limits.check(depth, _DEEPEST, "levels of structures")
        if isinstance(node, h5py.Group):
            inside = [
                name for name in node if name[0] != "#" and isinstance(node.get(name, getlink=True), h5py.HardLink)
            ]
            fields = {name: load(node[name], depth + 1) for name in inside}
            # An array of structures is stored as one list for each field.
            if fields and all(
                isinstance(items, list) and "MATLAB_class" not in node[name].attrs for name, items in fields.items()
            ):
                return [dict(zip(fields, items, strict=True)) for items in zip(*fields.values(), strict=True)]
            return fields
        if node.external or node.is_virtual or {"MATLAB_empty", "MATLAB_object_decode"} & set(node.attrs):
            return np.empty(0)
        total_bytes += node.nbytes
        limits.check(total_bytes, limits.MAX_LOADED_BYTES, "bytes of arrays")
        source.will_unpack_to(total_bytes)
        array = np.asarray(node).T
        if h5py.check_ref_dtype(node.dtype):
            return [load(node.file[reference], depth + 1) for reference in array.ravel()]
        if node.attrs.get("MATLAB_class") == b"char":
            lines = ["".join(map(chr, line)) for line in array]
            return lines[0] if len(lines) == 1 else lines
        return array["real"] + 1j * array["imag"] if array.dtype.names else array

    with h5py.File(io.BytesIO(content)) as file:
        return load(file, 0)


def read(sources: Sequence[Source], options: ReadOptions) -> Reading:
    from scipy.io import loadmat

    content = sources[0].read()
    try:
        if content.startswith(b"MATLAB 7.3"):
            held = _load_hdf5(content, sources[0])
        else:
            _check_unpacked_size(content, sources[0])
            held = loadmat(io.BytesIO(content), simplify_cells=True)
    except InputError:
        raise
    except Exception:  # A damaged file makes these libraries raise almost anything.
        raise InputError("it is cut short, damaged or no MAT-file") from None
    if set(held) >= modelica.VARIABLES:
        try:
            table = modelica.trajectories(content)
        except InputError:
            raise
        except (ValueError, IndexError, TypeError):
            raise InputError("it is damaged: its variables' names do not fit its trajectories") from None
        return table.read(options)
    variables = dict(_flattened("", held))
    if "__function_workspace__" in held and not any(
        array.dtype.kind == "f" and array.size > 1 for array in variables.values()
    ):
        raise InputError("it holds MATLAB objects, such as timeseries; save a structure with time or plain arrays")
    return read_variables(variables, options)


READER = Reader("MATLAB", by_suffix(".mat"), read)
