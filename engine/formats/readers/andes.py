"""ANDES's output: an .lst file names the columns of the array in an .npz file."""

from collections.abc import Sequence

from engine.errors import InputError
from engine.formats.arrays import load_arrays
from engine.formats.data_lines import split_line
from engine.formats.headers import Heading
from engine.formats.options import ReadOptions, blaming
from engine.formats.reading import Reader, Reading
from engine.formats.sources import Source
from engine.formats.table import Table
from engine.text import decode


def claim(name: str, together: frozenset[str]) -> str | None:
    stem, _, suffix = name.rpartition(".")
    is_pair = {f"{stem.lower()}.lst", f"{stem.lower()}.npz"} <= together
    return stem if is_pair and suffix.lower() in ("lst", "npz") else None


def read(sources: Sequence[Source], options: ReadOptions) -> Reading:
    files = {source.suffix: source for source in sources}
    rows = (split_line(line, ",") for line in decode(files[".lst"].read()).splitlines())
    names = [row[1] for row in rows if len(row) > 1 and row[0].isdecimal()]
    with blaming(files[".npz"].name):
        data = load_arrays(files[".npz"]).get("data")
        if data is None or data.dtype.kind != "f" or data.shape[1:] != (len(names),):
            raise InputError(f"it has no array called data with the {len(names):,} columns that its .lst file names")
    return Table.of_columns([Heading(name) for name in names], list(data.T)).read(options)


READER = Reader("ANDES", claim, read, bid=2)
