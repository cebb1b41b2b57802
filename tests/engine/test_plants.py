"""The source from PMUs at plants, with no grid model. The events come from an independent nonlinear solver."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks.multimachine.events import simulate
from engine.diagnosis import diagnose
from engine.localization.sources import locate
from engine.recording import Channel, Quantity, Recording
from engine.signals.preparation import prepare

KINDS = ("governor at resonance", "exciter", "exciter at resonance", "mistuned stabilizer", "cyclic load")
ANGLES = (Quantity.VOLTAGE_ANGLE, Quantity.CURRENT_ANGLE)
TIME_S = np.arange(1800) / 30


@cache
def events():
    return dict(zip(KINDS, simulate(len(KINDS), 5, KINDS), strict=True))


def located(event, keep=lambda channel: True, recording=None):
    recording = recording or event.recording
    kept = [keep(channel) for channel in recording.channels]
    channels = tuple(filter(keep, recording.channels))
    recording = prepare(replace(recording, channels=channels, values=recording.values[kept]))
    return locate(recording, event.start_s + 3, 90, event.frequency_hz, natural=event.verdict == "natural")


def first(found):
    source = found["sources"][0]
    return source["bus"], source["beyond"], source["side"]


@pytest.mark.parametrize("kind", KINDS[:4])
def test_the_plant_and_its_side_are_named(kind):
    event = events()[kind]
    found = located(event)
    assert first(found) == (event.source_bus, None, event.side)
    assert found["sources"][0]["kind"] == (event.side if event.verdict == "forced" else "poor damping")


def test_a_load_is_in_the_grid():
    found = located(events()["cyclic load"])
    assert found["localization"]["origin"] == "grid" and found["sources"][0]["beyond"]


@pytest.mark.parametrize("kind", KINDS[:4])
def test_one_plants_pmu_tells_its_own_oscillation_from_the_grids(kind):
    event = events()[kind]
    origins = {
        bus: located(event, lambda channel, bus=bus: channel.bus == bus)["localization"]["origin"]
        for bus in (event.source_bus, "101" if event.source_bus != "101" else "102")
    }
    assert list(origins.values()) == ["plant", "grid"]


@pytest.mark.parametrize("dropped", [None, Quantity.FREQUENCY])
@pytest.mark.parametrize("reference", [str(bus) for bus in range(101, 107)])
def test_angles_may_be_against_any_plant(reference, dropped):
    event = events()["governor at resonance"]
    channels, values = event.recording.channels, event.recording.values.copy()
    zero = [(channel.bus, channel.quantity) for channel in channels].index((reference, Quantity.VOLTAGE_ANGLE))
    angles = [channel.quantity in ANGLES for channel in channels]
    values[angles] = (values[angles] - values[zero] + 180) % 360 - 180
    found = located(event, lambda channel: channel.quantity is not dropped, replace(event.recording, values=values))
    assert first(found) == (event.source_bus, None, "governor")
    rising = max(found["localization"]["energy"]["terminals"], key=lambda curve: curve["energy"][-1])
    assert rising["bus"] == event.source_bus


def plant(**columns):
    """Channels that name no place, as one plant's own export has them."""
    kinds = {
        "P": (Quantity.ACTIVE_POWER, "MW"),
        "Q": (Quantity.REACTIVE_POWER, "Mvar"),
        "V": (Quantity.VOLTAGE, "kV"),
        "F": (Quantity.FREQUENCY, "Hz"),
        "A": (Quantity.VOLTAGE_ANGLE, "rad"),
    }
    noise = np.random.default_rng(0).normal(0, 1e-5, (len(columns), len(TIME_S)))
    channels = tuple(Channel(name, *kinds[name[0]]) for name in columns)
    return prepare(Recording(TIME_S, np.array([*columns.values()]) + noise, 30, channels))


def swing(phasor):
    return (phasor * np.exp(2j * np.pi * 0.8 * TIME_S)).real * np.clip((TIME_S - 10) / 2, 0, 1)


def test_energy_is_the_integral_of_power_over_angle():
    active, angle = swing(20), swing(0.01 * np.exp(-0.6j))
    curves = locate(plant(P=300 + active, A=angle + 0.02 * TIME_S), 10, 60, 0.8)["localization"]["energy"]
    exact = np.interp(curves["time_s"], TIME_S, np.cumsum(active * np.gradient(angle)))
    assert curves["unit"] == "MW·rad" and exact[-1] > 10
    np.testing.assert_allclose(curves["terminals"][0]["energy"], exact, atol=0.03 * exact[-1])


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"P": 300 + swing(20), "F": 60 + swing(0.01 + 0.01j)}, "It comes from this plant, on the governor's side."),
        ({"P": 300 + swing(20), "F": 60 + swing(-0.01 + 0.01j)}, "It comes from the grid, not from this plant."),
        (
            {"P": 30 + swing(1), "Q": swing(40), "V": 134 + swing(0.8)},
            "this plant, on the side of the exciter or voltage control.",
        ),
        ({"P": 30 + swing(1), "Q": swing(40), "V": 134 - swing(0.8)}, "It comes from the grid, not from this plant."),
    ],
)
def test_a_file_of_one_meter_needs_no_bus(columns, words):
    assert diagnose(plant(**columns)).summary.endswith(words)


@pytest.mark.parametrize(
    ("columns", "flag"),
    [({"P1": swing(20), "P2": swing(9), "F": 60 + swing(0.01)}, "--buses"), ({"P": swing(20)}, "--quantities")],
)
def test_a_skipped_method_says_what_to_set(columns, flag):
    found = locate(plant(**columns), 10, 60, 0.8)
    [note] = found["localization"]["notes"]
    assert flag in note and found["localization"]["fixes"] == [{"note": note, "setting": "channels"}]
    assert not found["sources"]
