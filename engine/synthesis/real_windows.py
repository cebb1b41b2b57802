"""Gathers the real windows that a generator learns from, and refuses those that it cannot learn from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from engine.datasets import Dataset, LabelledRecording, load_datasets
from engine.errors import InputError
from engine.modes.esprit import detrend
from engine.recording import Quantity
from engine.results import Nature
from engine.samples import FORCED, NATURAL, USUAL_WINDOW_S, USUAL_WINDOW_SAMPLES, SampleSet
from engine.signals.spikes import find_jumps, without_glitches
from engine.synthesis.settings import RealWindows

T = TypeVar("T", float, int, str)

LABELS: dict[Nature, int] = {"forced": FORCED, "natural": NATURAL}
FEWEST_WINDOWS = 20
SHORTEST, LONGEST = 32, 4096
# In values: what is read, what is learned from, and what is made in one run.
_MOST_READ, _MOST_LEARNED, _MOST_MADE = 100_000_000, 3_000_000, 20_000_000
_MOST_GLITCHES = 5
_PREFERRED = (Quantity.ACTIVE_POWER, Quantity.FREQUENCY, Quantity.CURRENT, Quantity.VOLTAGE)
_UNFIT = (Quantity.STATUS, Quantity.WAVEFORM, Quantity.VOLTAGE_ANGLE, Quantity.CURRENT_ANGLE)


def take(found: SampleSet, rows: np.ndarray) -> SampleSet:
    return replace(found, x=found.x[rows], y=found.y[rows], event=found.event[rows], columns={})


def load_windows(paths: Sequence[Path], settings: RealWindows) -> SampleSet:
    """Windows of one rate, length and unit. Synthetic data is left out, and a very large set is thinned."""
    dataset = load_datasets(paths, settings.rate_hz)
    sets = [found for found in dataset.sample_sets if found.origin != "synthetic" and found.layout != "buses"]
    if not sets and not dataset.recordings:
        raise InputError("the data holds no real windows or labelled recordings; synthetic data is not learned from")

    real = Dataset(sets, dataset.recordings)
    rates = {found.rate_hz for found in sets} | ({settings.rate_hz} if settings.rate_hz else set())
    # As a detector does, recordings are thinned to the samples that a window needs.
    usual_s = real.usual_window_s
    fastest_hz = np.inf if usual_s == USUAL_WINDOW_S else USUAL_WINDOW_SAMPLES / (settings.window_s or usual_s)
    own_rates = {min(round(each.recording.rate_hz, 3), fastest_hz) for each in dataset.recordings}
    rate_hz = _the_one(rates or own_rates, "sample rates in Hz")
    lengths = {found.x.shape[1] for found in sets if found.layout == "windows"}
    samples = _the_one(
        lengths or {_samples_to_cut(real, settings.window_s, usual_s, rate_hz)}, "window lengths in samples"
    )
    if not SHORTEST <= samples <= LONGEST:
        raise InputError(f"windows must have {SHORTEST} to {LONGEST} samples, and these have {samples}")
    if sum(found.x.size for found in sets) > _MOST_READ:
        raise InputError(f"the data holds more than {_MOST_READ:,} values; a generator needs far fewer")

    units = {found.unit for found in sets} - {""}
    unit = _the_one(units, "units") if units else None
    recordings, unit = _one_quantity(dataset.recordings, unit) if dataset.recordings else ([], unit)
    windows = Dataset(sets, recordings).windows(samples, rate_hz)
    if windows.x.size > _MOST_LEARNED:
        windows = take(windows, np.random.default_rng(0).permutation(len(windows))[: _MOST_LEARNED // samples])
    return replace(windows, x=windows.x.astype(float), unit=unit or "")


def class_name(label: int) -> Nature | None:
    return next((name for name, value in LABELS.items() if value == label), None)


def of_class(windows: SampleSet, label: Nature | None) -> SampleSet:
    """The windows of one class, or all. Unlabelled data is taken to be of the class that is named."""
    if label is None:
        return windows
    if np.all(windows.y < 0):
        return replace(windows, y=np.full(len(windows), LABELS[label]))
    return take(windows, windows.y == LABELS[label])


def cleaned(windows: np.ndarray) -> np.ndarray:
    """With glitches bridged, except in windows that jump so often that it is their waveform."""
    jumps = np.bincount(find_jumps(np.diff(windows)).row, minlength=len(windows))
    return np.where(jumps[:, None] > _MOST_GLITCHES, windows, without_glitches(windows))


def check_learnable(windows: np.ndarray) -> None:
    flat = detrend(windows).std(axis=1) <= 1e-9 * abs(windows).max(axis=1)
    if flat.any():
        raise InputError(
            f"{flat.sum()} of the {len(windows)} windows are constant or straight lines (the first is window "
            f"{flat.argmax()}); they hold no oscillation to learn"
        )
    if (distinct := len(np.unique(windows, axis=0))) < FEWEST_WINDOWS:
        raise InputError(
            f"too few windows: a generator needs {FEWEST_WINDOWS} different ones, and there are {distinct}"
        )


def check_count(count: int, samples: int) -> None:
    if count * samples > _MOST_MADE:
        raise InputError(f"at most {_MOST_MADE // samples:,} windows of {samples} samples can be made at once")


def _samples_to_cut(dataset: Dataset, window_s: float | None, usual_s: float, rate_hz: float) -> int:
    if window_s:
        return round(window_s * rate_hz)
    durations_s = [found.x.shape[-1] / found.rate_hz for found in dataset.sample_sets]
    longest_s = max(durations_s + [found.recording.duration_s - 2 / rate_hz for found in dataset.recordings])
    return min(round((usual_s if longest_s >= usual_s else longest_s / 2) * rate_hz), LONGEST)


def _the_one(values: set[T], what: str) -> T:
    if len(values) > 1:
        raise InputError(f"the data mixes {what} ({', '.join(map(str, sorted(values)))}); a generator learns one")
    return next(iter(values))


def _one_quantity(recordings: list[LabelledRecording], unit: str | None) -> tuple[list[LabelledRecording], str]:
    """The recordings cut down to one kind of channel: the one that labels name most, or else active power."""
    named, present = Counter[tuple[Quantity, str]](), set()
    for each in recordings:
        for channel in each.recording.channels:
            if channel.quantity not in _UNFIT and unit in (None, channel.unit):
                present.add((channel.quantity, channel.unit))
                named[channel.quantity, channel.unit] += sum(channel.name in label.channels for label in each.labels)
    if not present:
        raise InputError(f"the recordings have no channel to learn from{f' in {unit}' if unit else ''}")
    kind = min(present, key=lambda kind: (-named[kind], (*_PREFERRED, kind[0]).index(kind[0]), kind))
    kept = []
    for each in recordings:
        whole = each.recording
        if rows := [row for row, channel in enumerate(whole.channels) if (channel.quantity, channel.unit) == kind]:
            channels, filled = tuple(whole.channels[row] for row in rows), whole.filled
            part = replace(
                whole, values=whole.values[rows], channels=channels, filled=None if filled is None else filled[rows]
            )
            kept.append(replace(each, recording=part))
    return kept, kind[1]
