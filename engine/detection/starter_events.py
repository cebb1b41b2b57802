"""The simulated events that the starter detector learns from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice

import numpy as np

from engine.recording import Quantity, Recording
from engine.signals.preparation import prepare
from engine.simulation.archetypes.recordings import draw_archetype
from engine.simulation.electromechanical.events import SimulatedEvent, simulate_events
from engine.simulation.electromechanical.settings import SimulateSettings
from engine.verdicts.training import LabelledEvent

TRAINING_GRIDS = ("wecc179", "kundur", "ieee14", "wecc179", "npcc", "kundur", "ieee14")
# Never trained on, so that it can measure how the starter does on a grid it has not seen.
LEFT_OUT_GRID = "ieee39"

_BATCH = 30
_LIBRARY_EVERY = 13
_ALONE = (Quantity.ACTIVE_POWER, Quantity.CURRENT, Quantity.CURRENT, Quantity.VOLTAGE, Quantity.VOLTAGE_ANGLE)

Named = tuple[str, LabelledEvent]


def archetype_events(seed: int) -> Iterator[Named]:
    for index in count():
        drawn = draw_archetype(np.random.default_rng([seed, index]))
        yield f"archetype-{seed}-{index}", LabelledEvent(drawn.recording, drawn.forced, frequency_hz=drawn.frequency_hz)


def grid_events(seed: int, grids: Sequence[str] = TRAINING_GRIDS) -> Iterator[Named]:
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
            yield event.id, replace(example, recording=_some_channels(example.recording, rng))


def labelled(event: SimulatedEvent) -> LabelledEvent:
    truth = event.truth
    return LabelledEvent(
        prepare(event.recording), truth.verdict == "forced", truth.start_s, truth.end_s, truth.frequency_hz
    )


def _some_channels(recording: Recording, rng: np.random.Generator) -> Recording:
    if rng.random() < 0.55:
        return recording
    quantity = _ALONE[rng.integers(len(_ALONE))]
    rows = [row for row, channel in enumerate(recording.channels) if channel.quantity == quantity]
    rows = rows[: rng.choice([1, 3, len(rows)])]
    filled = None if recording.filled is None else recording.filled[rows]
    channels = tuple(recording.channels[row] for row in rows)
    return replace(recording, values=recording.values[rows], channels=channels, filled=filled)
