"""One oscillation makes several tones in the waveforms, and a fault some too, which the finder may list as events."""

from collections.abc import Sequence

from engine.events.results import MeasuredEvent
from engine.localization.results import LocatedEvent, WaveformEvent

# In multiples of the fundamental. A tone goes by its own frequency from here, and below by its distance from the mains.
OWN_FREQUENCY_FROM = 2
_HIGHEST_HARMONIC, _FEWEST_SWINGS = 7, 2.5
# Frequencies agree within this share, or within one cycle over the event.
_AGREEMENT = 0.01
# A control's frequency moves by up to this share as it meets its limit.
_DRIFT = 0.15


class _Event(MeasuredEvent, LocatedEvent):
    pass


def listed_frequency_hz(waveform: WaveformEvent) -> float:
    """An event's `frequency_hz`, wherever the finder came upon it."""
    tone_hz, mains_hz = waveform["frequency_hz"], waveform["fundamental_hz"]
    return tone_hz if tone_hz >= OWN_FREQUENCY_FROM * mains_hz else abs(tone_hz - mains_hz)


def distinct(events: Sequence[_Event]) -> list[int]:
    """The positions of those events, given the strongest first, that are oscillations of their own."""
    kept: list[int] = []
    for position, event in enumerate(events):
        if not _is_fault(event) and not _is_repeat(event, [events[earlier] for earlier in kept]):
            kept.append(position)
    return kept


def _is_fault(event: _Event) -> bool:
    """A dip is a swing or two of the phasors, and a fault current's offset a tone that hardly completes one."""
    if not (own := event.get("waveform")):
        return False
    duration_s = event["end_s"] - event["start_s"]
    return own["phasor_hz"] * duration_s < _FEWEST_SWINGS or own["frequency_hz"] * duration_s < 1


def _is_repeat(event: _Event, stronger: Sequence[_Event]) -> bool:
    """Whether it is only a stronger event's faint start, other sideband, harmonic, or sideband on a harmonic."""
    if not (own := event.get("waveform")):
        return False
    duration_s = event["end_s"] - event["start_s"]
    for other in stronger:
        shared_s = min(event["end_s"], other["end_s"]) - max(event["start_s"], other["start_s"])
        if not (theirs := other.get("waveform")):
            continue
        is_near = abs(own["phasor_hz"] / theirs["phasor_hz"] - 1) < _DRIFT
        if (
            is_near
            and own["trend"] == "growing"
            and event["start_s"] < other["start_s"]
            and -shared_s < 1.5 * duration_s
        ):
            return True
        if shared_s < 0.5 * duration_s:
            continue
        swing_hz, twice_mains_hz = theirs["phasor_hz"], 2 * theirs["fundamental_hz"]
        order = round(own["phasor_hz"] / swing_hz)
        misses_hz = [abs(own["phasor_hz"] - order * swing_hz) / order] if 1 <= order <= _HIGHEST_HARMONIC else []
        # Unbalance and the odd harmonics lie at even multiples of the mains in the phasors.
        for hertz in (own["phasor_hz"] - swing_hz, own["phasor_hz"] + swing_hz):
            misses_hz.append(abs(hertz - twice_mains_hz * round(hertz / twice_mains_hz)))
        if min(misses_hz) < max(_AGREEMENT * min(swing_hz, twice_mains_hz), 1 / max(duration_s, 1e-3)):
            return True
    return False
