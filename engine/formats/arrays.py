"""NumPy files, and the sample sets in them."""

import hashlib
import io
import zipfile
from collections.abc import Mapping

import numpy as np

from engine.errors import InputError
from engine.formats import limits
from engine.formats.cells import is_time_name
from engine.formats.options import Ambiguous
from engine.formats.sources import Source, checked_members
from engine.samples import FORCED, NATURAL, UNLABELLED, SampleSet

SUFFIXES = (".npy", ".npz")
_SHORTEST_WINDOW = 16
_LABELS = {"forced": FORCED, "natural": NATURAL, "": UNLABELLED, "true": FORCED, "false": NATURAL, "nan": UNLABELLED}
_LABELS |= {f"{label}{point}": label for label in (FORCED, NATURAL, UNLABELLED) for point in ("", ".0")}


def _read_array(content: bytes) -> np.ndarray:
    """Unlike `numpy.load`, this takes no more memory than the file has bytes, whatever its header claims."""
    file = io.BytesIO(content)
    try:
        version = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, by_columns, dtype = read_header(file)
    except ValueError:
        raise InputError("it is not a NumPy array") from None
    if dtype.hasobject:
        raise InputError("it holds pickled Python objects, which are never loaded; save numbers or fixed-width text")
    try:
        return np.frombuffer(content, dtype, offset=file.tell()).reshape(shape, order="F" if by_columns else "C")
    except ValueError:
        raise InputError(f"it is cut short or damaged: its size does not fit its shape {shape}") from None


def load_arrays(source: Source) -> dict[str, np.ndarray]:
    """The arrays by name. The one array of a .npy file is called x."""
    content = source.read()
    with source.open():
        if not content.startswith(b"PK"):
            return {"x": _read_array(content)}
        archive = zipfile.ZipFile(io.BytesIO(content))
        members = checked_members(archive, source)
        limits.check(sum(member.file_size for member in members), limits.MAX_LOADED_BYTES, "bytes of arrays")
        return {member.filename.removesuffix(".npy"): _read_array(archive.read(member)) for member in members}


def holds_windows(arrays: Mapping[str, np.ndarray]) -> bool:
    """Windows have no times beside them or in them, and are not one long signal."""
    x = arrays.get("x", arrays.get("X"))
    if x is None or x.ndim < 2 or any(map(is_time_name, arrays)):
        return False
    if x.ndim > 2 or x.dtype.kind not in "fiu" or not x.size or "y" in arrays:
        return True
    lengthwise = x[:, 0] if len(x) > x.shape[1] else x[0]
    steps = np.diff(lengthwise.astype(float))
    is_time = len(steps) >= _SHORTEST_WINDOW and (steps >= 0).all() and np.median(steps) > 0.9 * np.quantile(steps, 0.9)
    return x.shape[1] >= min(_SHORTEST_WINDOW, len(x)) and not is_time


def windows_of(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """The array `x`, which may hold NaN."""
    x = arrays.get("x", arrays.get("X"))
    if x is None:
        raise InputError(f"it has no array called x, only {', '.join(arrays) or 'none'}")
    x = np.atleast_2d(x)
    if x.dtype.kind not in "fiu" or x.ndim > 4 or not x.size or x.shape[-1] < 2:
        raise InputError(f"x must hold real numbers, windows by samples, not {x.dtype} of shape {x.shape}")
    return x


def rate_of(arrays: Mapping[str, np.ndarray], rate_hz: float | None) -> float:
    """The rate that the file states, or else the one given."""
    stated = arrays.get("rate_hz", np.zeros(0))
    if stated.size == 1 and stated.dtype.kind in "fiu" and 0 < stated.item() < np.inf:
        return float(stated.item())
    if not rate_hz:
        x = windows_of(arrays)
        raise Ambiguous("it does not say its sample rate", "rate_hz", preview=x.reshape(len(x), -1)[:12, :12].tolist())
    return rate_hz


def to_sample_set(arrays: Mapping[str, np.ndarray], rate_hz: float | None) -> SampleSet:
    """From `x` (windows by samples) and, where given, `y` (1 is forced), `event` and `rate_hz`."""
    x = windows_of(arrays)
    if not (finite := np.isfinite(x).reshape(len(x), -1).all(axis=1)).all():
        raise InputError(f"window {np.argmin(finite)} holds NaN or infinity")
    given = {name: _column(arrays, name, len(x)) for name in ("y", "event") if name in arrays}
    labels = [label.strip().lower() for label in given.get("y", [""] * len(x))]
    if unknown := set(labels) - set(_LABELS):
        raise InputError(f"y must be 1 (forced), 0 (natural) or -1 (unlabelled), not {min(unknown)!r}")
    # Two files both have an event 0, and they are not the same event.
    prefix = hashlib.sha256(np.ascontiguousarray(x).data).hexdigest()[:12]
    return SampleSet(
        x if x.dtype in (np.float32, np.float64) else x.astype(float),
        np.array([_LABELS[label] for label in labels]),
        np.array([f"{prefix}:{event}" for event in given.get("event", range(len(x)))]),
        rate_of(arrays, rate_hz),
        "recorded",
    )


def _column(arrays: Mapping[str, np.ndarray], name: str, windows: int) -> list[str]:
    if arrays[name].size != windows:
        raise InputError(f"{name} has {arrays[name].size} entries for {windows} windows")
    return arrays[name].astype(str).ravel().tolist()
