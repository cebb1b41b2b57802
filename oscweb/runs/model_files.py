"""A trained model as one zip file."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from engine.context import Context
from engine.errors import InputError
from engine.learning.weights import CARD, WEIGHTS, ModelKind, read_card

MAX_BYTES = {CARD: 10_000_000, WEIGHTS: 500_000_000}


def pack_model(folder: Path) -> io.BytesIO:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in (CARD, WEIGHTS):
            archive.writestr(name, (folder / name).read_bytes())
    packed.seek(0)
    return packed


def unpack_model(upload: Any, folder: Path) -> None:
    """Fill the folder with a model that works, or say why the upload is not one."""
    try:
        for name, content in _contents(upload).items():
            (folder / name).write_bytes(content)
        _check(folder)
    except InputError as error:
        raise InputError(f"{upload.name}: {str(error).removeprefix(f'{folder.name}: ')}") from None


def _contents(upload: Any) -> dict[str, bytes]:
    """Only the two known names are read, so no path in the archive matters."""
    try:
        with zipfile.ZipFile(upload) as archive:
            members = {Path(member.filename).name: member for member in archive.infolist()}
            for name, most in MAX_BYTES.items():
                if members[name].file_size > most:
                    raise InputError(f"its {name} may unpack to at most {most // 10**6} MB")
            return {name: archive.read(members[name]) for name in MAX_BYTES}
    except InputError:
        raise
    except Exception:  # zipfile has no one error for a damaged archive.
        raise InputError(f"not a zip that holds {CARD} and {WEIGHTS}") from None


def _check(folder: Path) -> None:
    try:
        card = read_card(folder)
        # Pages and REST must be able to show the card.
        json.dumps(card.model_dump(), allow_nan=False, ensure_ascii=False).encode()
        works = _works(card.kind, folder)
    except InputError:
        raise
    except Exception:  # NumPy and torch have no one error for weights of the wrong shape or type.
        works = False
    if not works:
        raise InputError("its card and its weights do not make a model that works")


def _works(kind: ModelKind, folder: Path) -> bool:
    """Build the model. The imports are here so that the server starts without torch."""
    if kind == "detector":
        from engine.detection.detector import load_detector

        detector = load_detector(folder)
        swing = np.sin(0.2 * np.arange(detector.samples))
        return not detector.report(swing[None], detector.rate_hz)["problems"]
    if kind == "generator":
        from engine.synthesis.generator import Generator

        return bool(np.isfinite(Generator.load(folder).sample(1, Context(device="cpu")).x).all())

    from engine.localization.lcgs.inference import load_network
    from engine.localization.lcgs.layout import read_design

    return all(weights.isfinite().all() for weights in load_network(folder, read_design(folder)).parameters())
