from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from engine.context import Context
from engine.errors import InputError
from engine.grids import load_grid
from engine.simulation.wideband import disturbances, events
from engine.simulation.wideband.circuit import Circuit, Network, operating_point, respond
from engine.simulation.wideband.converters import Controls
from engine.simulation.wideband.dataset import simulate_wideband, three_phase
from engine.simulation.wideband.plants import NOMINAL_CONTROLS, place_plants
from engine.simulation.wideband.settings import SimulateWidebandSettings, WidebandSettings
from engine.simulation.wideband.transient import Transient

W0 = 2 * np.pi * 50
LAGS = 2 * np.pi / 3 * np.arange(3)
# Two converters feed a load at bus 2, each through a line of its own.
LINES = np.array([0.03 + 0.15j, 0.05 + 0.25j])
LOAD, CAPACITOR, RATING = 0.9 + 0.3j, 0.1, np.array([1.0, 1.5])
TERMINALS = np.array([1.02, 1.01 * np.exp(-0.03j)])


def small_circuit():
    ends, shunt = np.array([[0, 2], [1, 2]]), np.array([0, 0, 1j * CAPACITOR])
    network = Network(ends, LINES, np.zeros(2), np.ones(2), shunt, np.arange(2), RATING)
    controls = Controls(**{name: value * np.array([[0.9, 1.15]]) for name, value in NOMINAL_CONTROLS.items()})
    return Circuit(network, controls, np.array([[0, 0, LOAD]]), TERMINALS[None])


def in_phases(phasor, t=0.0):
    return np.real(np.multiply.outer(phasor, np.exp(1j * (W0 * t - LAGS))))


def solve_in_time(controls, injection, time_s):
    """The nonlinear circuit in phases a, b and c, by Kirchhoff's laws. Returns buses by 6 channels by time."""
    c = Controls(*(getattr(controls, field.name)[0] for field in fields(controls)))
    load = 1 / np.conj(LOAD)
    far = (TERMINALS / LINES).sum() / ((1 / LINES).sum() + 1 / load + 1j * CAPACITOR)
    line = (TERMINALS - far) / LINES
    branch = TERMINALS / (c.filter_resistance + 1 / (1j * c.filter_susceptance))
    coil = line / RATING + branch
    inner = TERMINALS + (c.resistance + 1j * c.reactance) * coil
    reference, wanted = inner + c.virtual_resistance * coil, TERMINALS * coil.conj()

    def unpack(state):
        coil, capacitor, line, (far, drawn) = state[:24].reshape(4, 2, 3)
        into_filter = coil - line / RATING[:, None]
        return coil, capacitor + c.filter_resistance[:, None] * into_filter, line, far, drawn, into_filter

    def slopes(t, state):
        coil, near, line, far, drawn, into_filter = unpack(state)
        speed, angle, droop, d, q = state[24:].reshape(5, 2)
        power = 2 / 3 * (near * coil).sum(1)
        reactive = 2 / 3 / np.sqrt(3) * ((np.roll(near, -1, 1) - np.roll(near, 1, 1)) * coil).sum(1)
        turning = 2 / 3 * coil @ np.exp(-1j * (W0 * t - LAGS))
        target = reference * (1 + droop) * np.exp(1j * angle) - c.virtual_resistance * turning
        source = in_phases(d + 1j * q, t) + np.array([[0], [1]]) * injection(t)
        electrical = [
            (source - near - c.resistance[:, None] * coil) / c.reactance[:, None],
            into_filter / c.filter_susceptance[:, None],
            (near - far - LINES.real[:, None] * line) / LINES.imag[:, None],
            [(line.sum(0) - drawn) / CAPACITOR, (far - load.real * drawn) / load.imag],
        ]
        control = [
            (wanted.real - power - c.damping * speed) / (2 * c.inertia_s),
            W0 * speed,
            (c.voltage_droop * (wanted.imag - reactive) - droop) / c.droop_lag_s,
            (target.real - d) / c.inner_lag_s,
            (target.imag - q) / c.inner_lag_s,
        ]
        return np.concatenate([W0 * np.ravel(electrical), np.ravel(control)])

    phasors = np.array([coil, TERMINALS - c.filter_resistance * branch, line, [far, far / load]])
    start = np.concatenate([in_phases(phasors).ravel(), np.zeros(6), inner.real, inner.imag])
    states = solve_ivp(slopes, (0, time_s[-1]), start, "DOP853", time_s, rtol=1e-7, atol=1e-8).y.T
    channels = [
        [[*near[0], *line[0]], [*near[1], *line[1]], [*far, *-line[0]]]
        for _, near, line, far, *_ in map(unpack, states)
    ]
    return np.moveaxis(channels, 0, -1)


def test_frequency_domain_agrees_with_a_nonlinear_solution_in_time():
    circuit, poles, size = small_circuit(), -0.5 + 2j * np.pi * np.array([[38], [410]]), 0.002 * np.exp(0.7j)
    # By then the transient of switching the injection on, which the simulator leaves out, has died away.
    time_s = np.linspace(0.55, 0.6, 60)

    def injection(t):
        return np.real(size * np.exp(poles * t - 1j * LAGS)).sum(axis=0)

    expected = solve_in_time(circuit.controls, injection, time_s)

    # Each bus's voltage, with its plant's current or that into the first line.
    metered = np.array([[0, 7], [1, 8], [2, 5]])
    fundamental = operating_point(circuit)[:, None, metered]
    steady = three_phase(fundamental, np.array([[1j * W0]]), time_s)[0]
    tones = []
    for pole in poles:
        pair = respond(circuit, pole, np.array([[[[0, 0], [size, 0]]]]))[0][..., metered]
        tones.append(three_phase(pair, np.stack([pole, circuit.network.mirror_pole(pole)], axis=1), time_s)[0])
    # Nothing holds the grid's common angle, so switching on leaves the whole operating point turned a little.
    turned = three_phase(1j * fundamental, np.array([[1j * W0]]), time_s)[0]
    left = steady + sum(tones) - expected
    left -= turned * (left * turned).sum() / (turned**2).sum()
    error = np.linalg.norm(left, axis=2) / np.linalg.norm(tones, axis=3)
    assert error.max() < 0.005


@pytest.fixture(scope="module")
def ieee14():
    return load_grid("ieee14")


def test_the_operating_point_is_the_power_flow_when_loads_draw_their_power(ieee14):
    circuit = place_plants(WidebandSettings(), ieee14).draw(1, 0, np.random.default_rng(0))
    channels = operating_point(replace(circuit, load=circuit.load / abs(ieee14.voltage) ** 2))[0]
    voltage, current = channels[:14], channels[-14:]
    assert abs(voltage) == pytest.approx(abs(ieee14.voltage), abs=1e-5)
    at = ieee14.generator_buses
    assert (voltage * current.conj())[at] == pytest.approx(ieee14.generation[at], abs=1e-4)


def test_loads_and_every_control_vary_by_a_fifth(ieee14):
    circuit = place_plants(WidebandSettings(), ieee14).draw(500, WidebandSettings().variation, np.random.default_rng(0))
    shares = [getattr(circuit.controls, name) / nominal for name, nominal in NOMINAL_CONTROLS.items()]
    for share in [*shares, circuit.load.real[:, 1:6] / ieee14.load.real[1:6]]:
        assert share.min(axis=0) == pytest.approx(0.8, abs=0.01)
        assert share.max(axis=0) == pytest.approx(1.2, abs=0.01)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.sampled_from([("low", 200, 2.5, 50), ("high", 4000, 50, 1000)]), st.integers(0, 2**31 - 1))
def test_samples_are_balanced_repeatable_and_in_their_band(ieee14, band, seed):
    name, rate_hz, lowest_hz, highest_hz = band
    first, again = (
        simulate_wideband(WidebandSettings(band=name, samples=50), ieee14, Context(seed=seed)) for _ in "12"
    )
    assert first.x.shape == (50, 14, 6, 200) and first.rate_hz == rate_hz
    assert np.array_equal(first.x, again.x)
    assert abs(first.x.reshape(50, 14, 2, 3, 200).sum(axis=3)).max() < 1e-4
    assert lowest_hz <= first.columns["frequency_hz"].min() < first.columns["frequency_hz"].max() <= highest_hz
    buses, counts = np.unique(first.columns["source_bus"], return_counts=True)
    assert list(buses) == ["1", "2", "3", "6", "8"] and set(counts) == {10}


@pytest.mark.parametrize(
    ("given_settings", "changes", "cause"),
    [
        ({"candidates": ("1", "99")}, {}, "no bus 99"),
        ({"candidates": ("1",)}, {}, "at least two candidate"),
        ({"samples": 400_000}, {}, "at most 35,714"),
        ({"converters": ("1", "2", "3", "6", "8")}, {}, "need a grid to follow"),
        ({"series_capacitors": ("1-9-1=40",)}, {}, "no branch 1-9-1"),
        ({"series_capacitors": ("1-2-1=0.4",)}, {}, "1 to 90 percent"),
        ({}, {"solved": False}, "power flow"),
    ],
)
def test_what_cannot_be_simulated_is_refused_with_its_cause(ieee14, given_settings, changes, cause):
    with pytest.raises(InputError, match=cause):
        simulate_wideband(WidebandSettings(**given_settings), replace(ieee14, **changes), Context())


def test_disturbances_have_the_sizes_that_the_paper_states():
    x = np.cos(0.9 * np.arange(200, dtype=np.float32) + np.arange(500, dtype=np.float32)[:, None])
    random = np.random.default_rng(0)
    for noisy in (disturbances.gaussian_noise, disturbances.laplace_noise):
        assert 10 * np.log10(x.var() / (noisy(x, random) - x).var()) == pytest.approx(30, abs=0.1)
    assert np.mean(disturbances.impulses(x, random) != x) == pytest.approx(0.01, rel=0.1)
    assert np.mean(disturbances.interpolated_gaps(x, random) != x) == pytest.approx(0.05, rel=0.1)


MIXED = {"converters": ("3", "6", "8"), "series_capacitors": ("2-3-1=50",), "fundamental_hz": 60}


def test_in_time_a_small_tone_gives_the_frequency_domains_answer_and_a_capacitor_resonates(ieee14):
    plants = place_plants(WidebandSettings(**MIXED), ieee14)
    circuit, rad_s = plants.draw(1, 0.2, np.random.default_rng(0), lines_vary=True), 2 * np.pi * (24 - 60)
    at_source, time_s = plants.network.converter_bus == 5, np.arange(3600) / 4800

    def drive(time_s):
        return 1e-3 * np.exp(1j * rad_s * time_s)[:, None] * at_source, np.zeros((len(time_s), 5))

    swing = (Transient(circuit).solve(drive, len(time_s), 1 / 4800) - operating_point(circuit))[2400:]
    pair = respond(circuit, np.array([2j * np.pi * 24]), 1e-3 * at_source[None, None, :, None] * np.array([1, 0]))
    for side, expected in zip((1, -1), pair[0, 0], strict=True):
        found = np.exp(-1j * side * rad_s * time_s[2400:]) @ swing / 1200
        assert np.linalg.norm(found - expected) < 0.03 * np.linalg.norm(expected)
    line = circuit.elements.admittance(np.array([1j * 0.5**0.5]))[0, ieee14.branches.index("2-3-1")]
    assert abs(np.angle(line)) < 0.5


@pytest.mark.parametrize("kind", ["pll", "power_loop"])
def test_a_mistuned_loop_grows_as_its_pole_says_until_a_limit_holds_it(ieee14, kind, monkeypatch):
    monkeypatch.setattr(events, "GROWTH_RANGE", (9, 9))
    asked = SimulateWidebandSettings(**MIXED, recordings=1, kinds=(kind,), duration_s=2)
    (event,) = events.simulate_events(asked, place_plants(asked, ieee14), 0)
    voltage = abs(event.vectors[round(event.start_s * event.rate_hz) :, ieee14.position[event.source_bus]])
    sizes = voltage[: len(voltage) // 600 * 600].reshape(-1, 600).std(axis=1)
    assert event.verdict == "natural" and event.source_bus in MIXED["converters"]
    assert np.log(sizes[3] / sizes[1]) * 4 == pytest.approx(event.growth_per_s, rel=0.15)
    assert np.log(sizes[-1] / sizes[-2]) * 8 < 0.2 * event.growth_per_s
