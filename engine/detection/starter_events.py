"""The simulated events that the starter detector learns from, each reduced to what its networks read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np

from engine.detection.conditioning import pieces
from engine.detection.gate import SAMPLES
from engine.detection.noise import with_noise
from engine.signals.preparation import prepare
from engine.simulation.archetypes.controlled import Systems
from engine.simulation.archetypes.meters import metered
from engine.simulation.archetypes.plant import Stage
from engine.simulation.archetypes.recordings import Archetype, draw_ambient, draw_archetype, draw_controlled
from engine.simulation.electromechanical.events import SimulatedEvent, simulate_events
from engine.simulation.electromechanical.settings import SimulateSettings
from engine.verdicts.course import Course, Sighting, trace
from engine.verdicts.features import event_features
from engine.verdicts.training import LabelledEvent
from engine.verdicts.views import event_view

TRAINING_GRIDS = ("wecc179", "kundur", "ieee14", "wecc179", "npcc", "kundur", "ieee14")
# Never trained on, so that it can measure how the starter does on a grid it has not seen.
LEFT_OUT_GRID = "ieee39"

_BATCH = 30
_LIBRARY_EVERY = 13
# Nonlinear systems are solved this many at once, and each event is recorded in this many ways.
_SYSTEMS_AT_ONCE, _VIEWS = 400, 3
# One small system's event in this many is sighted by the event finder. The rest, far quicker, by their simulator.
_FOUND_EVERY = 20
# An event whose noise is this share of its level would not be found.
_MOST_NOISE = 0.45
_PLAIN_AMBIENT_SHARE = 0.3
_WINDOWS_PER_EVENT, _WINDOW_CYCLES = 3, (5, 200)
# A window is cut at one of these lengths, in samples, and then resampled.
_WINDOW_LENGTHS = np.array([100, 150, 200, 300, 400, 600, 800, 1200, 1800, 2400, 3600])


@dataclass(frozen=True)
class Seen:
    # Records of one event share it.
    name: str
    kind: str
    forced: bool
    # Whether the event finder sighted it.
    found: bool
    knowledge: np.ndarray
    view: np.ndarray
    # From its clear channels, by `SAMPLES`.
    windows: np.ndarray


def archetype_events(seed: int) -> Iterator[Seen]:
    for index in count():
        rng = np.random.default_rng([seed, index])
        yield from _see_archetype(f"archetype-{seed}-{index}", draw_archetype(rng), index, rng)


def controlled_events(draw: Callable[[np.random.Generator, int], Systems], most: int, seed: int) -> Iterator[Seen]:
    """Of nonlinear machines or converters. `most` is about how many will be taken."""
    for batch in count():
        rng = np.random.default_rng([seed, batch, 2])
        systems = draw(rng, min(_SYSTEMS_AT_ONCE, most))
        for index, views in enumerate(draw_controlled(systems, _VIEWS, rng)):
            for view in (view for view in views if view.kind != "ambient"):
                yield from _see_archetype(f"{type(systems).__name__}-{seed}-{batch}-{index}", view, index, rng)


def grid_events(seed: int, grids: Sequence[str] = TRAINING_GRIDS) -> Iterator[Seen]:
    """Batches with other lengths, rates and meters, of which only some channels may be kept."""
    for batch in count():
        rng = np.random.default_rng([seed, batch, 1])
        settings = SimulateSettings(
            grid=(grids[batch % len(grids)],),
            events=_BATCH,
            duration_s=float(rng.choice([20, 40, 40, 60, 60, 90, 90, 150])),
            rate_hz=float(rng.choice([30, 30, 30, 25, 60])),
            terminals=int(rng.choice([2, 4, 8, 16])),
            meter_errors=bool(rng.random() < 0.7),
        )
        if batch % _LIBRARY_EVERY == _LIBRARY_EVERY - 1 and "wecc179" in grids:
            settings = SimulateSettings(preset="library", events=2 * _BATCH, terminals=12)
        # The library starts every run with the same published cases; its variations follow them.
        for event in islice(simulate_events(settings, int(rng.integers(2**31))), settings.events - _BATCH, None):
            example = labelled(event)
            if sighting := example.find():
                for own in (sighting, _some_channels(sighting, rng)):
                    yield _see(event.id, event.truth.kind, example.forced, True, own, trace(own), rng)


def ambient_windows(number: int, rng: np.random.Generator) -> np.ndarray:
    """Windows by `SAMPLES` of healthy modes in noise, or of noise alone, with the flaws that events have too."""
    windows = []
    for length in rng.choice(_WINDOW_LENGTHS[:-2], number, p=[0.04] * 7 + [0.68, 0.04]).tolist():
        rate_hz = float(rng.choice([30, 30, 30, 10, 60]))
        values = draw_ambient(rng, length / rate_hz, rate_hz, plain=rng.random() < _PLAIN_AMBIENT_SHARE).values
        stage = Stage(rng, np.arange(values.shape[1]) / rate_hz, 1, 0)
        values = rng.standard_normal(values.shape) if stage.chance(0.07) else values
        values = np.cumsum(values, axis=1) if stage.chance(0.1) else values
        windows.append(_as_window(metered(stage, values, values.std(keepdims=True))[0][0], rng))
    return np.array(windows, np.float32)


def labelled(event: SimulatedEvent) -> LabelledEvent:
    truth = event.truth
    return LabelledEvent(
        prepare(event.recording), truth.verdict == "forced", truth.start_s, truth.end_s, truth.frequency_hz
    )


def _some_channels(sighting: Sighting, rng: np.random.Generator) -> Sighting:
    return replace(sighting, rows=rng.permutation(sighting.rows)[: rng.choice([1, 1, 3])])


def _see_archetype(name: str, drawn: Archetype, index: int, rng: np.random.Generator) -> Iterator[Seen]:
    recording, found = drawn.recording, index % _FOUND_EVERY == 0
    sighting: Sighting | None
    if found:
        sighting = LabelledEvent(recording, drawn.forced, drawn.start_s, drawn.end_s, drawn.frequency_hz).find()
    else:
        rows, frequency_hz = np.arange(len(recording.channels)), drawn.frequency_hz * rng.normal(1, 0.01)
        sighting = Sighting(recording, rows, drawn.start_s, drawn.end_s, frequency_hz)
    if sighting and ((course := trace(sighting)).noise < _MOST_NOISE or found):
        yield _see(name, drawn.kind, drawn.forced, found, sighting, course, rng)


def _see(
    name: str, kind: str, forced: bool, found: bool, sighting: Sighting, course: Course, rng: np.random.Generator
) -> Seen:
    sizes = abs(course.bands[0][:, course.span]).mean(axis=1)
    rows = rng.choice(sighting.rows[np.flatnonzero(sizes >= 0.6 * sizes.max())], _WINDOWS_PER_EVENT)
    windows = np.array([_as_window(_cut(sighting, row, rng), rng) for row in rows], np.float32)
    return Seen(name, kind, forced, found, event_features(course).as_vector(), event_view(course), windows)


def _cut(sighting: Sighting, row: int, rng: np.random.Generator) -> np.ndarray:
    """Users cut most windows around the onset, and some anywhere in the event."""
    recording = sighting.recording
    values, event = recording.values[row], recording.span(sighting.start_s, sighting.end_s)
    cycles = _WINDOW_LENGTHS * sighting.frequency_hz / recording.rate_hz
    fits = (len(values) >= _WINDOW_LENGTHS) & (cycles <= _WINDOW_CYCLES[1])
    if not fits.any():
        return values
    # The longest that fits, or one of the three before it.
    lengths = _WINDOW_LENGTHS[fits & (cycles >= min(_WINDOW_CYCLES[0], cycles[fits].max()))][-4:]
    length = rng.choice(lengths)
    latest = max(event.start, event.stop - 0.8 * length)
    first = event.start - rng.uniform(0, 0.55) * length if rng.random() < 0.8 else rng.uniform(event.start, latest)
    return values[int(np.clip(first, 0, len(values) - length)) :][:length]


def _as_window(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A stretched window has no fast noise, and one that was recorded at the model's rate has."""
    window = pieces(values[None] - values.mean(), len(values), SAMPLES, SAMPLES, raw=False)[0]
    if len(values) < SAMPLES and rng.random() < 0.5:
        swing = np.diff(values).std() / (values.std() + 1e-30)
        window = with_noise(window, "white", rng.uniform(15, 55) - 20 * np.log10(min(swing, 1) + 1e-9), rng)
    return window[0]
