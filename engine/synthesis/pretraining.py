"""The simulated windows that generators are pretrained on."""

from dataclasses import replace

import numpy as np

from engine.context import Context
from engine.grids import load_grid
from engine.samples import FORCED, NATURAL, SampleSet
from engine.signals.resampling import resample
from engine.signals.spikes import without_glitches
from engine.simulation.archetypes.recordings import draw_archetype
from engine.simulation.wideband.dataset import simulate_wideband
from engine.simulation.wideband.settings import POINTS, WidebandSettings
from engine.simulation.wind.dataset import simulate_wind
from engine.simulation.wind.settings import WindSettings
from engine.synthesis.sequences.demodulation import CLEAR_LINE, strongest_line

# Beyond any seed that a user can give, so that no stored dataset holds the events that are simulated here.
_PRIVATE_SEED = 2**32
_ARCHETYPES, _WIND, _WIDEBAND = 8000, 400, 400
_FEWEST_CYCLES, _MOST_CYCLES = 6, 50


def source_domain(context: Context) -> SampleSet:
    """The paper's: a wind farm on a weak grid."""
    source = simulate_wind(WindSettings(), replace(context, seed=_PRIVATE_SEED + context.seed))
    return replace(source, x=source.x.astype(float))


def all_simulators(context: Context) -> SampleSet:
    """Forced and natural windows of archetypes, the wind farm and converters, each of unit size and 1 s long.

    Those in which no oscillation shows are left out.
    """
    context = replace(context, seed=_PRIVATE_SEED + context.seed)
    random = np.random.default_rng(context.seed)
    drawn = []
    for number in range(_ARCHETYPES):
        context.progress(0.8 * number / _ARCHETYPES, "Simulating events")
        drawn.append(_archetype(random))
    windows, labels = map(np.array, zip(*drawn, strict=True))
    wind = simulate_wind(WindSettings(count=_WIND), context.stage(0.8, 0.9))
    settings = WidebandSettings(samples=_WIDEBAND)
    wideband = simulate_wideband(settings, load_grid(settings.grid), context.stage(0.9, 1))
    power = np.sum(wideband.x[:, :, :3] * wideband.x[:, :, 3:], axis=2)
    x = np.vstack([windows, wind.x, power[np.arange(_WIDEBAND), power.std(axis=2).argmax(axis=1)]])
    x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    y, clear = np.r_[labels, wind.y, wideband.y], strongest_line(x, [])[1] > CLEAR_LINE
    return SampleSet(x[clear], y[clear], np.flatnonzero(clear).astype(str), POINTS, "simulated")


def _archetype(random: np.random.Generator) -> tuple[np.ndarray, int]:
    """The liveliest channel of an event, over a span that often holds its start."""
    event = draw_archetype(random)
    values, rate_hz = without_glitches(event.recording.values), event.recording.rate_hz
    cycles = np.exp(random.uniform(np.log(_FEWEST_CYCLES), np.log(_MOST_CYCLES)))
    length = min(round(cycles * rate_hz / event.frequency_hz), values.shape[1])
    start_s = event.start_s if random.random() < 0.7 else random.uniform(event.start_s, event.end_s)
    first = int(np.clip(start_s * rate_hz - random.uniform(0, 0.5) * length, 0, values.shape[1] - length))
    span = values[:, first : first + length]
    window = resample(span[np.diff(span).std(axis=1).argmax()], length, POINTS)[:POINTS]
    # Resampling would otherwise leave a band with no noise at all.
    return window + 1e-3 * values.std() * random.normal(size=POINTS), FORCED if event.forced else NATURAL
