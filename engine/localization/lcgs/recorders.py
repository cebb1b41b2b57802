"""A wideband localizer at work on the waveforms of fault recorders."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from engine.errors import InputError
from engine.grids import Grid
from engine.grids.matching import Meters
from engine.localization.lcgs.layout import Layout
from engine.localization.lcgs.localizer import (
    BUNDLED_WIDEBAND_LOCALIZER,
    Verdict,
    bundled_localizer,
    design_for,
    judge_channels,
)
from engine.localization.opinions import Unusable
from engine.recording import Quantity
from engine.signals.sidebands import Sidebands, Signal
from engine.simulation.wideband.plants import bus_currents

# In volts and amperes.
_UNITS = {"V": 1.0, "kV": 1e3, "A": 1.0, "kA": 1e3}
# A model answers this far outside its band, as a factor.
_BAND_MARGIN = 1.25
# The weaker sideband is read too from this share of the stronger one's current.
_STRONG_SHARE = 0.3
# Less power than this, in per unit, does not show which way a plant's current is counted.
_IDLE_POWER = 0.02
# Fewer, and the source is a guess.
FEWEST_BUSES = 2


def judge_sidebands(localizer: Path | None, grid: Grid, meters: Meters, sidebands: Sidebands) -> Verdict:
    """Without a `localizer`, the bundled one is tried."""
    if not (folder := localizer or bundled_localizer(grid, BUNDLED_WIDEBAND_LOCALIZER)):
        raise Unusable(f"no localizer was given for {grid.name} (--localizer)", "localizer")
    design = design_for(folder, grid)
    layout = design.layout
    if layout.domain == "electromechanical":
        raise InputError("the localizer was trained on PMU phasors, and cannot read waveforms")
    if sidebands.is_zero_sequence:
        raise InputError("the oscillation is of the zero sequence, which a grid's model lacks")
    values = _in_layout(_on_grid(sidebands, grid, meters), grid, layout)
    seen = np.isfinite(values[0])
    if (buses := len(set(np.array(layout.channel_bus)[seen]))) < FEWEST_BUSES:
        raise InputError(f"it needs the three phases of at least {FEWEST_BUSES} buses of the grid, and has {buses}")

    # A network answers alike at the same multiple of its fundamental, and mirrors that for the negative sequence.
    hertz = abs(sidebands.frequencies_hz) * layout.fundamental_hz / sidebands.fundamental_hz
    values[sidebands.frequencies_hz < 0] = values[sidebands.frequencies_hz < 0].conj()
    size = np.linalg.norm(values[:, seen], axis=1)
    # The mirror of a tone above twice the fundamental is of the other sequence, and no sample shows one.
    usable = (size >= _STRONG_SHARE * size.max()) & (
        sidebands.frequencies_hz * sidebands.frequencies_hz[sidebands.main] > 0
    )
    usable[sidebands.main] = True
    within = usable & (hertz >= layout.lowest_hz) & (hertz <= layout.highest_hz)
    near = usable & (hertz >= layout.lowest_hz / _BAND_MARGIN) & (hertz <= layout.highest_hz * _BAND_MARGIN)
    if not (sides := within if within.any() else near).any():
        scale = sidebands.fundamental_hz / layout.fundamental_hz
        raise InputError(
            f"the localizer was trained from {scale * layout.lowest_hz:.3g} to {scale * layout.highest_hz:.4g} Hz, "
            f"and the oscillation is at {scale * hertz[sidebands.main]:.4g} Hz in the waveforms"
        )
    return judge_channels(folder, design, values[sides], hertz[sides])


def _on_grid(sidebands: Sidebands, grid: Grid, meters: Meters) -> np.ndarray:
    """Sidebands by the channels of `engine.simulation.wideband.circuit`, in per unit; NaN where there is no meter."""
    buses, terminals = len(grid.buses), 2 * len(grid.circuits)
    values = np.full((2, 2 * buses + terminals), np.nan, complex)
    at_bus: defaultdict[int, list[tuple[Signal, np.ndarray]]] = defaultdict(list)
    for signal, phasors in zip(sidebands.signals, sidebands.phasors(), strict=True):
        if signal.waveform.is_three_phase and signal.level and signal.waveform.channel.bus in meters.buses:
            at_bus[meters.buses[signal.waveform.channel.bus or ""]].append((signal, phasors))
    for bus, signals in at_bus.items():
        voltages, currents = (
            [one for one in signals if one[0].waveform.channel.quantity is quantity]
            for quantity in (Quantity.VOLTAGE, Quantity.CURRENT)
        )
        if not voltages:
            continue
        # The bus's own fundamental gives the base, whatever the unit, and whichever side of a transformer it is on.
        voltage, phasors = max(voltages, key=lambda one: one[0].level)
        base = voltage.level / abs(grid.voltage[bus])
        values[:, bus], unmatched = phasors / base, []
        for current, phasors in currents:
            channel = current.waveform.channel
            if not (per_unit := _per_unit_of(channel.unit, base, voltage.waveform.channel.unit, grid.base_mva)):
                continue
            if (terminal := meters.terminals.get((channel.bus or "", channel.branch or ""))) is not None:
                values[:, buses + terminal] = phasors * per_unit
            else:
                power = np.nanmedian((voltage.fundamental * current.fundamental.conj()).real) / base * per_unit
                # A plant feeds power in. An idle one is taken to be metered as a line is, if its meter names one.
                inward = np.sign(power) if abs(power) > _IDLE_POWER else -1 if channel.branch else 1
                unmatched.append(phasors * per_unit * inward)
        # Of several currents that are no line's, nothing says which is the plant's.
        if len(unmatched) == 1:
            values[:, buses + terminals + bus] = unmatched[0]
    return values


def _per_unit_of(current_unit: str, peak_voltage: float, voltage_unit: str, base_mva: float) -> float | None:
    """One unit of peak phase current in per unit, where 1 pu of voltage has this peak."""
    if current_unit == voltage_unit == "pu":
        return 1 / peak_voltage
    if current_unit in _UNITS and voltage_unit in _UNITS:
        return 1.5 * _UNITS[current_unit] * _UNITS[voltage_unit] * peak_voltage / (1e6 * base_mva)
    return None


def _in_layout(values: np.ndarray, grid: Grid, layout: Layout) -> np.ndarray:
    if layout.domain == "converters":
        return values[:, layout.channel_index].astype(np.complex64)
    # The paper's samples have six channels at a bus, and training shows three: here Va, Ia and Ib.
    phases = np.full((2, len(grid.buses), len(layout.kinds)), np.nan, np.complex64)
    phases[..., 0] = values[:, : len(grid.buses)]
    phases[..., 3:5] = values[:, bus_currents(grid, np.union1d(grid.generator_buses, layout.candidates)), None]
    return phases.reshape(2, -1)
