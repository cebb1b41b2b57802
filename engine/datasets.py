"""Datasets: the labelled recordings and sample sets that a run learns from."""

import resource
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from engine.errors import InputError
from engine.formats import arrays, bundles, stored
from engine.formats.options import blaming
from engine.formats.overlaps import shared_timelines
from engine.formats.sources import Source, open_sources
from engine.recording import Quantity, Recording
from engine.results import LabelVerdict
from engine.samples import FORCED, NATURAL, USUAL_WINDOW_S, SampleSet
from engine.signals.resampling import resample

# Where a label names no channels, this many of those that oscillate most clearly are taken.
CHANNELS_PER_LABEL = 16
_WINDOWS_PER_CHANNEL = 32
# Events in this band get the usual window. Others get about this many cycles, and no fewer than this many samples.
_ELECTROMECHANICAL_HZ, _WINDOW_CYCLES, _FEWEST_WINDOW_SAMPLES = (0.1, 5.0), 20, 64
_MOST_FILLED = 0.1
# A line with less than this share of a channel's changes may be noise.
_CLEAR_LINE = 0.2
_OTHER_OPEN_FILES = 500
_RECORDING_ARRAYS = ("time_s", "values", "filled")


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Label(_Frozen):
    start_s: float
    end_s: float
    verdict: LabelVerdict
    # Labels of one event share this, and are never split between training and test.
    event: str
    channels: tuple[str, ...] = ()
    source_bus: str | None = None
    frequency_hz: float | None = None
    note: str = ""
    author: str = ""
    origin: str = "person"


class SampleSetEntry(_Frozen):
    name: str
    # Absolute, or relative to the manifest's file.
    folder: Path
    sha256: str = ""


class RecordingEntry(SampleSetEntry):
    labels: tuple[Label, ...] = ()


class Manifest(_Frozen):
    """The exact snapshot that a run is given."""

    recordings: tuple[RecordingEntry, ...] = ()
    sample_sets: tuple[SampleSetEntry, ...] = ()


@dataclass(frozen=True)
class LabelledRecording:
    name: str
    recording: Recording
    labels: tuple[Label, ...]


@dataclass(frozen=True)
class Dataset:
    sample_sets: list[SampleSet] = field(default_factory=list)
    recordings: list[LabelledRecording] = field(default_factory=list)
    # One for each sample set, where they were loaded from files.
    sample_set_names: list[str] = field(default_factory=list)

    @cached_property
    def usual_window_s(self) -> float:
        """A length that suits the labelled events' median frequency, and is at most half of the longest recording."""
        labels = [(label, found.recording) for found in self.recordings for label in found.labels]
        frequencies_hz = [
            hz for label, recording in labels if label.verdict != "none" if (hz := _frequency_of(label, recording))
        ]
        low_hz, high_hz = _ELECTROMECHANICAL_HZ
        if not frequencies_hz or low_hz <= (frequency_hz := float(np.median(frequencies_hz))) <= high_hz:
            return USUAL_WINDOW_S
        longest_s = max(recording.duration_s for _, recording in labels)
        shortest_s = _FEWEST_WINDOW_SAMPLES / min(recording.rate_hz for _, recording in labels)
        # One digit, so that a few more labels seldom change it.
        return max(float(f"{min(_WINDOW_CYCLES / frequency_hz, longest_s / 2):.1g}"), shortest_s)

    def windows(self, samples: int, rate_hz: float) -> SampleSet:
        """All of it as single-channel windows of one length and rate. Whatever is shorter than that is left out."""
        parts = [_cut_sample_set(found, samples, rate_hz) for found in self.sample_sets if found.layout != "buses"]
        parts += [part for found in self.recordings for part in _cut_recording(found, samples, rate_hz)]
        parts = [part for part in parts if len(part)]
        if not parts:
            raise InputError(f"the data has no window or labelled recording as long as {samples / rate_hz:g} s")
        units = {part.unit for part in parts}
        return SampleSet(
            np.concatenate([part.x for part in parts]),
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.event for part in parts]),
            rate_hz,
            next(kind for kind in ("synthetic", "simulated", "recorded") if any(p.origin == kind for p in parts)),
            units.pop() if len(units) == 1 else "",
            {"origin": np.concatenate([np.full(len(part), part.origin) for part in parts])},
            {"source_events": sorted({event for part in parts for event in part.about.get("source_events", ())})},
        )


def _cut_sample_set(found: SampleSet, samples: int, rate_hz: float) -> SampleSet:
    signals = resample(found.x, found.rate_hz, rate_hz)
    count = signals.shape[-1] // samples
    x = signals[..., : count * samples].reshape(-1, samples)
    sample = np.repeat(np.arange(len(found)), len(x) // len(found))
    if count > 1 and {"start_s", "end_s"} <= found.columns.keys():
        # The label holds only for the windows that the event is in.
        edges_s = np.arange(count + 1) * samples / rate_hz
        covered_s = np.diff(edges_s.clip(found.columns["start_s"][:, None], found.columns["end_s"][:, None]))
        labelled = ~(covered_s < 0.5 * covered_s.max(axis=1, keepdims=True))
        kept = labelled[sample, np.arange(len(x)) % count]
        x, sample = x[kept], sample[kept]
    y, event = found.y[sample], found.event[sample]
    return SampleSet(x, y, event, rate_hz, found.origin, found.unit, about=found.about)


def _cut_recording(found: LabelledRecording, samples: int, rate_hz: float) -> Iterator[SampleSet]:
    recording, length_s = found.recording, (samples + 1) / rate_hz
    for label in found.labels:
        if label.verdict == "none":
            continue
        # A label shorter than a window is followed by whatever comes after it.
        start_s = min(label.start_s, recording.time_s[-1] - length_s)
        span = recording.span(start_s, max(label.end_s, start_s + length_s))
        rows = _channels_of(label, recording)
        if not rows:
            continue
        signals = resample(recording.values[rows, span], recording.rate_hz, rate_hz)
        spare = signals.shape[1] - samples
        if spare < 0:
            continue
        starts = np.linspace(0, spare, min(1 + 2 * spare // samples, _WINDOWS_PER_CHANNEL)).astype(int)
        places = starts[:, None] + np.arange(samples)
        x = signals[:, places].reshape(-1, samples)
        if recording.filled is not None:
            filled = recording.filled[rows, span].take(
                (places * recording.rate_hz / rate_hz).astype(int), 1, mode="clip"
            )
            x = x[filled.mean(axis=2).ravel() <= _MOST_FILLED]
        y = np.full(len(x), FORCED if label.verdict == "forced" else NATURAL)
        yield SampleSet(x, y, np.full(len(x), label.event), rate_hz, "recorded")


def _channels_of(label: Label, recording: Recording) -> list[int]:
    if named := [row for row, channel in enumerate(recording.channels) if channel.name in label.channels]:
        return named
    # A phasor's angle drifts with the system frequency, which hides its swing in a single channel.
    unfit = (Quantity.STATUS, Quantity.WAVEFORM, Quantity.VOLTAGE_ANGLE, Quantity.CURRENT_ANGLE)
    rows = [row for row, channel in enumerate(recording.channels) if channel.quantity not in unfit]
    rows = rows or [row for row, channel in enumerate(recording.channels) if channel.quantity not in unfit[:2]]
    span = recording.span(label.start_s, label.end_s)
    if span.stop - span.start < 8:
        return []
    cycles = (label.frequency_hz or 0) * (span.stop - span.start - 1) / recording.rate_hz
    near = round(cycles) if 0 < cycles <= (span.stop - span.start) / 2 else None
    snr = np.array([_strongest_line(recording.values[row, span], near)[1] for row in rows])
    return sorted(rows[at] for at in np.argsort(-snr)[:CHANNELS_PER_LABEL] if snr[at] > 0)


def _frequency_of(label: Label, recording: Recording) -> float | None:
    """As labelled, or else the median of its channels' most prominent lines."""
    if label.frequency_hz or not (rows := _channels_of(label, recording)):
        return label.frequency_hz
    values = recording.values[rows, recording.span(label.start_s, label.end_s)]
    if values.shape[1] < 8:
        return None
    lines = np.array([_strongest_line(row) for row in values])
    clear = lines[lines[:, 1] >= _CLEAR_LINE, 0]
    return float(np.median(clear)) * recording.rate_hz / (values.shape[1] - 1) if len(clear) else None


def _strongest_line(values: np.ndarray, near: int | None = None) -> tuple[int, float]:
    """The bin of the strongest line in a signal's changes, or `near`, and that line's share of their power."""
    changes = np.diff(values)
    power = np.abs(np.fft.rfft((changes - changes.mean()) * np.hanning(len(changes)))) ** 2
    peak = 2 + int(power[2:].argmax()) if near is None else near
    return peak, float(power[max(peak - 2, 0) : peak + 3].sum() / power.sum()) if power.any() else 0.0


def load_manifest(manifest: Manifest, beside: Path = Path()) -> Dataset:
    # Each mapped array keeps a file open, and the usual allowance is a thousand.
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = _OTHER_OPEN_FILES + len(_RECORDING_ARRAYS) * len(manifest.recordings) + 20 * len(manifest.sample_sets)
    if allowed < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(needed, most), most))
    return Dataset(
        [SampleSet.load(beside / entry.folder) for entry in manifest.sample_sets],
        [
            LabelledRecording(entry.name, stored.load_recording(beside / entry.folder), entry.labels)
            for entry in manifest.recordings
        ],
        [entry.name for entry in manifest.sample_sets],
    )


def export_dataset(manifest: Manifest, path: Path) -> None:
    """Writes everything in the manifest to one .npz or .parquet file, by the path's suffix."""
    dataset = load_manifest(manifest)
    header: dict[str, Any] = {"recordings": [], "sample_sets": []}
    held: dict[str, np.ndarray] = {}

    def add(kind: str, entry: SampleSetEntry, facts: dict[str, Any], parts: dict[str, Any]) -> None:
        folder = f"{kind}/{len(header[kind]) + 1}"
        header[kind].append({"entry": {**entry.model_dump(mode="json"), "folder": folder}, "facts": facts})
        held.update({f"{folder}/{name}": array for name, array in parts.items()})

    for entry, found in zip(manifest.recordings, dataset.recordings, strict=True):
        parts = {name: getattr(found.recording, name) for name in _RECORDING_ARRAYS}
        add("recordings", entry, stored.header_of(found.recording), parts)
    for set_entry, samples in zip(manifest.sample_sets, dataset.sample_sets, strict=True):
        facts = {"rate_hz": samples.rate_hz, "origin": samples.origin, "unit": samples.unit, "about": samples.about}
        add(
            "sample_sets", set_entry, facts, {"x": samples.x, "y": samples.y, "event": samples.event, **samples.columns}
        )
    bundles.write_bundle(header, held, path)


def import_dataset(source: Source) -> tuple[Manifest, Dataset] | None:
    """What `export_dataset` wrote, or None for any other file."""
    try:
        if (bundle := bundles.read_bundle(source)) is None:
            return None
        header, held = bundle
        manifest = Manifest.model_validate({kind: [item["entry"] for item in header[kind]] for kind in header})
        dataset = Dataset(sample_set_names=[entry.name for entry in manifest.sample_sets])
        for entry, item in zip(manifest.recordings, header["recordings"], strict=True):
            recording = stored.from_header(item["facts"], *(held[f"{entry.folder}/{n}"] for n in _RECORDING_ARRAYS))
            dataset.recordings.append(LabelledRecording(entry.name, recording, entry.labels))
        for set_entry, item in zip(manifest.sample_sets, header["sample_sets"], strict=True):
            parts = {Path(name).name: array for name, array in held.items() if Path(name).parent == set_entry.folder}
            x, y, event = (parts.pop(name) for name in ("x", "y", "event"))
            if not len(x) == len(y) == len(event) or x.ndim not in (2, 3, 4):
                raise ValueError("its samples and labels do not match")
            dataset.sample_sets.append(SampleSet(x, y, event, columns=parts, **item["facts"]))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"this export of a dataset is damaged ({str(error)[:100]})") from None
    return manifest, dataset


def _load_one(path: Path, rate_hz: float | None) -> Dataset:
    if path.is_dir():
        return Dataset([SampleSet.load(path)], [], [path.name])
    sources = open_sources([path])
    with blaming(path.name):
        if path.suffix.lower() == ".json":
            try:
                return load_manifest(Manifest.model_validate_json(sources[0].read()), path.parent)
            except ValidationError as error:
                raise InputError(f"not a dataset's manifest ({error.errors()[0]['msg']})") from None
        if len(sources) == 1 and (imported := import_dataset(sources[0])):
            return imported[1]
        if any(source.suffix not in arrays.SUFFIXES for source in sources):
            raise InputError("a dataset is a .npy or .npz file, a sample set's folder, or a manifest")
        found = [arrays.to_sample_set(arrays.load_arrays(source), rate_hz) for source in sources]
        return Dataset(found, [], [source.name for source in sources])


def load_datasets(paths: Sequence[Path], rate_hz: float | None = None) -> Dataset:
    """`rate_hz` serves for arrays that do not state their own."""
    parts = [_load_one(Path(path), rate_hz) for path in paths]
    return Dataset(
        [found for part in parts for found in part.sample_sets],
        _with_copies_as_one([found for part in parts for found in part.recordings]),
        [name for part in parts for name in part.sample_set_names],
    )


def _with_copies_as_one(recordings: list[LabelledRecording]) -> list[LabelledRecording]:
    """Labels that overlap on copies, excerpts or overlapping exports get one event, so that no split can part them."""
    spans: dict[int, list[tuple[float, float, str]]] = {}
    timelines = shared_timelines([found.recording for found in recordings])
    for found, (timeline, zero_s) in zip(recordings, timelines, strict=True):
        own = [(label.start_s + zero_s, label.end_s + zero_s, label.event) for label in found.labels]
        spans.setdefault(timeline, []).extend(own)
    together: dict[str, set[str]] = {}
    for on_copies in spans.values():
        events: set[str] = set()
        reach_s = -np.inf
        for start_s, end_s, event in sorted(on_copies):
            events = together.get(event, {event}) | (events if start_s < reach_s else set())
            together |= dict.fromkeys(events, events)
            reach_s = max(reach_s, end_s)

    def renamed(label: Label) -> Label:
        return label.model_copy(update={"event": min(together[label.event])})

    return [replace(found, labels=tuple(map(renamed, found.labels))) for found in recordings]
