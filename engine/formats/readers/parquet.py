"""Parquet tables, wide or long."""

from collections.abc import Sequence

import polars as pl
import polars.selectors as cs

from engine.errors import InputError
from engine.formats import limits
from engine.formats.bundles import PARQUET_SUFFIXES, parquet_errors
from engine.formats.cells import is_time_name
from engine.formats.options import ReadOptions
from engine.formats.reading import Reader, Reading, by_suffix
from engine.formats.sources import Source
from engine.formats.table import Table

_BATCH_VALUES = 2_000_000


def read(sources: Sequence[Source], options: ReadOptions) -> Reading:
    with parquet_errors():
        scan = pl.scan_parquet(sources[0].read()).select(~(cs.nested() | cs.binary() | cs.object()))
        columns, rows = scan.collect_schema().len(), scan.select(pl.len()).collect().item()
        limits.check_shape(columns - 1, rows)
        # A byte for each value: measurements pack far worse than that allows, and a constant far better.
        sources[0].will_unpack_to(columns * rows)
        if not rows or not columns:
            raise InputError("it has no rows of numbers")
        texts = scan.select(cs.string()).head(100).collect()
        times = [c.name for c in texts if is_time_name(c.name) and not c.cast(pl.Float64, strict=False).has_nulls()]
        scan = scan.with_columns(
            cs.by_name(times).cast(pl.Float64, strict=False),
            cs.duration().dt.total_nanoseconds() / 1e9,
            (cs.datetime() | cs.date() | cs.time()).dt.to_string(),
            cs.enum().cast(pl.String),
            (cs.boolean() | cs.decimal() | cs.by_dtype(pl.Null)).cast(pl.Float64),
        )
        return Table.of_frames(iter(scan.collect_batches(chunk_size=_BATCH_VALUES // columns))).read(options)


READER = Reader("Parquet", by_suffix(*PARQUET_SUFFIXES), read)
