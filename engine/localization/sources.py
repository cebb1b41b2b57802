"""One ranked list of an oscillation's sources, from whichever methods the meters, the grid and the models allow."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from engine.errors import InputError
from engine.grids import Grid
from engine.grids.matching import Corrections, Meters, match_meters
from engine.localization.opinions import Opinion, Place, Unusable
from engine.localization.phasors import Phasors, measure_phasors
from engine.localization.ranking import confidence, follow_lines, rank, weigh
from engine.localization.results import (
    ANSWERS,
    INVERTER,
    POOR_DAMPING,
    UNSTABLE_CONTROL,
    EnergyCurves,
    Localization,
    LocatedEvent,
    Setting,
    WaveformEvent,
)
from engine.localization.terminals.energy_curves import energy_curves
from engine.localization.terminals.energy_flow import Flow, energy_flows, energy_opinion
from engine.localization.terminals.meters import what_is_missing, with_terminals
from engine.localization.terminals.sideband_power import find_suspects, sideband_flows, sideband_opinion
from engine.localization.terminals.sideband_tables import sideband_energy, waveform_event
from engine.recording import Channel, Quantity, Recording
from engine.signals.sidebands import Sidebands, measure_sidebands

TITLES = {
    "energy_flow": "Energy flow",
    "sideband_power": "Sideband power",
    "response_matching": "Response matching",
    "lcgs_net": "LCGS-Net",
}
MOST_SOURCES = 10
MOST_LINES = 2
# A harmonic is used from this share of the strongest line's swing in power.
STRONG_LINE_SHARE = 0.3
# A ringdown that dies this fast only gives back what the disturbance put in.
WELL_DAMPED = 0.03
# Slower swings are those of rotors, and are located from the phasors also where there are waveforms.
SIDEBANDS_FROM_HZ = 2.5

_MATCH = "Say which of its buses and lines they are (--matches)"
# Each note, and what to set in answer to it.
Notes = dict[str, Setting | None]
Methods = dict[str, Callable[[], Opinion]]


@dataclass(frozen=True)
class _Evidence:
    """What the meters show of one event, and the methods that can read it. The first of them needs no grid."""

    methods: Methods
    flows: list[Flow]
    energy: EnergyCurves | None
    # The kind of a source to which no method gives one.
    kind: str | None
    waveform: WaveformEvent | None = None


def locate(
    recording: Recording,
    start_s: float,
    end_s: float,
    frequency_hz: float,
    grid: Grid | None = None,
    localizer: Path | None = None,
    *,
    harmonics_hz: Sequence[float] = (),
    natural: bool = False,
    matches: Corrections = None,
) -> LocatedEvent:
    """Where an event in a prepared recording comes from. A method that cannot be used leaves a note."""
    recording = _without_meters(recording, {meter for meter, name in (matches or {}).items() if not name})
    notes: Notes = {}
    if localizer and not grid:
        notes["LCGS-Net was not used: it needs the grid that it was trained on (--grid)"] = "grid"
    meters = _match(recording, grid, matches, notes) if grid else None
    model = _Model(grid, meters, localizer) if grid and meters else None
    if frequency_hz >= SIDEBANDS_FROM_HZ and (sidebands := measure_sidebands(recording, start_s, end_s, frequency_hz)):
        evidence = _from_waveforms(sidebands, start_s, end_s, natural, model)
    else:
        recording = with_terminals(recording)
        evidence = _from_phasors(recording, start_s, end_s, [frequency_hz, *harmonics_hz[:4]], natural, model)
    if not evidence.methods:
        notes = {"A ringdown that is this well damped has no source: nothing is feeding it": None}

    opinions: dict[str, Opinion] = {}
    for name, method in evidence.methods.items():
        try:
            opinions[name] = method()
        except InputError as error:
            notes[f"{TITLES[name]} was not used: {error}"] = error.setting if isinstance(error, Unusable) else None
    flows, metered = evidence.flows, {channel.bus for channel in recording.channels if channel.bus}
    unaided = next(iter(evidence.methods), "")
    if model:
        flows, metered = [model.flow_on_grid(flow) for flow in flows], set(map(model.bus_on_grid, metered))
        if unaided in opinions and (others := [opinion for name, opinion in opinions.items() if name != unaided]):
            opinions[unaided] = follow_lines(opinions[unaided], others, flows, model.grid)
    weights = weigh(opinions)
    sources = rank(opinions, weights, evidence.kind, metered | {flow.bus for flow in flows})

    bus_scores: defaultdict[str, float] = defaultdict(float)
    for source in sources:
        place = Place(source["bus"], source["beyond"])
        far = next((flow.far_bus for flow in flows if (flow.bus, flow.branch) == place), None)
        bus_scores[far or place.bus] = max(bus_scores[far or place.bus], source["score"])
    largest = max((abs(flow.power) for flow in flows), default=0) or 1
    localization: Localization = {
        "answer": ANSWERS[min(2, sum(source["active"] for source in sources))] if sources else None,
        "confidence": confidence(sources, opinions),
        "methods": [
            {"name": name, "title": TITLES[name], "says": opinion.says, "weight": round(weights[name], 3)}
            for name, opinion in opinions.items()
        ],
        "notes": [f"{note}." for note in notes],
        "fixes": [{"note": f"{note}.", "setting": setting} for note, setting in notes.items() if setting],
        "flows": [
            {"bus": flow.bus, "far_bus": flow.far_bus, "branch": flow.branch, "flow": round(flow.power / largest, 4)}
            for flow in sorted(flows, key=lambda flow: -abs(flow.power))
            if flow.power
        ],
        "bus_scores": dict(bus_scores),
        "metered_buses": sorted(metered),
        "origin": opinions[unaided].origin if list(opinions) == [unaided] else None,
        "energy": evidence.energy,
    }
    return {"sources": sources[:MOST_SOURCES], "localization": localization, "waveform": evidence.waveform}


@dataclass(frozen=True)
class _Model:
    """A grid that the recording's meters match."""

    grid: Grid
    meters: Meters
    localizer: Path | None

    def bus_on_grid(self, bus: str) -> str:
        return self.grid.buses[self.meters.buses[bus]] if bus in self.meters.buses else bus

    def flow_on_grid(self, flow: Flow) -> Flow:
        if (terminal := self.meters.terminals.get((flow.bus, flow.branch))) is not None:
            end, branch = divmod(terminal, len(self.grid.circuits))
            flow = replace(flow, far_bus=self.grid.buses[self.grid.branch_ends[branch, 1 - end]])
        return replace(flow, bus=self.bus_on_grid(flow.bus))

    def opinion_on_grid(self, opinion: Opinion) -> Opinion:
        moved = {place: Place(self.bus_on_grid(place.bus), place.beyond) for place in opinion.scores}
        return replace(
            opinion,
            scores={moved[place]: score for place, score in opinion.scores.items()},
            active=tuple(moved[place] for place in opinion.active),
            kinds={moved[place]: kind for place, kind in opinion.kinds.items()},
            sides={moved[place]: side for place, side in opinion.sides.items()},
        )


def _from_phasors(
    recording: Recording, start_s: float, end_s: float, frequencies_hz: list[float], natural: bool, model: _Model | None
) -> _Evidence:
    lines = _strong_lines(recording, start_s, end_s, frequencies_hz)
    flows, reference = energy_flows(recording, lines)

    def from_energy() -> Opinion:
        if not flows:
            raise what_is_missing(recording)
        return energy_opinion([model.flow_on_grid(flow) for flow in flows] if model else flows, natural)

    methods: Methods = {"energy_flow": from_energy}
    if model:
        # Energy flow alone needs no SciPy, which is slow to import.
        from engine.localization.grid_opinions import Observation, model_opinion, network_opinion
        from engine.localization.lcgs.localizer import bundled_localizer

        # The onset is known only roughly, so the last stretch before it is left out.
        before_s, line_hz = min(start_s - recording.time_s[0], 60 / frequencies_hz[0]), abs(lines[0].s) / (2 * np.pi)
        earlier = partial(measure_phasors, recording, start_s - before_s, start_s - before_s / 4, line_hz)
        seen = Observation(model.grid, model.meters, lines, natural)
        methods["response_matching"] = partial(model_opinion, seen, earlier)
        if localizer := model.localizer or bundled_localizer(model.grid):
            methods["lcgs_net"] = partial(network_opinion, seen, localizer)
    if natural and -lines[0].s.real > WELL_DAMPED * abs(lines[0].s):
        methods = {}
    energy = energy_curves(recording, start_s, end_s, lines[0], flows, reference)
    return _Evidence(methods, flows, energy, POOR_DAMPING if natural else None)


def _from_waveforms(
    sidebands: Sidebands, start_s: float, end_s: float, natural: bool, model: _Model | None
) -> _Evidence:
    suspects = find_suspects(sidebands)
    waveform = waveform_event(sidebands, suspects, start_s, end_s)
    is_fed = not (natural and waveform["trend"] == "dying away")
    kind = (UNSTABLE_CONTROL if is_fed else POOR_DAMPING) if natural else INVERTER

    def from_power() -> Opinion:
        opinion = sideband_opinion(suspects, kind, is_fed)
        return model.opinion_on_grid(opinion) if model else opinion

    methods: Methods = {"sideband_power": from_power}
    if model:
        from engine.localization.grid_opinions import wideband_opinion

        methods["lcgs_net"] = partial(wideband_opinion, model.grid, model.meters, sidebands, model.localizer)
    flows, energy = sideband_flows(suspects), sideband_energy(sidebands, suspects)
    return _Evidence(methods, flows, energy, kind, waveform)


def _without_meters(recording: Recording, left_out: set[str]) -> Recording:
    channels = (Channel(c.name) if {c.bus, c.branch} & left_out else c for c in recording.channels)
    return replace(recording, channels=tuple(channels))


def _strong_lines(recording: Recording, start_s: float, end_s: float, frequencies_hz: list[float]) -> list[Phasors]:
    lines = [measure_phasors(recording, start_s, end_s, hertz) for hertz in frequencies_hz]
    swings = np.array(
        [np.linalg.norm([line.of(*key) for key in line.readings if key[0] is Quantity.ACTIVE_POWER]) for line in lines]
    )
    strongest = np.argsort(-swings, kind="stable")[:MOST_LINES]
    return [
        lines[index] for index in strongest if index == strongest[0] or swings[index] > STRONG_LINE_SHARE * swings.max()
    ]


def _match(recording: Recording, grid: Grid, matches: Corrections, notes: Notes) -> Meters | None:
    """The meters on the grid, or None where the recording is not of this grid."""
    meters = match_meters(recording.channels, grid, matches)
    # Small bus numbers match most grids by chance, but then the lines between them do not.
    lines = {(c.bus, c.branch) for c in recording.channels if c.far_bus and c.bus in meters.buses}
    if not meters.buses:
        notes[f"None of the recording's meters matches a bus of {grid.name}, so the grid was not used. {_MATCH}"] = (
            "matches"
        )
    elif len(meters.terminals) < sum(branch in meters.unmatched for _, branch in lines):
        notes[f"Most of the recording's lines are not in {grid.name}, so the grid was not used. {_MATCH}"] = "matches"
    else:
        if meters.unmatched:
            listed = ", ".join(meters.unmatched[:5]) + (" and others" if len(meters.unmatched) > 5 else "")
            notes[f"These meters match nothing in {grid.name}, and count only without it: {listed}. {_MATCH}"] = (
                "matches"
            )
        return meters
    return None
