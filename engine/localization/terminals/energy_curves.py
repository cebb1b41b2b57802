"""Dissipating energy against time, as operators plot it: a rising curve is a source."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from engine.localization.phasors import Key, Phasors, unit_scale, usable_rows
from engine.localization.results import EnergyCurve, EnergyCurves
from engine.localization.terminals.energy_flow import Flow
from engine.localization.terminals.reference import measured_angles
from engine.recording import Quantity, Recording

MOST_CURVES, MOST_POINTS = 12, 80
_FRAME_CYCLES = 4
# The curves start and end this share of the event's length outside it.
_MARGIN = 0.15


def energy_curves(
    recording: Recording, start_s: float, end_s: float, line: Phasors, flows: Sequence[Flow], reference: complex
) -> EnergyCurves | None:
    """The integral of `dP dθ + dQ d(ln V)` in a band around the line, at the terminals with the largest flows."""
    flows = sorted((flow for flow in flows if flow.power), key=lambda flow: -abs(flow.power))[:MOST_CURVES]
    rad_s, margin_s = abs(line.s.imag), _MARGIN * (end_s - start_s)
    span = recording.span(start_s - margin_s, end_s + margin_s)
    steps = span.stop - span.start - 1
    length = min(round(_FRAME_CYCLES * 2 * np.pi * recording.rate_hz / (rad_s or np.inf)), steps // 2)
    if not flows or length < 4:
        return None
    starts = np.unique(np.linspace(0, steps - length, min(MOST_POINTS, 4 * steps // length)).astype(int))
    # Frames are taken of the differences, in which an angle's drift is a constant that the kernel ignores.
    window, turn = np.hanning(length + 2)[1:-1], rad_s / recording.rate_hz
    carrier = np.exp(-1j * turn * np.arange(length))
    kernel = window * (carrier - window @ carrier / window.sum()) * 2 / window.sum() / (np.exp(1j * turn) - 1)
    rows = usable_rows(recording, recording.span(start_s, end_s))

    def frames(key: Key) -> np.ndarray:
        if key not in rows:
            return np.zeros(len(starts), complex)
        channel, values = recording.channels[rows[key]], recording.values[rows[key], span]
        found = sliding_window_view(np.diff(values), length)[starts] @ kernel
        found *= unit_scale(channel, values.mean(), recording.base_mva)
        return found / (1j * rad_s) if channel.quantity is Quantity.FREQUENCY else found

    keys = [(Quantity.ACTIVE_POWER, flow.bus, flow.branch) for flow in flows]
    actives, shape = np.array([frames(key) for key in keys]), np.array([line.of(*key) for key in keys])
    # The reference swings as the event does.
    reference_frames = reference * (shape.conj() @ actives) / (np.vdot(shape, shape) or 1)
    relative, rates = measured_angles(line), []
    for flow, active in zip(flows, actives, strict=True):
        angle = frames((Quantity.VOLTAGE_ANGLE, flow.bus, "")) * (flow.bus not in line.reference_buses or not relative)
        angle += reference_frames * (flow.bus in relative)
        of_vars = (
            frames((Quantity.REACTIVE_POWER, flow.bus, flow.branch)) * frames((Quantity.VOLTAGE, flow.bus, "")).conj()
        )
        rates.append(flow.direction * rad_s / 2 * (active * angle.conj() + of_vars).imag)
    time_s = recording.time_s[span.start + starts + length // 2]
    return integrated(time_s, np.array(rates), [(flow.bus, flow.branch) for flow in flows], "MW·rad")


def integrated(time_s: np.ndarray, rates: np.ndarray, terminals: Sequence[tuple[str, str]], unit: str) -> EnergyCurves:
    """The curves of rates, terminals by times, for each terminal's bus and branch."""
    energies = np.cumsum(np.pad((rates[:, 1:] + rates[:, :-1]) / 2 * np.diff(time_s), ((0, 0), (1, 0))), axis=1)
    shown = np.unique(np.linspace(0, len(time_s) - 1, MOST_POINTS).astype(int))
    curves = [
        EnergyCurve(bus=bus, branch=branch, energy=[float(f"{value:.4g}") for value in energy[shown]])
        for (bus, branch), energy in zip(terminals, energies, strict=True)
    ]
    curves.sort(key=lambda curve: -abs(curve["energy"][-1]))
    return {"unit": unit, "time_s": time_s[shown].round(4).tolist(), "terminals": curves[:MOST_CURVES]}
