"""The text of a grid's files, before anything is made of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from charset_normalizer import from_bytes
from platformdirs import user_cache_path

from engine.errors import InputError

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
    paths = [Path(item) for item in given]
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path.name}: no such file, and no built-in grid ({', '.join(BUILT_IN)})")
    dyr = [path for path in paths if path.suffix.lower() == ".dyr"]
    others = [path for path in paths if path not in dyr]
    kind = FORMATS.get(others[0].suffix.lower()) if len(others) == 1 else None
    if kind is None or len(dyr) > (kind == "psse"):
        names = ", ".join(path.name for path in paths) or "no file"
        raise InputError(f"{names}: a grid is one .raw file with or without a .dyr, one MATPOWER .m, or one .csv")
    return Case(others[0].name, kind, _text(others[0]), _text(dyr[0]) if dyr else "")


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_MB * 1e6:
        raise InputError(f"{path.name}: larger than the {MAX_FILE_MB} MB limit for a grid file")
    text = str(from_bytes(path.read_bytes()).best() or "")
    if not text.strip():
        raise InputError(f"{path.name}: the file is empty, or is not text")
    return text
