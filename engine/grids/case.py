"""The text of a grid's files, before anything is made of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from platformdirs import user_cache_path

from engine.errors import InputError
from engine.formats.sources import Source, open_sources
from engine.text import decode

MAX_FILE_MB = 20
Format = Literal["built-in", "psse", "matpower", "csv"]
FORMATS: dict[str, Format] = {".raw": "psse", ".m": "matpower", ".csv": "csv"}

BUILT_IN = {
    "kundur": "Kundur two-area",
    "ieee14": "IEEE 14-bus",
    "ieee39": "IEEE 39-bus",
    "npcc": "NPCC 140-bus",
    "wecc179": "WECC 179-bus",
}


@dataclass(frozen=True)
class Case:
    name: str
    format: Format
    # The power-flow file's text, or a key of BUILT_IN.
    network: str
    # The DYR file's text.
    machines: str = ""


def cache_folder() -> Path:
    folder = user_cache_path("oscweb") / "grids"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def find_case(source: str | Path | Sequence[str | Path]) -> Case:
    given = [source] if isinstance(source, str | Path) else list(source)
    if len(given) == 1 and str(given[0]) in BUILT_IN:
        return Case(BUILT_IN[str(given[0])], "built-in", str(given[0]))
    for path in map(Path, given):
        if not path.is_file():
            raise InputError(f"{path.name}: no such file, and no built-in grid ({', '.join(BUILT_IN)})")
    names = ", ".join(Path(item).name for item in given) or "no file"
    files = open_sources(given)
    # An archive may hold notes, scripts and recordings beside its grid.
    packed_kind = next((suffix for suffix in FORMATS if any(one.packed and one.suffix == suffix for one in files)), "")
    files = [file for file in files if not file.packed or file.suffix in (packed_kind, ".dyr")]
    dyr = [file for file in files if file.suffix == ".dyr"]
    others = [file for file in files if file not in dyr]
    kind = FORMATS.get(others[0].suffix) if len(others) == 1 else None
    if kind is None or len(dyr) > (kind == "psse"):
        raise InputError(f"{names}: a grid is one .raw file with or without a .dyr, one MATPOWER .m, or one .csv")
    return Case(PurePosixPath(others[0].name).name, kind, _text(others[0]), _text(dyr[0]) if dyr else "")


def _text(source: Source) -> str:
    with source.open() as file:
        content = file.read(MAX_FILE_MB * 10**6 + 1)
    if len(content) > MAX_FILE_MB * 10**6:
        raise InputError(f"{source.name}: larger than the {MAX_FILE_MB} MB limit for a grid file")
    text = decode(content)
    if not text.strip():
        raise InputError(f"{source.name}: the file is empty, or is not text")
    return text
