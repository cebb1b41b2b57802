"""The physics of a whole event as numbers. None depends on a unit, an offset, a sign, the channel order or the rate.

Forcing builds up from nothing, or beats, and then holds a thin line at a fixed amplitude, often with harmonics and
with waves that travel away from the source. A natural mode jumps and decays, wanders under noise, or grows
exponentially until a limiter stops it, and stands still in space.
"""

import numpy as np
from scipy.ndimage import grey_opening

from engine.events.finder import Event
from engine.events.tracks import smooth, soft_edges
from engine.modes.esprit import detrend

Features = dict[str, float]

_FLOOR = 0.01
_PROFILE_POINTS = 8
_ONSET_CYCLES = (-6, -2.5, 0.7, 1.5, 3, 6, 12, 24)
_RISE_PLACES = (0.2, 0.4, 0.6, 0.8, 1.3, 2)
_LAG_CYCLES = (2, 6, 18)


def event_features(event: Event) -> Features:
    features: Features = {}
    for part in (_circumstances, _profile, _rise, _level, _steadiness, _modes, _shape):
        features |= part(event)
    return {name: float(value) for name, value in features.items()}


def _circumstances(event: Event) -> Features:
    differences, track, cycle_s = event.differences, event.track, 1 / event.frequency_hz
    switching = differences.steps[
        differences.index(event.start_s - 4 * cycle_s) : differences.index(event.start_s + 2 * cycle_s)
    ]
    # Exports often begin with a step of their own.
    switching = switching[max(8 - differences.index(event.start_s - 4 * cycle_s), 0) :]
    harmonics = {order: np.median(ratios) for order, ratios in event.harmonics.items()}
    return {
        "cycles": np.log(event.cycles + 1),
        "noise": np.log(track.noise / abs(track.envelope[track.span]).max() + 1e-3),
        "smoothing": np.log(track.smoothing_s / cycle_s),
        "cycles_before": np.log1p(np.clip((event.start_s - differences.start_s) / cycle_s, 0, 10)),
        "cycles_after": np.log1p(np.clip((differences.end_s - event.end_s) / cycle_s, 0, 10)),
        "sudden": np.log(min(event.onset_ratio, 300)),
        "switching": min(2 * switching.sum(), 1),
        "second_harmonic": _log_share(harmonics.get(2, 0)),
        "third_harmonic": _log_share(harmonics.get(3, 0)),
        "higher_harmonics": _log_share(max((ratio for order, ratio in harmonics.items() if order > 3), default=0)),
    }


def _profile(event: Event) -> Features:
    """The amplitude across the event, and cycle by cycle around its start and end."""
    track, cycle_s = event.track, 1 / event.frequency_hz
    time_s, inside = track.band.time_s, track.amplitude[track.span]
    features = {}
    for index, part in enumerate(np.array_split(np.repeat(inside, _PROFILE_POINTS), _PROFILE_POINTS)):
        features[f"level_{index}"] = np.log(part.mean() + _FLOOR)
    moments_s = {f"start_{cycles}": min(event.start_s + cycles * cycle_s, event.end_s) for cycles in _ONSET_CYCLES}
    moments_s |= {f"end_{cycles}": max(event.end_s + cycles * cycle_s, event.start_s) for cycles in (-6, -2, 3)}
    for name, moment_s in moments_s.items():
        features[name] = np.log(np.interp(moment_s, time_s, track.amplitude) + 3 * _FLOOR)

    # A rise is slow at first if it is exponential, and fast at first if it is a resonance filling up.
    plateau = min(np.quantile(inside, 0.85), 0.98)
    low, middle, high = (np.argmax(inside >= share * plateau) for share in (0.2, 0.5, 0.8))
    cycle = cycle_s * track.band.rate_hz
    features["rise_cycles"] = np.log1p(high / cycle)
    features["rise_bend"] = np.log((middle - low + cycle / 2) / (high - middle + cycle / 2))
    features["plateau_share"] = np.mean(abs(np.log(inside / np.median(inside) + 1e-9)) < 0.12)
    features["peak_place"] = np.mean(np.cumsum(inside**8) < 0.5 * np.sum(inside**8))
    return features


def _without_bursts(event: Event) -> np.ndarray:
    """The amplitude over the span, less what a fault adds for a moment, relative to its highest level."""
    track = event.track
    reach = int(4 * track.smoothing_s * track.band.rate_hz)
    amplitude = grey_opening(track.amplitude[track.span], 2 * reach + 1, mode="nearest")
    return amplitude / (np.quantile(amplitude, 0.9) + 1e-9)


def _rise(event: Event) -> Features:
    """The first rise on its own time scale, and which law it follows: exponential, straight, or levelling off."""
    track, level = event.track, _without_bursts(event)
    width = track.smoothing_s * track.band.rate_hz
    sudden = np.searchsorted(track.band.time_s, event.start_s) + int(1.5 * width) * (event.onset_ratio > 1)
    first = min(max(sudden - track.span.start, 0), len(level) - 1)
    top = max(int(np.argmax(level >= 0.93)), first)
    features = {"rise_span": np.log1p((top - first) / width), "rise_from": np.log(level[first] + 3 * _FLOOR)}
    for place in _RISE_PLACES:
        reached = np.interp(first + place * (top - first), np.arange(len(level)), level)
        features[f"rise_{place}"] = 3 * ((reached - level[first]) / (0.95 - min(level[first], 0.85)) - min(place, 1))
    rise = slice(first, max(top - int(width / 2), first))
    part, phase = level[rise] + _FLOOR, track.phase[track.span]
    if len(part) < 5:
        return features | dict.fromkeys(["rise_exponential", "rise_levelling", "rise_misfit", "rise_phase"], 0.0)
    straight = detrend(part).std() + 1e-3
    exponential = (detrend(np.log(part)) * part).std() + 1e-3
    levelling = min((detrend(np.log(room)) * room).std() for room in (k * part.max() - part for k in (1.07, 1.2, 1.5)))
    return features | {
        "rise_exponential": np.log(straight / exponential),
        "rise_levelling": np.log(straight / (levelling + 1e-3)),
        "rise_misfit": np.log(min(straight, exponential, levelling + 1e-3) / 0.01),
        "rise_phase": np.log(detrend(phase[first : 2 * top - first + 1]).std() / 0.03 + 0.1),
    }


def _level(event: Event) -> Features:
    """What holds between the rise and the fall, judged by medians, which a fault does not move."""
    track, level = event.track, _without_bursts(event)
    high = np.flatnonzero(level >= min(0.9 * np.median(level), 0.9))
    held = slice(high[0], high[-1] + 1)
    lag = max((held.stop - held.start) // 3, 1)
    logs = (np.log(level + 1e-6) + 1j * track.phase[track.span])[held]
    steps = logs[lag:] - logs[:-lag] if len(logs) > lag else np.zeros(1, complex)
    trend, turn = np.median(steps.real), np.median(steps.imag)
    scatter = np.median(abs(steps.real - trend)) + 2e-4
    return {
        "burst": np.log(1 / (np.median(track.amplitude[track.span]) + _FLOOR)),
        "burst_share": np.log(np.mean(level) * np.quantile(track.amplitude[track.span], 0.9) + _FLOOR),
        "held_trend": np.arcsinh(trend / 0.003),
        "held_trend_clarity": np.arcsinh(trend / scatter),
        "held_scatter": np.log(scatter),
        "held_phase_scatter": np.log(np.median(abs(steps.imag - turn)) + 2e-4),
        "held_lowest": np.log(level[held].min() + _FLOOR),
        "held_swells": np.log1p(np.count_nonzero(np.diff(level[held] > 0.8))),
    }


def _steadiness(event: Event) -> Features:
    """How closely log-amplitude and phase keep to straight lines, as they do for one fixed pole."""
    track = event.track
    cycle = track.band.rate_hz / event.frequency_hz
    logs = (np.log(track.amplitude + 1e-6) + 1j * track.phase)[track.span]
    edge = min(int(1.5 * track.smoothing_s * track.band.rate_hz), (len(logs) - 3) // 3)
    logs = logs[edge : len(logs) - edge]
    half, third = len(logs) // 2, len(logs) // 3
    features = {}
    parts = {
        "all": logs,
        "early": logs[: max(third, 3)],
        "middle": logs[third:][: max(third, 3)],
        "late": logs[-max(half, 3) :],
    }
    for name, part in parts.items():
        line = np.linspace(-0.5, 0.5, len(part))
        change = line @ part / (line @ line)
        scatter = part - part.mean() - change * line
        features[f"{name}_change"] = np.arcsinh(change.real / 0.01)
        features[f"{name}_amplitude_scatter"] = np.log(scatter.real.std() + 5e-4)
        features[f"{name}_phase_scatter"] = np.log(scatter.imag.std() + 5e-4)
    for cycles in _LAG_CYCLES:
        lag = max(min(round(cycles * cycle), (len(logs) - 1) // 3), 1)
        bends = logs[2 * lag :] - 2 * logs[lag:-lag] + logs[: -2 * lag] if len(logs) > 2 * lag else np.zeros(1, complex)
        features[f"amplitude_roughness_{cycles}"] = np.log(np.median(abs(bends.real)) + 5e-4)
        features[f"phase_roughness_{cycles}"] = np.log(np.median(abs(bends.imag)) + 5e-4)
    features["damping"] = np.arcsinh(event.damping_percent / 0.05)
    return features


def _modes(event: Event) -> Features:
    """What TLS-ESPRIT sees: forcing adds an undamped pole, and at its start natural modes that cancel it."""
    features = dict.fromkeys(
        ["fit_residual", "fit_change", "fit_share", "other_modes", "other_undamped", "cancelled", "lone_mode"], 0.0
    )
    fit = event.fit
    if fit is None or not len(fit.modes.frequency_hz):
        return features
    modes = fit.modes
    offset = abs(modes.frequency_hz / event.frequency_hz - 1)
    changes = -modes.decay_per_s * fit.duration_s
    lasting = modes.energy_share * np.exp(np.minimum(changes, 0) / 4) / (1 + (offset / 0.08) ** 4)
    own = int(lasting.argmax())
    order = modes.frequency_hz / event.frequency_hz
    others = (abs(order - np.maximum(np.round(order), 1)) > 0.08) & (order > 0.15)
    starts = modes.phasor / (abs(event.phasors[event.rows, None]) + 1e-300)
    features["fit_residual"] = np.log(modes.residual_share + 1e-4)
    features["fit_change"] = np.arcsinh(changes[own] / 0.005)
    features["fit_share"] = modes.energy_share[own]
    features["other_modes"] = _log_share(np.sqrt(modes.energy_share[others].sum()))
    features["other_undamped"] = _log_share(np.sqrt(modes.energy_share[others & (abs(changes) < 0.7)].sum()))
    together = np.linalg.norm(starts[:, offset < 0.3].sum(axis=1))
    features["cancelled"] = np.log((together + 0.1) / (np.linalg.norm(starts[:, own]) + 0.1)).clip(-3, 3)
    features["lone_mode"] = event.mode is not None
    return features


def _shape(event: Event) -> Features:
    """Whether the pattern across the channels stands still, and whether it is the same early and late."""
    track, channels = event.track, event.differences.channels
    quantity = channels[event.rows[0]].quantity
    alike = np.array([channel.quantity == quantity for channel in channels])
    clear = min(30, event.snr[event.rows[0]])
    weights = np.where(alike & (event.snr >= clear), np.log1p(event.snr), 0)
    angles = np.angle(event.phasors)
    features = {"channels": np.log(min(int(np.count_nonzero(weights)), 8))}
    # The fourth power forgives unnamed channels that are a quarter of a cycle apart, as speed and angle are.
    for name, power in (("travelling", 2), ("travelling_mixed", 4)):
        spread = 1 - abs(np.average(np.exp(1j * power * angles), weights=weights))
        features[name] = np.log(spread / power**2 + 1e-4) if np.count_nonzero(weights) > 1 else -4.0

    around = slice(max(track.span.start - 8, 0), track.span.stop)
    turned = track.band.components[:, around] * np.exp(-1j * track.carrier[around])
    width = track.smoothing_s * track.band.rate_hz
    envelopes = smooth(turned, width, soft_edges(track.band.measured[around], width))
    late = envelopes[:, turned.shape[1] // 2 :]
    settled = np.linalg.eigh(late @ late.conj().T)[1][:, -1]
    power = (abs(envelopes) ** 2).sum(axis=0)
    stray = np.maximum(power - abs(settled.conj() @ envelopes) ** 2, 0)
    early = slice(max(min(len(power) // 3, 40), 1))
    features["early_shape_change"] = _log_share(np.sqrt(stray[early].sum() / power[early].sum()))
    features["late_shape_change"] = _log_share(np.sqrt(stray[len(power) // 2 :].sum() / power[len(power) // 2 :].sum()))
    return features


def _log_share(share: float) -> float:
    return float(np.log(min(share, 2) + _FLOOR))
