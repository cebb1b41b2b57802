"""Named arrays and a JSON header in one .npz or .parquet file, from which they come back bit for bit."""

import io
import json
import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.formats import limits
from engine.formats.arrays import load_arrays
from engine.formats.sources import Source

PARQUET_SUFFIXES = (".parquet", ".pq")
_KEY = "oscweb"
_VALUES_AT_ONCE = 1_000_000


@contextmanager
def parquet_errors() -> Iterator[None]:
    import polars as pl

    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise InputError("it is cut short, damaged or no Parquet file") from None


def write_bundle(header: dict[str, Any], arrays: Mapping[str, np.ndarray], path: Path) -> None:
    # Whatever is written can be read again.
    limits.check(_loaded_bytes(_shapes(arrays)), limits.MAX_LOADED_BYTES, "bytes in one export; split the dataset")
    limits.check(len(arrays) + 1, limits.MAX_FILES, "arrays in one export; split the dataset")
    if path.suffix == ".npz":
        named: dict[str, Any] = {_KEY: np.array(json.dumps(header)), **arrays}
        np.savez(path, **named)
        return
    if path.suffix not in PARQUET_SUFFIXES:
        raise InputError(f"{path.name}: a dataset is exported as .npz or .parquet")
    import polars as pl
    from polars.io.plugins import register_io_source

    schema = pl.Schema({"array": pl.String(), "values": pl.List(pl.Float64), "text": pl.List(pl.String)})

    def frames(*_: object) -> Iterator[pl.DataFrame]:
        """One row for each channel or sample. Whole numbers go as text, since a float cannot hold them all."""
        for name, array in arrays.items():
            column = "values" if array.dtype.kind in "fb" else "text"
            rows = array.reshape(len(array) if array.ndim > 1 else 1, -1)
            for part in np.array_split(rows, min(len(rows), 1 + rows.size // _VALUES_AT_ONCE)):
                flat = pl.Series(column, part.ravel().astype(float if column == "values" else str, copy=False))
                frame = flat.reshape(part.shape).cast(schema[column]).to_frame().with_columns(array=pl.lit(name))
                yield frame.match_to_schema(schema, missing_columns="insert")

    metadata = {_KEY: json.dumps({"header": header, "shapes": _shapes(arrays)})}
    rows_in_group = max(_VALUES_AT_ONCE // max((array.shape[-1] for array in arrays.values()), default=1), 1)
    register_io_source(frames, schema=schema).sink_parquet(path, metadata=metadata, row_group_size=rows_in_group)


def _shapes(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {name: (array.dtype.str, array.shape) for name, array in arrays.items()}


def _loaded_bytes(shapes: Mapping[str, Any]) -> float:
    """With room for the headers."""
    return 1.01 * sum(np.dtype(dtype).itemsize * np.prod(shape, dtype=float) for dtype, shape in shapes.values())


def read_bundle(source: Source) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
    """None for a file that is no bundle."""
    if source.suffix == ".npz":
        with source.open() as file:
            if f"{_KEY}.npy" not in zipfile.ZipFile(file).namelist():
                return None
        arrays = load_arrays(source)
        return json.loads(arrays.pop(_KEY).item()), arrays
    if source.suffix not in PARQUET_SUFFIXES:
        return None
    import polars as pl

    with parquet_errors():
        content = source.read()
        about = json.loads(pl.read_parquet_metadata(io.BytesIO(content)).get(_KEY, "null"))
        if about is None:
            return None
        limits.check(_loaded_bytes(about["shapes"]), limits.MAX_LOADED_BYTES, "bytes of arrays")
        source.will_unpack_to(sum(math.prod(shape) for _, shape in about["shapes"].values()))
        parts = pl.read_parquet(content).partition_by("array", as_dict=True)
        arrays = {}
        for name, (dtype, shape) in about["shapes"].items():
            flat = parts[name,]["values" if np.dtype(dtype).kind in "fb" else "text"].explode()
            arrays[name] = flat.to_numpy().astype(dtype).reshape(shape)
        return about["header"], arrays
