"""What a diagnosis says of an oscillation in the waveforms: its sidebands, its trend, and each plant's part."""

from collections.abc import Sequence

import numpy as np

from engine.localization.results import (
    EnergyCurves,
    PlantAtSideband,
    PlantSidebands,
    Sideband,
    Trend,
    WaveformEvent,
)
from engine.localization.terminals.energy_curves import integrated
from engine.localization.terminals.sideband_power import Suspect
from engine.recording import Quantity
from engine.signals.powers import SOLE_BRANCH
from engine.signals.sidebands import Sidebands, Signal

# An impedance is given where the voltage and the current agree this well from frame to frame.
_LEAST_COHERENCE = 0.8
# The trend compares each end, a share of the event but no more than so long, with the peak. Under `_LOW` it is low.
_END, _LONGEST_END_S, _LOW = 0.1, 0.6, 0.6


def waveform_event(sidebands: Sidebands, suspects: Sequence[Suspect], start_s: float, end_s: float) -> WaveformEvent:
    sides = [sidebands.main, 1 - sidebands.main]
    quoted = _quoted(sidebands)
    return {
        "frequency_hz": float(abs(sidebands.frequencies_hz[sidebands.main])),
        "phasor_hz": sidebands.phasor_hz,
        "fundamental_hz": sidebands.fundamental_hz,
        "trend": _trend(sidebands, quoted, start_s, end_s),
        "sidebands": [_sideband(sidebands, quoted, side) for side in sides],
        "plants": [_plant(one, sidebands, sides) for one in sorted(suspects, key=lambda one: -one.powers.sum())],
    }


def _quoted(sidebands: Sidebands) -> Signal:
    """The current with the largest sideband or, without currents, the signal on which it is the largest share."""
    currents = [signal for signal in sidebands.signals if signal.waveform.channel.quantity is Quantity.CURRENT]
    if currents:
        return max(currents, key=lambda signal: signal.peaks.max() * (signal.to_kv_or_a or 1))
    whole = [signal for signal in sidebands.signals if signal.waveform.is_three_phase]
    return max(whole or sidebands.signals, key=lambda signal: signal.peaks.max() / (signal.level or np.inf))


def _sideband(sidebands: Sidebands, signal: Signal, side: int) -> Sideband:
    # Both are read when the stronger one is largest, and not at some switching.
    sizes = np.nan_to_num(abs(signal.frames))
    large = sizes[sidebands.main] >= np.quantile(sizes[sidebands.main], 0.9)
    amplitude = float(np.median(sizes[side, large]))
    return {
        "frequency_hz": float(abs(sidebands.frequencies_hz[side])),
        "sequence": sidebands.sequence(side),
        "channel": signal.waveform.channel.name,
        "amplitude": amplitude,
        "unit": signal.waveform.channel.unit,
        "percent": 100 * amplitude / (signal.level or np.inf),
    }


def _trend(sidebands: Sidebands, signal: Signal, start_s: float, end_s: float) -> Trend:
    sizes = np.linalg.norm(signal.frames, axis=0)
    sizes = sizes[np.isfinite(sizes) & (sidebands.time_s >= start_s) & (sidebands.time_s <= end_s)]
    if len(sizes) < 2:
        return "steady"
    count, peak = max(round(min(_END, _LONGEST_END_S / (end_s - start_s)) * len(sizes)), 1), np.quantile(sizes, 0.9)
    grows, dies = np.median(sizes[:count]) < _LOW * peak, np.median(sizes[-count:]) < _LOW * peak
    if grows:
        return "growing and then dying away" if dies else "growing"
    return "dying away" if dies else "steady"


def _plant(suspect: Suspect, sidebands: Sidebands, sides: list[int]) -> PlantSidebands:
    voltage, current = np.linalg.norm(suspect.voltage, axis=1), np.linalg.norm(suspect.current, axis=1)
    is_clear = abs(suspect.impedance) * current > _LEAST_COHERENCE * voltage
    impedance = suspect.impedance * (1e3 if suspect.is_physical else 1)
    rows: list[PlantAtSideband] = [
        {
            "current": float(suspect.peak_current[side]),
            "power": float(suspect.powers[side]),
            "resistance": float(impedance[side].real) if is_clear[side] else None,
            "reactance": float(impedance[side].imag * np.sign(sidebands.frequencies_hz[side]))
            if is_clear[side]
            else None,
        }
        for side in sides
    ]
    return {
        "bus": suspect.place.bus,
        "beyond": suspect.place.beyond,
        "sidebands": rows,
        "lead_percent": float(100 * np.expm1(suspect.lead)),
        "current_unit": "A" if suspect.is_physical else "",
        "power_unit": "kW" if suspect.is_physical else "",
        "impedance_unit": "Ω" if suspect.is_physical else "",
    }


def sideband_energy(sidebands: Sidebands, suspects: Sequence[Suspect]) -> EnergyCurves | None:
    """The energy that each plant or feeder has sent out at the two sidebands."""
    if not suspects or len(sidebands.time_s) < 2:
        return None
    rates = np.array([1.5 * (one.voltage * one.current.conj()).real.sum(axis=0) for one in suspects])
    names = [(str(one.place), SOLE_BRANCH) for one in suspects]
    return integrated(sidebands.time_s, rates, names, "kJ" if all(one.is_physical for one in suspects) else "")
