"""The channels that preparation derives from a recording's waveforms."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from engine.recording import Channel, Finding, Quantity
from engine.signals.demodulation import Demodulator, phasor_channels
from engine.signals.point_on_wave import find_waveforms, nominal_hz
from engine.signals.powers import Terminal
from engine.signals.three_phase import Waveform, group_phases, pair_terminals, with_phases_from_values

# A recorder's phasors are held, beyond its ends, at their mean over this many cycles.
_HELD_CYCLES = 6


class PhasorPlan:
    """Finds the waveforms among a file's channels. `channels` are those, and then three for each waveform."""

    def __init__(self, channels: Sequence[Channel], values_of: Callable[[int], np.ndarray], rate_hz: float) -> None:
        self._found_hz, self._rate_hz = find_waveforms(channels, values_of, rate_hz), rate_hz
        self._demodulator = cache(Demodulator)
        channels = with_phases_from_values(channels, self._found_hz, values_of, rate_hz)
        self.channels = [
            replace(channel, quantity=Quantity.WAVEFORM) if row in self._found_hz else channel
            for row, channel in enumerate(channels)
        ]
        # By the row of their magnitude, which their angle and remainder follow.
        self.waveforms: dict[int, Waveform] = {}
        for waveform in group_phases(channels, sorted(self._found_hz)):
            self.waveforms[len(self.channels)] = waveform
            self.channels += phasor_channels(waveform)

    @property
    def findings(self) -> list[Finding]:
        if not self.waveforms:
            return []
        mains_hz = nominal_hz(float(np.median([*self._found_hz.values()])))
        joined = ", with three phases as one signal" * any(one.is_three_phase for one in self.waveforms.values())
        message = f"{len(self._found_hz)} channels are {mains_hz:g} Hz waveforms. Their phasors are analysed{joined}."
        return [Finding("point_on_wave", message)]

    def terminals(self) -> list[Terminal]:
        """Where P and Q can be derived, and the file does not give them."""
        first_row = {waveform: row for row, waveform in self.waveforms.items()}
        given = {(one.bus, one.branch) for one in self.channels if one.quantity is Quantity.ACTIVE_POWER}
        terminals = []
        for voltage, current in pair_terminals(list(first_row)):
            at = replace(current.channel, derived=True)
            name = ":".join(filter(None, (at.bus, at.branch)))
            active = replace(at, name=f"{name} P".strip(), quantity=Quantity.ACTIVE_POWER, unit="MW")
            reactive = replace(at, name=f"{name} Q".strip(), quantity=Quantity.REACTIVE_POWER, unit="Mvar")
            rows = [first_row[waveform] + part for waveform in (voltage, current) for part in (0, 1)]
            if (at.bus, at.branch) not in given:
                terminals.append(Terminal(active, reactive, [rows]))
        return terminals

    def derive(self, first: int, values: np.ndarray, filled: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From the phases of the waveform at that row: its three channels, their filled samples and resolutions."""
        from scipy.ndimage import maximum_filter1d

        waveform, samples = self.waveforms[first], len(filled)
        # All waveforms of one grid share a fundamental, so that the angles between them are true.
        mains_hz = nominal_hz(self._found_hz[waveform.rows[0]])
        fundamental_hz = float(np.median([hz for hz in self._found_hz.values() if nominal_hz(hz) == mains_hz]))
        cycle = round(self._rate_hz / fundamental_hz)
        start, stop = int(filled.argmin()), samples - int(filled[::-1].argmin())
        if stop - start < 2 * cycle:
            start, stop = 0, samples
        demodulator = self._demodulator(stop - start, self._rate_hz, fundamental_hz)
        parts, resolutions = demodulator.demodulate(values[:, start:stop], waveform.between_phases)
        if stop - start < samples:
            parts = np.pad(parts, ((0, 0), (start, samples - stop)), "mean", stat_length=_HELD_CYCLES * cycle)
            parts[1] -= 360 * (fundamental_hz * start / self._rate_hz % 1)
        parts[1] += 360 * (fundamental_hz - mains_hz) / self._rate_hz * np.arange(samples)
        return parts, maximum_filter1d(filled, 2 * cycle + 1) if filled.any() else filled, resolutions
